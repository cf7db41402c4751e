"""Finding a kind of model, task or vocabulary by its name: a built-in one, or a user's own.

Settings and stored files name kinds, never modules, so a file can reach no code but what is here.
"""

import os
import sys
import traceback
from collections.abc import Callable
from importlib import import_module, util
from pathlib import Path
from typing import Any, TypeVar

from .errors import InputError

HUB_PREFIX = "hf:"
OPEN_GROUPS = ("logger", "loss", "metric", "model", "policy", "rule")
_LABELLING_TASKS = ("classify", "tag", "extract")

# Imported on first use, which also lets a lower layer load what a higher one adapts.
_BUILT_IN = {
    "model": {
        "transformer": "model.transformer:Transformer",
        "decoder-only": "model.decoder_only:DecoderOnly",
        "pointer": "model.pointer:PointerTransformer",
        "retriever": "model.retriever:Retriever",
        "huggingface": "interop.huggingface.encoder_decoder:HubEncoderDecoder",
        "huggingface-causal": "interop.huggingface.causal:HubCausal",
        "huggingface-classify": "tasks.labelling.networks:HubClassifier",
        "huggingface-tag": "tasks.labelling.networks:HubTagger",
        "huggingface-extract": "tasks.labelling.networks:HubExtractor",
    },
    "task": {
        "generation": "tasks.generation:Generation",
        "language": "tasks.language:LanguageModelling",
        "chat": "tasks.chat.task:ChatTuning",
        "retrieval": "tasks.memory.retrieval:Retrieval",
        **dict.fromkeys(_LABELLING_TASKS, "tasks.labelling.task:LabellingTask"),
    },
    # Tasks whose data is not parallel text write their own data sets.
    "preparation": {
        "chat": "tasks.chat.preparation:build_chats",
        **dict.fromkeys(_LABELLING_TASKS, "tasks.labelling.preparation:build_labelled"),
    },
    # Tasks that write no text evaluate their own models.
    "evaluation": dict.fromkeys(_LABELLING_TASKS, "tasks.labelling.evaluation:evaluate_labellers"),
    "vocabulary": {
        "sentencepiece": "vocabulary.subwords:SubwordVocabulary",
        "words": "vocabulary.words:WordVocabulary",
        "huggingface": "interop.huggingface.vocabulary:HubVocabulary",
        "huggingface-prompt": "interop.huggingface.prompts:PromptVocabulary",
        "huggingface-encoder": "tasks.labelling.tokenizer:EncoderVocabulary",
        "labels": "tasks.labelling.vocabularies:LabelVocabulary",
        "numbers": "tasks.labelling.vocabularies:NumberVocabulary",
    },
    # What a model from the hub has in place of the usual, if it has a head and writes no text.
    "head": {
        "vocabularies": "tasks.labelling.pretrained:vocabularies_of",
        "info": "tasks.labelling.pretrained:info_of",
    },
    "hub": {
        "model": "interop.huggingface.loading:load_model",
        "task": "interop.huggingface.loading:load_task",
        "max_positions": "interop.huggingface.positions:load_max_positions",
        "vocabularies": "interop.huggingface.loading:load_vocabularies",
    },
}
# Names that users cannot take: they would be passed over, or overwrite a key of a report.
# Any other built-in kind gives way to a user's, so that adding one breaks nobody's code.
_RESERVED = {
    "model": ("transformer", "huggingface"),
    "loss": ("cross_entropy",),
    "policy": ("threshold", "gate"),
    "metric": (
        *("bleu", "chrf", "chrf++", "ter", "accuracy", "f1", "loss", "perplexity", "error"),
        *("event", "update", "epoch", "set", "beam", "seconds", "total_tokens"),
        *("signature", "signatures", "baseline", "p_values"),
    ),
}
_registered: dict[str, dict[str, Any]] = {group: {} for group in OPEN_GROUPS}

Kind = TypeVar("Kind", bound=Callable[..., Any])


def register(group: str, name: str) -> Callable[[Kind], Kind]:
    """Return a decorator that makes your class or function known to the settings under a name.

    docs/extending.md says what each group expects of it.

    Args:
        group: What it is: "logger", "loss", "metric", "model", "policy" or "rule".
        name: What settings and stored files call it. It cannot be one of h5nmt's own.
    """
    if group not in OPEN_GROUPS:
        raise InputError(f"cannot register a {group!r}; the groups are {', '.join(OPEN_GROUPS)}")
    if name in _RESERVED.get(group, ()):
        raise InputError(f"{name!r} is h5nmt's own; register your {group} under another name")

    def add(kind: Kind) -> Kind:
        earlier = _qualified_name(_registered[group].get(name, kind))
        if earlier != _qualified_name(kind):  # the same definition may run again, as in a notebook
            raise InputError(f"the {group} {name!r} is already registered, by {earlier}")
        _registered[group][name] = kind
        return kind

    return add


def _qualified_name(kind: Any) -> str:
    return f"{kind.__module__}.{getattr(kind, '__qualname__', type(kind).__name__)}"


def is_built_in(group: str, name: str) -> bool:
    """Whether h5nmt itself has a kind of that name in the group. It imports nothing."""
    return name in _BUILT_IN[group]


def lookup(group: str, name: str, others: tuple[str, ...] = ()) -> Any:
    """Return the class or function of that name, and import its module if need be.

    Args:
        group: What it is, such as "model".
        name: As a setting or a stored file has it.
        others: Names that the caller deals with itself, for the message about an unknown one.
    """
    built_in = _BUILT_IN.get(group, {})
    registered = _registered.get(group, {})
    if name in registered:
        return registered[name]
    if name in built_in:
        module, attribute = built_in[name].split(":")
        return getattr(import_module(f"transformer.{module}"), attribute)
    if group not in OPEN_GROUPS:
        raise InputError(f"unknown kind of {group} {name!r}; a newer h5nmt may read this file")
    known = [*others, *built_in, *registered]
    shown = ", ".join(kind for kind in known if not kind.startswith("huggingface-")) or "none"
    raise InputError(
        f"unknown kind of {group} {name!r} (known: {shown}); if your own code registers it, "
        "name that file or module with --import"
    )


def import_code(name: str) -> None:
    """Run a user's file or module, so that it registers its kinds."""
    try:
        if name.endswith(".py") or os.sep in name:
            _import_file(Path(name).resolve())
        else:
            sys.path.append(os.getcwd())  # as `python -m transformer` has it
            import_module(name)
    except Exception as error:  # the user's code may raise anything
        where = _place_in_module(error)
        raise InputError(f"--import {name}: {type(error).__name__}{where}: {error}") from None


def _place_in_module(error: Exception) -> str:
    """Say which line of the user's module led to the error, if it got so far as to run."""
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.name == "<module>":
            return f" in {frame.filename}, line {frame.lineno}"
    return ""


def _import_file(path: Path) -> None:
    # Not under its bare name, where a `model.py` or `random.py` would displace another module.
    name = f"h5nmt_import_{path.stem}"
    spec = util.spec_from_file_location(name, path)
    if not spec or not spec.loader:
        raise ImportError("give a .py file, or the name of a module")
    sys.path.append(str(path.parent))  # it may import its neighbours
    module = util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
