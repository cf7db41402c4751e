"""Writing a fine-tuned model back as a Hugging Face folder, or as PEFT's adapter."""

from pathlib import Path
from typing import Any

from ...errors import InputError
from ...log import log
from ...model.file import Model
from ...storage.atomic import new_folder
from ..decoding import for_huggingface
from . import lora
from .base import HubModel
from .hub import library
from .network import HubNetwork
from .prompts import PromptVocabulary
from .vocabulary import HubVocabulary


def export_huggingface(model: Model, out: Path) -> None:
    """Any adapters are merged into the weights."""
    network = _pretrained(model)
    network.merge_adapters()
    tokenizer, notes = _tokenizer(network), _notes(model)
    network.model.config.task_specific_params = {"h5nmt": notes}
    if not model.info.labelling:
        network.model.generation_config = _generation_config(model, tokenizer)
    if isinstance(network, HubNetwork):
        network.model.config.decoder_start_token_id = network.vocabularies.target.start
        if network.model.config.model_type == "marian":
            _zero_start(network)
    with new_folder(out) as folder:
        network.model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def export_adapter(model: Model, out: Path) -> str:
    """Return the name of the model that it adapts."""
    network = _pretrained(model)
    settings = network.settings
    if not settings.adapters:
        raise InputError("this model has no adapter, as it was trained without lora.rank")
    if not settings.base_name or settings.adapts_embeddings:
        raise InputError(
            "this adapter fits no published model, as the vocabulary has grown or the weights "
            "under it were fine-tuned before; use --format huggingface"
        )
    with new_folder(out) as folder:
        lora.save(
            network.model, network.tuned_whole(), network.peft_task, settings.base_name, folder
        )
        _tokenizer(network).save_pretrained(folder)
        if model.info.labelling:  # for the labels
            network.model.config.save_pretrained(folder)
    return settings.base_name


def _pretrained(model: Model) -> HubModel:
    if not isinstance(model.network, HubModel):
        raise InputError(
            "only a model fine-tuned from hf:NAME has a Hugging Face form; use --format ctranslate2"
        )
    return model.network


def _tokenizer(network: HubModel) -> Any:
    source, target = network.vocabularies.sides[0], network.vocabularies.target
    assert isinstance(source, HubVocabulary)
    tokenizer = source.tokenizer
    if isinstance(target, PromptVocabulary):
        tokenizer.chat_template = target.chat_template
    elif isinstance(target, HubVocabulary) and target.language:
        tokenizer.tgt_lang = tokenizer.init_kwargs["tgt_lang"] = target.language
        tokenizer.init_kwargs["src_lang"] = source.language
    return tokenizer


def _notes(model: Model) -> dict[str, Any]:
    """What `hf:FOLDER` needs in order to be the same model again."""
    if model.info.labelling:
        return {"labelling": model.info.labelling.model_dump()}
    vocabularies = model.network.vocabularies
    source, target = vocabularies.sides[0], vocabularies.target
    assert isinstance(source, HubVocabulary) and isinstance(target, HubVocabulary)
    notes: dict[str, Any] = {"source_prefix": vocabularies.source_prefix}
    if isinstance(target, PromptVocabulary):
        return notes | {
            "prompt": target.form,
            "end": target.end,
            "sourceless": vocabularies.sourceless,
        }
    return notes | {"source_lang": source.language, "target_lang": target.language}


def _generation_config(model: Model, tokenizer: Any) -> Any:
    target, settings = model.network.vocabularies.target, for_huggingface(model)
    if isinstance(target, PromptVocabulary):  # `max_length` would count the prompt
        settings["max_new_tokens"] = settings.pop("max_length") - 1
    else:
        lead = target.encode([""])[0][:-1]
        settings["decoder_start_token_id"] = target.start
        settings["forced_bos_token_id"] = lead[0] if lead else None
    pad = target.end if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    return library().GenerationConfig(eos_token_id=target.end, pad_token_id=pad, **settings)


def _zero_start(network: HubNetwork) -> None:
    """CTranslate2's converter takes a Marian model's start embedding to be zero."""
    row = network.start_embedding()
    if network.settings.starts_from_zero:
        row.zero_()
    elif row.any():
        log.warning(
            "this Marian model's start embedding is not zero, so CTranslate2's converter would "
            "change its translations; fine-tune anew from the published model to use that"
        )
