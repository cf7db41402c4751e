"""Writing a fine-tuned model back as a Hugging Face folder, or as an adapter for PEFT."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from ...errors import InputError
from ...model.file import Model
from ...storage.atomic import new_folder
from ..decoding import huggingface_settings
from . import lora, marian
from .base import HubModel
from .encoder_decoder import HubEncoderDecoder
from .generator import HubGenerator
from .hub import library
from .prompts import PromptVocabulary
from .vocabulary import HubVocabulary


def export_huggingface(model: Model, out: Path) -> None:
    """Write a folder for `from_pretrained`, with any adapters merged into the weights.

    Args:
        model: A pretrained model, fine-tuned or not. It is used up.
        out: A new or empty folder.
    """
    network = _hub_network(model)
    network.merge_adapters()
    if isinstance(network, HubEncoderDecoder) and network.model.config.model_type == "marian":
        marian.restore_conventions(network)
    tokenizer = _tokenizer(network)
    network.model.config.task_specific_params = {"h5nmt": _notes(model)}
    if isinstance(network, HubGenerator):
        network.model.generation_config = _generation_config(model, tokenizer)
    if isinstance(network, HubEncoderDecoder):
        network.model.config.decoder_start_token_id = network.vocabularies.target.start
    with new_folder(out) as folder:
        network.model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def export_adapter(model: Model, out: Path) -> str:
    """Write a folder for `PeftModel.from_pretrained`, and return how to load its base.

    Args:
        model: A model that was trained with LoRA.
        out: A new or empty folder.
    """
    network = _hub_network(model)
    settings = network.settings
    if not settings.adapters:
        raise InputError("this model has no adapter, as it was trained without lora.rank")
    if not settings.base_name:
        raise InputError(
            "this adapter fits no published model, as the weights under it were fine-tuned "
            "before; use --format huggingface"
        )
    tables = network.adapted_embeddings()
    with new_folder(out) as folder:
        lora.save(
            network.model,
            folder,
            head=[module for module in network.trained_with_adapters() if module not in tables],
            embeddings=_grown_weights(network),
            peft_task=network.peft_task,
            base_name=settings.base_name,
        )
        tokenizer = _tokenizer(network)
        tokenizer.save_pretrained(folder)
        if isinstance(network, HubGenerator):
            _generation_config(model, tokenizer).save_pretrained(folder)
        else:  # the config describes its head
            network.model.config.save_pretrained(folder)
    if not tables:
        return settings.base_name
    size = len(network.vocabularies.sides[0])
    return f"{settings.base_name} after its resize_token_embeddings({size})"


def _grown_weights(network: HubModel) -> dict[str, Tensor]:
    """Return the weights with a row for each piece, if the vocabulary has grown."""
    tables = network.adapted_embeddings()
    table_weights = {id(weight) for table in tables for weight in table.parameters()}
    named = network.model.named_parameters()
    weights = {name: weight.detach() for name, weight in named if id(weight) in table_weights}
    if tables and hasattr(network.model, "final_logits_bias"):
        weights["final_logits_bias"] = network.model.final_logits_bias
    return weights


def _hub_network(model: Model) -> HubModel:
    if not isinstance(model.network, HubModel):
        raise InputError(
            "only a model fine-tuned from hf:NAME has a Hugging Face form; use --format ctranslate2"
        )
    return model.network


def _tokenizer(network: HubModel) -> Any:
    """Return the one tokenizer for all sides, with its chat template or its languages."""
    source = network.vocabularies.sides[0]
    target = network.vocabularies.target
    assert isinstance(source, HubVocabulary)
    tokenizer = source.tokenizer
    if isinstance(target, PromptVocabulary):
        tokenizer.chat_template = target.chat_template
    elif isinstance(target, HubVocabulary) and target.language:
        tokenizer.tgt_lang = target.language
        tokenizer.init_kwargs.update(tgt_lang=target.language, src_lang=source.language)
    return tokenizer


def _notes(model: Model) -> dict[str, Any]:
    """Return what `hf:FOLDER` needs beside the library's files, to be the same model again."""
    if model.info.labelling:
        return {"labelling": model.info.labelling}
    vocabularies = model.network.vocabularies
    source = vocabularies.sides[0]
    target = vocabularies.target
    assert isinstance(source, HubVocabulary) and isinstance(target, HubVocabulary)
    notes: dict[str, Any] = {
        "info": model.info.model_dump(mode="json", exclude={"update", "merit"}, exclude_none=True),
        "source_prefix": vocabularies.source_prefix,
        "whitespace": asdict(vocabularies.whitespace),
    }
    if isinstance(target, PromptVocabulary):
        notes.update(prompt=target.form, end=target.end, sourceless=vocabularies.sourceless)
    else:
        notes.update(source_lang=source.language, target_lang=target.language)
    return notes


def _generation_config(model: Model, tokenizer: Any) -> Any:
    """Return the settings with which `generate` decodes as h5nmt does."""
    network = model.network
    assert isinstance(network, HubGenerator)
    target = network.vocabularies.target
    settings = huggingface_settings(model)
    if isinstance(target, PromptVocabulary):
        # Here `max_length` counts the prompt, so it serves only where the positions are the limit.
        if settings["max_length"] != network.max_positions:
            settings["max_new_tokens"] = settings.pop("max_length") - 1
    else:
        opening_ids = target.encode([""])[0][:-1]  # BART's <s>, or NLLB's language code
        settings["decoder_start_token_id"] = target.start
        settings["forced_bos_token_id"] = opening_ids[0] if opening_ids else None
    padding = target.end if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    ends = [target.end, *network.other_ends] if network.other_ends else target.end
    return library().GenerationConfig(eos_token_id=ends, pad_token_id=padding, **settings)
