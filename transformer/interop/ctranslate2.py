"""Exporting h5nmt's own Transformer as a CTranslate2 folder.

CTranslate2 describes a model by a tree of *specs*, one for each module. This fills that tree with
the network's weights, and lets the library check and write it.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import extras
from ..errors import InputError
from ..model.exported import SHORTLIST_FILE, Export, token_names
from ..model.file import Model
from ..model.interface import Network
from ..model.positions import BASE, sinusoids
from ..model.transformer import Transformer
from ..storage.atomic import new_folder
from ..vocabulary.base import Vocabularies
from ..vocabulary.subwords import SubwordVocabulary
from .decoding import ctranslate2_settings
from .export_check import check_export, read_dev_lines
from .int8 import quantized
from .shortlist import shortlist_text

MAX_POSITIONS = 2048  # CTranslate2 reads positions from a table; its own inputs end at 1,024
LAYER_NORM_EPSILON = 1e-5  # torch's default


def export_ctranslate2(
    model: Model,
    out: Path,
    int8: bool = False,
    shortlist: Path | None = None,
    check: Path | None = None,
) -> list[str]:
    """Write a folder that both h5nmt and CTranslate2 itself can run, and return a report on it.

    Args:
        model: An encoder-decoder with one source.
        out: A new or empty folder.
        int8: Whether to quantize the weights.
        shortlist: The data set to learn a shortlist from, if any.
        check: The data set whose dev lines test the export; by default, that of `shortlist`.
    """
    network = _exportable(model.network)
    vocabularies = network.vocabularies
    spec = _model_spec(network)
    if int8:
        _quantize(spec)
    spec.validate()
    spec.optimize()
    decoding = ctranslate2_settings(model, MAX_POSITIONS)
    # Rules are code for torch, so the export goes without.
    decode = model.info.decode.model_copy(update={"rules": []})
    model = replace(model, info=model.info.model_copy(update={"decode": decode}))
    dev = read_dev_lines(check or shortlist, vocabularies)

    with new_folder(out) as folder:
        spec.save(str(folder))
        if shortlist:
            (folder / SHORTLIST_FILE).write_bytes(shortlist_text(shortlist, vocabularies).encode())
            decoding["use_vmap"] = True
        Export(
            vocabularies=vocabularies,
            info=model.info,
            max_positions=MAX_POSITIONS if network.settings.positions == "sinusoidal" else None,
            files={path.name: path.read_bytes() for path in sorted(folder.iterdir())},
        ).write_record(folder)

        # These are for CTranslate2's own users.
        (folder / "decoding.json").write_text(json.dumps(decoding, indent=2) + "\n")
        _write_sentencepiece_models(vocabularies, folder)
        return check_export(model, folder, dev, has_shortlist=shortlist is not None)


def _exportable(network: Network) -> Transformer:
    """Return `network` if CTranslate2 can express it, and else say why not."""
    kind = network.settings.kind
    if kind == "pointer":
        raise InputError(
            "CTranslate2 can neither read a translation memory nor copy from the source, "
            "and this model does; use it with h5nmt, or train one without"
        )
    if network.settings.pretrained:
        raise InputError(
            "this is a Hugging Face model; export it with --format huggingface, and give that "
            "folder to CTranslate2's ct2-transformers-converter"
        )
    if kind != "transformer" or not isinstance(network, Transformer):
        raise InputError(f"CTranslate2 cannot run a model of the kind {kind!r}")
    if len(network.vocabularies.sources) > 1:
        raise InputError(
            "CTranslate2 has one encoder, but this model has one for each of its sources"
        )
    if network.settings.cross_positions:
        raise InputError(
            "CTranslate2 has no positions in cross-attention, and this model does; use it with "
            "h5nmt, or train one with model.cross_positions=false"
        )
    return network


def _write_sentencepiece_models(vocabularies: Vocabularies, folder: Path) -> None:
    """Write `joint.spm`, or `source.spm` and `target.spm`. A vocabulary of words needs none."""
    source, target = vocabularies.sides
    by_name = {"joint": source} if source is target else {"source": source, "target": target}
    for name, vocabulary in by_name.items():
        if isinstance(vocabulary, SubwordVocabulary):
            (folder / f"{name}.spm").write_bytes(vocabulary.stored)


def _model_spec(network: Transformer) -> Any:
    """Describe the whole network, with its weights and vocabularies."""
    specs = extras.require("ctranslate2.specs", "ctranslate2")
    settings = network.settings
    options: dict[str, Any] = {
        "pre_norm": settings.norm == "pre",
        "activation": specs.Activation[settings.activation.upper()],
        "qk_norm": settings.qk_norm,
    }
    if settings.positions == "rotary":
        # A `rotary_dim` of 0 rotates the whole head.
        options |= {"rotary_dim": 0, "rotary_interleave": True, "rotary_base": BASE}
    encoder = specs.TransformerEncoderSpec(settings.encoder_layers, settings.heads, **options)
    decoder = specs.TransformerDecoderSpec(settings.decoder_layers, settings.heads, **options)
    _fill_stack(encoder, network.encoders[0], settings.heads)
    _fill_stack(decoder, network.decoder, settings.heads)
    _fill_embeddings(encoder, decoder, network)

    spec = specs.TransformerSpec(encoder, decoder)
    spec.config.layer_norm_epsilon = LAYER_NORM_EPSILON
    _fill_vocabularies(spec, network.vocabularies)
    return spec


def _quantize(model_spec: Any) -> None:
    """Round every matrix to int8. CTranslate2 cannot leave some as they are."""

    def quantize(spec: Any, name: str, value: Any) -> None:
        if name.endswith("/weight"):
            spec.weight, spec.weight_scale = quantized(value)

    extras.require("ctranslate2.specs.model_spec", "ctranslate2").visit_spec(model_spec, quantize)


def _fill_embeddings(encoder: Any, decoder: Any, network: Transformer) -> None:
    """Copy the embeddings, any table of positions, and the output projection."""
    weights = network.state_dict()
    source_table, target_table = network.table_of_side
    encoder.embeddings[0].weight = _array(weights[f"embeddings.{source_table}.weight"])
    decoder.embeddings.weight = _array(weights[f"embeddings.{target_table}.weight"])
    decoder.projection.weight = _array(weights["output.weight"])
    if network.settings.positions == "sinusoidal":
        for stack in (encoder, decoder):
            table = sinusoids(torch.arange(MAX_POSITIONS), network.settings.dim)
            stack.position_encodings.encodings = _array(table)


def _fill_vocabularies(spec: Any, vocabularies: Vocabularies) -> None:
    """Register the pieces, and name the special ones."""
    source, target = vocabularies.sides
    if source.pieces[source.end] != target.pieces[target.end]:
        raise InputError("CTranslate2 needs one name for the end token, but the sides have two")
    spec.register_source_vocabulary(token_names(source))
    spec.register_target_vocabulary(token_names(target))
    spec.config.bos_token = target.pieces[target.start]
    spec.config.decoder_start_token = target.pieces[target.start]
    spec.config.eos_token = target.pieces[target.end]
    spec.config.unk_token = target.pieces[target.unknown or 0]
    spec.config.add_source_eos = True


def _fill_stack(spec: Any, stack: Any, heads: int) -> None:
    """Copy the layers of an encoder or a decoder, and its final norm if it has one."""
    if hasattr(spec, "layer_norm"):
        _fill_norm(spec.layer_norm, stack.norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        _fill_self_attention(layer_spec.self_attention, layer.attention, heads)
        for cross_attention in layer.cross:
            _fill_cross_attention(layer_spec.attention, cross_attention, heads)
        _fill_feed_forward(layer_spec.ffn, layer.feed_forward)


def _fill_self_attention(spec: Any, block: Any, heads: int) -> None:
    query_key_value, out = spec.linear
    query_key_value.weight = _ungrouped(block.inner.query_key_value.weight, heads, projections=3)
    out.weight = _array(block.inner.out.weight)
    _fill_norm(spec.layer_norm, block.norm)
    if block.inner.qk_norm is not None:
        spec.q_norm.gamma = _array(block.inner.qk_norm.weight)
        spec.k_norm.gamma = _array(block.inner.qk_norm.weight)


def _fill_cross_attention(spec: Any, block: Any, heads: int) -> None:
    if hasattr(spec, "q_norm"):  # h5nmt normalises them in self-attention only
        del spec.q_norm
        del spec.k_norm
    query, key_value, out = spec.linear
    query.weight = _array(block.inner.query.weight)
    key_value.weight = _ungrouped(block.inner.key_value.weight, heads, projections=2)
    out.weight = _array(block.inner.out.weight)
    _fill_norm(spec.layer_norm, block.norm)


def _fill_feed_forward(spec: Any, block: Any) -> None:
    spec.linear_0.weight = _array(block.inner.up.weight)
    spec.linear_1.weight = _array(block.inner.out.weight)
    _fill_norm(spec.layer_norm, block.norm)


def _fill_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma = _array(norm.weight)
    spec.beta = _array(torch.zeros_like(norm.weight))  # h5nmt's norms have no bias


def _ungrouped(weight: Tensor, heads: int, projections: int) -> np.ndarray:
    """Reorder a fused weight's rows from head by head to all queries, then keys, then values."""
    by_head = torch.unflatten(weight, 0, (heads, projections, -1))  # (heads, projections, _, dim)
    return _array(by_head.transpose(0, 1).flatten(0, 2))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()
