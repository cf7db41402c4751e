"""From `hf:NAME` to a model, or to its vocabularies. Lower layers come here by the registry."""

import json
import math
import re
from typing import Any

import torch

from ... import registry
from ...errors import InputError
from ...log import log
from ...model.file import Model, empty_network
from ...model.info import ModelInfo
from ...text.whitespace import Whitespace
from ...vocabulary.base import Vocabularies
from .base import HubModel, HubSettings, tied_weights
from .checks import cache_is_usable, check_logits
from .encoder_decoder import start_embedding
from .generator import HubGenerator
from .hub import (
    HEADS,
    explaining_failure,
    export_notes,
    from_pretrained,
    location_of,
    plain_settings,
    published_task,
    task_for,
    text_config,
)
from .prompts import PromptVocabulary
from .tokenizer_files import files_of
from .vocabulary import HubVocabulary

USUAL_LONGEST_SOURCE = 256  # what a pretrained model saw is not recorded
# Model types that do not translate unasked. T5 does what its prefix says, and the others are
# English models that summarise or chat.
_OTHER_TASKS = re.compile(r".*t5.*|.*pegasus.*|blenderbot.*|bart|led|mvp|prophetnet")
LONGEST_PROMPT = 1 << 20  # for a model that has no table of positions


def load_task(name: str) -> str:
    """Return what `hf:NAME` does as it was published."""
    return task_for(name, from_pretrained("AutoConfig", name), None)


def load_vocabularies(name: str, wanted: str | None = "generation") -> Vocabularies:
    """Load the tokenizer of `hf:NAME`, as the vocabularies of the task `wanted`."""
    config = from_pretrained("AutoConfig", name)
    task = task_for(name, config, wanted)
    tokenizer = from_pretrained("AutoTokenizer", name)
    with explaining_failure(name):
        if not tokenizer.get_vocab().keys() - tokenizer.all_special_tokens:
            raise ValueError("its tokenizer is empty")  # as the library makes it from no files
        # `prepare` recognises its data by a digest of these bytes, so the keys keep their order.
        description = {
            "files": files_of(tokenizer),
            "size": text_config(config).vocab_size,
            "language": None,
            "is_target": False,
            "start": tokenizer.eos_token_id,
            "end": tokenizer.eos_token_id,
        }
        if task in HEADS:
            vocabularies_of = registry.lookup("head", "vocabularies")
            return vocabularies_of(name, config, tokenizer, description, task)
        if tokenizer.eos_token_id is None:
            raise InputError(f"{name} names no end token in its tokenizer")
        if config.is_encoder_decoder:
            vocabularies = _encoder_decoder_vocabularies(name, config, tokenizer, description)
        else:
            vocabularies = _prompt_vocabularies(config, tokenizer, description)
        return vocabularies.with_whitespace(_whitespace(config, vocabularies))


def _whitespace(config: Any, vocabularies: Vocabularies) -> Whitespace:
    """Return the white space that the model keeps: as exported, or else what it can spell."""
    if noted := export_notes(config).get("whitespace"):
        return Whitespace(bool(noted["layout"]), bool(noted["no_break_spaces"]))
    assert isinstance(vocabularies.target, HubVocabulary)
    return Whitespace(layout=vocabularies.target.spells_line_breaks())


def _encoder_decoder_vocabularies(
    name: str, config: Any, tokenizer: Any, description: dict[str, Any]
) -> Vocabularies:
    notes = export_notes(config)
    start = getattr(config, "decoder_start_token_id", None)
    if start is None and config.model_type != "mbart":  # which starts from the language's code
        raise InputError(f"{name} names no decoder_start_token_id in its config")
    source = {  # these keys keep their order too
        "files": description["files"],
        "start": description["start"] if start is None else start,
        "end": description["end"],
        "is_target": False,
        "size": description["size"],
        "language": notes.get("source_lang"),
    }
    target = source | {
        "is_target": True,
        "size": getattr(config, "decoder_vocab_size", None) or description["size"],
        "language": notes.get("target_lang"),
    }
    # A Marian model for several target languages needs a tag such as ">>deu<<".
    tags = tuple(getattr(tokenizer, "supported_language_codes", ()))
    return Vocabularies(
        sides=(HubVocabulary.of(source), HubVocabulary.of(target)),
        source_prefix=notes.get("source_prefix", ""),
        tags=tags if len(tags) > 1 else None,
    )


def _prompt_vocabularies(config: Any, tokenizer: Any, description: dict[str, Any]) -> Vocabularies:
    notes = export_notes(config)
    template = tokenizer.chat_template
    form = notes.get("prompt") or ["", ""]
    vocabulary = PromptVocabulary.of(
        description
        | {
            "end": notes.get("end", description["end"]),
            "form": form,
            "chosen": "prompt" in notes,
            "side": 0,
            "chat_template": template.get("default") if isinstance(template, dict) else template,
        }
    )
    if not template and not notes:
        return Vocabularies(vocabulary.continuing())
    sources = 0 if notes.get("sourceless") else len(form) - 1
    return Vocabularies((vocabulary,), notes.get("source_prefix", "")).prompted(None, sources)


def load_model(name: str, wanted: str | None = None) -> Model:
    """Load a pretrained model.

    Args:
        name: `hf:NAME`.
        wanted: The task that it is to do, or None for its own. If that task needs a head which
            the model lacks, it gets a random one.
    """
    config = from_pretrained("AutoConfig", name)
    vocabularies = load_vocabularies(name, wanted)
    task = task_for(name, config, wanted)
    kind = _kind(config, task)
    original = _load_original(name, config, kind, task)
    with explaining_failure(name):
        network = empty_network(_settings(name, original, kind), vocabularies).eval()
        assert isinstance(network, HubModel)
        network.model.load_state_dict(original.state_dict())
        if isinstance(network, HubGenerator):
            check_logits(name, original, network)
            usable = {"has_usable_cache": cache_is_usable(network)}
            network.settings = network.settings.model_copy(update=usable)
        return Model(network, _info(network, config, task))


def _kind(config: Any, task: str) -> str:
    """Return the registry's name for the network that wraps this model."""
    if task in HEADS:
        return f"huggingface-{task}"
    return "huggingface" if config.is_encoder_decoder else "huggingface-causal"


def _load_original(name: str, config: Any, kind: str, task: str) -> Any:
    """Let the library load the model, and warn of weights that the checkpoint lacks."""
    has_new_head = task in HEADS and published_task(config) != task
    if has_new_head and task == "extract":
        config.num_labels = 2  # an answer's first piece, and its last
    original, report = from_pretrained(
        registry.lookup("model", kind).auto_class,
        name,
        config=config,
        dtype=torch.float32,
        weights_only=True,
        output_loading_info=True,
    )
    missing = sorted(report["missing_keys"])
    if has_new_head:
        body = f"{original.base_model_prefix}."
        missing = [key for key in missing if key.startswith(body) and ".pooler." not in key]
    if missing:
        log.warning(
            f"{name} lacks {len(missing):,} of its weights (the first is {missing[0]}), "
            "which are made up at random"
        )
    return original


def _settings(name: str, original: Any, kind: str) -> HubSettings:
    """Return the settings from which h5nmt builds a network like `original`."""
    settings = plain_settings(json.loads(original.config.to_json_string(use_diff=False)))
    settings |= {"kind": kind, "ties": tied_weights(original), "base_name": location_of(name)}
    if original.config.model_type == "marian":
        settings["starts_from_zero"] = not start_embedding(original).any()
    if original.can_generate():
        end_ids = original.generation_config.eos_token_id
        settings["end_ids"] = [end_ids] if isinstance(end_ids, int) else end_ids or []
    settings_class: type[HubSettings] = registry.lookup("model", kind).Settings
    return settings_class(**settings)


def _info(network: HubModel, config: Any, task: str) -> ModelInfo:
    """Return what a model file would record about the model's training."""
    vocabulary = network.vocabularies.sides[0]
    if task in HEADS:
        return registry.lookup("head", "info")(vocabulary, config, task)
    if noted := export_notes(config).get("info"):
        return ModelInfo.model_validate(noted)
    positions = min(network.max_positions or LONGEST_PROMPT, LONGEST_PROMPT)
    if isinstance(vocabulary, PromptVocabulary):  # a prompt is not to be cut into sentences
        return ModelInfo(longest_source=positions, single_sentences=False)
    single_sentences = False if _OTHER_TASKS.fullmatch(config.model_type) else None
    if not network.max_positions:
        return ModelInfo(longest_source=USUAL_LONGEST_SOURCE, single_sentences=single_sentences)
    # A source is taken whole up to twice this length, and so up to the model's own limit.
    half = math.ceil(positions / 2)
    longest_source = min(max(USUAL_LONGEST_SOURCE, half), positions)
    return ModelInfo(longest_source=longest_source, single_sentences=single_sentences)
