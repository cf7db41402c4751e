"""Imports by name: optional extras, and the adapters that lower layers must not depend on."""

from importlib import import_module
from typing import Any

from .errors import InputError

HUB_PREFIX = "hf:"

# A stored file names a kind, never a module, so this table is all the code that it can reach.
_KINDS = {
    "network/transformer": "model.transformer:Transformer",
    "network/huggingface": "interop.huggingface.network:HubNetwork",
    "vocabulary/sentencepiece": "text.subwords:SubwordVocabulary",
    "vocabulary/words": "text.words:WordVocabulary",
    "vocabulary/huggingface": "interop.huggingface.vocabulary:HubVocabulary",
    "hub/model": "interop.huggingface.network:load_pretrained",
    "hub/vocabularies": "interop.huggingface.vocabulary:load_pretrained",
}


def lookup(group: str, kind: str) -> Any:
    if f"{group}/{kind}" not in _KINDS:
        raise InputError(f"unknown kind of {group} {kind!r}; a newer h5nmt may read this file")
    module, name = _KINDS[f"{group}/{kind}"].split(":")
    return getattr(import_module(f"transformer.{module}"), name)


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module.partition('.')[0]} ({error}); "
            f"in the h5nmt folder, run: pip install '.[{extra}]'"
        ) from None
