"""From `hf:NAME` to a model, or to its vocabularies."""

import json
from typing import Any

import torch
from torch import nn

from ... import registry
from ...data.sequences import Sequences
from ...errors import InputError
from ...log import log
from ...model.batch import Batch
from ...model.file import Model, ModelInfo, empty_network
from ...vocabulary.base import Vocabularies
from ...vocabulary.labels import Labelling, LabelVocabulary, NumberVocabulary
from .base import HubModel, HubSettings
from .hub import (
    HEADS,
    fetching,
    library,
    load_config,
    own_task,
    plain_settings,
    remembered,
    task_for,
)
from .network import HubWriter, start_embedding
from .prompts import PromptVocabulary
from .tokenizer_files import files_of
from .vocabulary import HubEncoderVocabulary, HubVocabulary

USUAL_LONGEST_SOURCE = 256  # what a pretrained model saw is not recorded
MOST_POSITIONS = 65_535  # a position is stored in 16 bits


def load_task(name: str) -> str:
    return task_for(name, load_config(name), None)


def load_vocabularies(name: str, wanted: str | None = "generation") -> Vocabularies:
    config = load_config(name)
    task = task_for(name, config, wanted)
    with fetching(name) as place:
        tokenizer = library().AutoTokenizer.from_pretrained(place, trust_remote_code=False)
        if not tokenizer.get_vocab().keys() - tokenizer.all_special_tokens:
            raise ValueError("its tokenizer is empty")  # as the library makes it from no files
        content = {"files": files_of(tokenizer), "size": config.vocab_size, "language": None}
        content |= {"is_target": False, "start": tokenizer.eos_token_id}
        content["end"] = tokenizer.eos_token_id
        if task in HEADS:
            return _for_labelling(name, config, tokenizer, content, task)
        if tokenizer.eos_token_id is None:
            raise InputError(f"{name} names no end token in its tokenizer")
        if not config.is_encoder_decoder:
            return _for_prompts(config, tokenizer, content)
        return _for_translation(name, config, tokenizer, content)


def _for_translation(
    name: str, config: Any, tokenizer: Any, source: dict[str, Any]
) -> Vocabularies:
    start, saved = getattr(config, "decoder_start_token_id", None), remembered(config)
    if start is None and config.model_type != "mbart":  # which starts from the language's code
        raise InputError(f"{name} names no decoder_start_token_id in its config")
    source |= {"language": saved.get("source_lang")} | ({} if start is None else {"start": start})
    target = source | {"is_target": True, "language": saved.get("target_lang")}
    target["size"] = getattr(config, "decoder_vocab_size", None) or config.vocab_size
    # In the order of the first release, whose data sets know their vocabularies by these bytes.
    keys = "files", "start", "end", "is_target", "size", "language"
    sides = tuple(HubVocabulary.of({key: side[key] for key in keys}) for side in (source, target))
    # A Marian model for several target languages needs a tag such as ">>deu<<".
    tags = tuple(getattr(tokenizer, "supported_language_codes", ()))
    return Vocabularies(sides, saved.get("source_prefix", ""), tags if len(tags) > 1 else None)


def _for_prompts(config: Any, tokenizer: Any, content: dict[str, Any]) -> Vocabularies:
    saved, template = remembered(config), tokenizer.chat_template
    form = saved.get("prompt") or ["", ""]
    content |= {"form": form, "chosen": "prompt" in saved, "side": 0}
    content |= {
        "chat_template": template.get("default") if isinstance(template, dict) else template
    }
    content["end"] = saved.get("end", content["end"])
    vocabulary = PromptVocabulary.of(content)
    if not template and not saved:
        return Vocabularies(vocabulary.continuing())
    whole = Vocabularies((vocabulary,), saved.get("source_prefix", ""))
    return whole.prompted(None, 0 if saved.get("sourceless") else len(form) - 1)


def _for_labelling(
    name: str, config: Any, tokenizer: Any, content: dict[str, Any], task: str
) -> Vocabularies:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"{name}'s tokenizer does not tell where its pieces are; take another model"
        )
    room = getattr(config, "max_position_embeddings", None) or MOST_POSITIONS
    if config.model_type.endswith(
        ("roberta", "camembert")
    ):  # positions count from the padding's id
        room -= config.pad_token_id + 1
    content["room"] = int(min(room, tokenizer.model_max_length, MOST_POSITIONS))
    content["end"] = tokenizer.sep_token_id if content["end"] is None else content["end"]
    has_head, numbers = own_task(config) == task, NumberVocabulary()
    if has_head and config.problem_type == "multi_label_classification":
        raise InputError(f"{name} gives a text several labels at once, which h5nmt does not do")
    labels = [config.id2label[index] if has_head else "" for index in range(config.num_labels)]
    is_number = task == "extract" or (has_head and len(labels) == 1)
    target = numbers if is_number else LabelVocabulary.of(labels)
    return Vocabularies((HubEncoderVocabulary.of(content), numbers, target))


def load_model(name: str, wanted: str | None = None) -> Model:
    """If `wanted` is a task that labels, a model that lacks its head gets a random one."""
    config, vocabularies = load_config(name), load_vocabularies(name, wanted)
    task = task_for(name, config, wanted)
    kind = f"huggingface-{task}" if task in HEADS else "huggingface-causal"
    kind = "huggingface" if task == "generation" and config.is_encoder_decoder else kind
    is_new = task in HEADS and own_task(config) != task
    if is_new and task == "extract":
        config.num_labels = 2
    with fetching(name) as place:
        auto_class = getattr(library(), registry.lookup("model", kind).auto_class)
        original, report = auto_class.from_pretrained(
            place,
            config=config,
            dtype=torch.float32,
            weights_only=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
        _report_missing(name, original, sorted(report["missing_keys"]), is_new)
        settings = plain_settings(json.loads(original.config.to_json_string(use_diff=False)))
        settings |= {"kind": kind, "ties": _ties(original), "base_name": place}
        if config.model_type == "marian":
            settings["starts_from_zero"] = not start_embedding(original).any()
        network = empty_network(HubSettings(**settings), vocabularies).eval()
        assert isinstance(network, HubModel)
        network.model.load_state_dict(original.state_dict())
        if isinstance(network, HubWriter):
            _check_agreement(name, original, network)
    return Model(network, _info(network, task, remembered(config)))


def _report_missing(name: str, model: Any, missing: list[str], has_new_head: bool) -> None:
    if has_new_head:
        inside = f"{model.base_model_prefix}."
        missing = [key for key in missing if key.startswith(inside) and ".pooler." not in key]
    if missing:
        log.warning(
            f"{name} lacks {len(missing):,} of its weights (the first is {missing[0]}), "
            "which are made up at random"
        )


def _info(network: HubModel, task: str, saved: dict[str, Any]) -> ModelInfo:
    vocabulary = network.vocabularies.sides[0]
    if isinstance(vocabulary, HubEncoderVocabulary):
        window = vocabulary.usual_window(task)
        own = saved.get("labelling", {})
        facts = own if own.get("task") == task else {"task": task, "window": window}
        return ModelInfo(longest_source=window, labelling=Labelling.model_validate(facts))
    room = network.max_positions or 1 << 30
    if isinstance(vocabulary, PromptVocabulary):  # a prompt is not to be cut into sentences
        return ModelInfo(longest_source=min(room, 1 << 20), single_sentences=False)
    return ModelInfo(longest_source=min(USUAL_LONGEST_SOURCE, room))


def _ties(model: nn.Module) -> dict[str, str]:
    first_names = {id(weight): name for name, weight in model.named_parameters()}
    named = model.named_parameters(remove_duplicate=False)
    return {name: first_names[id(w)] for name, w in named if first_names[id(w)] != name}


@torch.no_grad()
def _check_agreement(name: str, original: Any, network: HubWriter) -> None:
    """The adapter projects the output itself, so the model must do nothing more there."""
    ids = Sequences.from_lists([[5, 6, network.vocabularies.target.end]])
    batch = Batch.pad([ids, ids])
    expected = network.at_target(original.eval()(**network.inputs(batch)).logits, batch)
    if not torch.allclose(network.predict(network(batch)), expected.log_softmax(-1), atol=1e-3):
        raise InputError(f"{name} computes its output in a way that h5nmt does not support")
