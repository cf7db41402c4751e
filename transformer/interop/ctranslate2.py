"""Export through CTranslate2's own model specification."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import extras
from ..errors import InputError
from ..model.file import Model
from ..model.positions import BASE, sinusoids
from ..model.transformer import Transformer
from ..storage.atomic import new_folder
from ..vocabulary.subwords import SubwordVocabulary
from .decoding import for_ctranslate2

POSITIONS = 2048  # CTranslate2 reads positions from a table; its own inputs end at 1,024


def export_ctranslate2(model: Model, out: Path, int8: bool = False) -> None:
    network = model.network
    if network.settings.kind == "pointer":
        raise InputError(
            "CTranslate2 can neither read a translation memory nor copy from the source, "
            "and this model does; use it with h5nmt, or train one without"
        )
    if network.settings.kind != "transformer" and not network.settings.pretrained:
        raise InputError(f"CTranslate2 cannot run a model of the kind {network.settings.kind!r}")
    if not isinstance(network, Transformer):
        raise InputError(
            "this is a Hugging Face model; export it with --format huggingface, and give that "
            "folder to CTranslate2's ct2-transformers-converter"
        )
    if len(network.vocabularies.sources) > 1:
        raise InputError(
            "CTranslate2 has one encoder, but this model has one for each of its sources"
        )
    spec = _specification(network)
    spec.validate()
    spec.optimize(quantization="int8" if int8 else None)
    source, target = network.vocabularies.sides
    named = {"joint": source} if source is target else {"source": source, "target": target}
    with new_folder(out) as folder:
        spec.save(str(folder))
        (folder / "decoding.json").write_text(
            json.dumps(for_ctranslate2(model, POSITIONS), indent=2) + "\n"
        )
        for name, vocabulary in named.items():
            if isinstance(vocabulary, SubwordVocabulary):
                (folder / f"{name}.spm").write_bytes(vocabulary.stored)


def _specification(network: Transformer) -> Any:
    specs, config = extras.require("ctranslate2.specs", "ctranslate2"), network.settings
    options: dict[str, Any] = {
        "pre_norm": config.norm == "pre",
        "activation": specs.Activation[config.activation.upper()],
    }
    if config.positions == "rotary":
        options |= {"rotary_dim": 0, "rotary_interleave": True, "rotary_base": BASE}
    encoder = specs.TransformerEncoderSpec(config.encoder_layers, config.heads, **options)
    decoder = specs.TransformerDecoderSpec(config.decoder_layers, config.heads, **options)
    for spec, stack in ((encoder, network.encoders[0]), (decoder, network.decoder)):
        _fill_stack(spec, stack, config.heads)
        if config.positions == "sinusoidal":
            table = sinusoids(torch.arange(POSITIONS), config.dim)
            spec.position_encodings.encodings = _array(table)
    weights = network.state_dict()
    source_table, target_table = (f"embeddings.{at}.weight" for at in network.table_of_side)
    encoder.embeddings[0].weight = _array(weights[source_table])
    decoder.embeddings.weight = _array(weights[target_table])
    decoder.projection.weight = _array(weights["output.weight"])

    source, target = network.vocabularies.sides
    spec = specs.TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary(source.pieces)
    spec.register_target_vocabulary(target.pieces)
    if source.pieces[source.end] != target.pieces[target.end]:
        raise InputError("CTranslate2 needs one name for the end token, but the sides have two")
    spec.config.bos_token = spec.config.decoder_start_token = target.pieces[target.start]
    spec.config.eos_token = target.pieces[target.end]
    spec.config.unk_token = target.pieces[target.unknown or 0]
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = 1e-5
    return spec


def _fill_stack(spec: Any, stack: Any, heads: int) -> None:
    def by_role(weight: Tensor, roles: int) -> Tensor:
        """Ours are grouped by head; CTranslate2 wants all queries, then keys, then values."""
        return torch.unflatten(weight, 0, (heads, roles, -1)).transpose(0, 1).flatten(0, 2)

    def fill(block: Any, residual: Any, linears: list[Any], weights: list[Tensor]) -> None:
        _fill_norm(block.layer_norm, residual.norm)
        for linear, weight in zip(linears, [*weights, residual.inner.out.weight], strict=True):
            linear.weight = _array(weight)

    if hasattr(spec, "layer_norm"):
        _fill_norm(spec.layer_norm, stack.norm)
    for theirs, ours in zip(spec.layer, stack.layers, strict=True):
        fused = by_role(ours.attention.inner.query_key_value.weight, 3)
        fill(theirs.self_attention, ours.attention, theirs.self_attention.linear, [fused])
        for cross in ours.cross:
            weights = [cross.inner.query.weight, by_role(cross.inner.key_value.weight, 2)]
            fill(theirs.attention, cross, theirs.attention.linear, weights)
        ffn, inner = theirs.ffn, ours.feed_forward.inner
        fill(ffn, ours.feed_forward, [ffn.linear_0, ffn.linear_1], [inner.up.weight])


def _fill_norm(spec: Any, norm: torch.nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(torch.zeros_like(norm.weight))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()
