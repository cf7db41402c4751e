"""Writing a fine-tuned model back as a Hugging Face folder."""

from pathlib import Path

from ...errors import InputError
from ...log import log
from ...model.file import Model
from ...storage.atomic import new_folder
from ..decoding import for_huggingface
from .hub import library
from .network import HubNetwork
from .vocabulary import HubVocabulary


def export_huggingface(model: Model, out: Path) -> None:
    network = model.network
    if not isinstance(network, HubNetwork):
        raise InputError(
            "only a model fine-tuned from hf:NAME has a Hugging Face form; use --format ctranslate2"
        )
    source, target = network.vocabularies.sides
    assert isinstance(source, HubVocabulary) and isinstance(target, HubVocabulary)
    config, tokenizer = network.model.config, source.tokenizer
    if target.language:
        tokenizer.tgt_lang = tokenizer.init_kwargs["tgt_lang"] = target.language
        tokenizer.init_kwargs["src_lang"] = source.language
    config.task_specific_params = {
        "h5nmt": {
            "source_prefix": network.vocabularies.source_prefix,
            "source_lang": source.language,
            "target_lang": target.language,
        }
    }
    lead = target.encode([""])[0][:-1]
    network.model.generation_config = library().GenerationConfig(
        decoder_start_token_id=target.start,
        eos_token_id=target.end,
        pad_token_id=tokenizer.pad_token_id,
        forced_bos_token_id=lead[0] if lead else None,
        **for_huggingface(model),
    )
    if config.model_type == "marian":
        _zero_start(network)
    with new_folder(out) as folder:
        network.model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def _zero_start(network: HubNetwork) -> None:
    """CTranslate2's converter takes a Marian model's start embedding to be zero."""
    row = network.start_embedding()
    if network.starts_from_zero:
        row.zero_()
    elif row.any():
        log.warning(
            "this Marian model's start embedding is not zero, so CTranslate2's converter would "
            "change its translations; fine-tune anew from the published model to use that"
        )
