"""Access to the library transformers, which loads weights only, and never a model's own code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from ... import extras, registry
from ...errors import InputError

# The tasks that need a head, and how the names of the library's classes for them end.
HEADS = {
    "classify": "ForSequenceClassification",
    "tag": "ForTokenClassification",
    "extract": "ForQuestionAnswering",
}
# Through keys with these endings, a config can name code, kernels or other files.
_UNSAFE_ENDINGS = ("_implementation", "_file", "_files", "_path", "_spm", "auto_map", "_config")
_UNSAFE_KEYS = ("vocab", "merges")


def library(module: str = "") -> Any:
    """Import `transformers`, or one of its modules, and silence its log."""
    transformers = extras.require("transformers", "transformers")
    # Or it asks a web service to convert each hub model that has no safetensors.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return import_module(f"transformers.{module}") if module else transformers


def location_of(name: str) -> str:
    """Return what follows `hf:`, which is a folder, or a hub name with any `@REVISION`."""
    return str(Path(name.removeprefix(registry.HUB_PREFIX)).expanduser())


def split_revision(location: str) -> tuple[str, str | None]:
    """Split `NAME@REVISION`, where that is a branch, a tag or a commit. A folder has none."""
    name, _, revision = location.partition("@")
    if os.path.isdir(location) or not revision:
        return location, None
    if os.path.isdir(name):  # the library would ignore the revision
        raise InputError(f"{name} is a folder, which has no revisions; leave out @{revision}")
    return name, revision


def from_pretrained(auto_class: str, name: str, **options: Any) -> Any:
    """Load a config, a tokenizer or a model.

    Args:
        auto_class: The library's class for it, such as "AutoTokenizer".
        name: `hf:NAME`.
        options: More arguments of the library's `from_pretrained`.
    """
    with explaining_failure(name):
        location, revision = split_revision(location_of(name))
        if revision:
            options["revision"] = revision
        load = getattr(library(), auto_class).from_pretrained
        return load(location, trust_remote_code=False, **options)


@contextmanager
def explaining_failure(name: str) -> Iterator[None]:
    """Turn any error in loading `hf:NAME` into one that says what to give instead."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the library and its parsers raise all kinds
        reason = str(error).partition("\n")[0]
        if isinstance(error, UnpicklingError):  # torch's own words suggest running the file's code
            reason = "its weights file is damaged, or holds more than weights"
        raise InputError(
            f"cannot load {name} ({reason}); give a hub name or a folder with a config, "
            "a tokenizer and weights, of a model that needs no code of its own"
        ) from None


def published_task(config: Any) -> str | None:
    """Return what a model can do as it is, or None for an encoder without a head, such as BERT."""
    architectures = " ".join(config.architectures or ())
    for task, ending in HEADS.items():
        if ending in architectures:
            return task
    is_masked = type(config) in library().MODEL_FOR_MASKED_LM_MAPPING
    is_causal = type(config) in library().MODEL_FOR_CAUSAL_LM_MAPPING and not is_masked
    return "generation" if config.is_encoder_decoder or is_causal else None


def task_for(name: str, config: Any, wanted: str | None) -> str:
    """Return the task to load a model for. Any model can get a new head, but only some can write.

    Args:
        name: `hf:NAME`, for the message.
        config: Its config.
        wanted: The task of the data or the command, if they have one.
    """
    if wanted in HEADS:
        return wanted
    if wanted and config.is_encoder_decoder:
        return "generation"
    if task := published_task(config):
        return task
    raise InputError(
        f"{name} is a {config.model_type} model with no head, so it neither writes nor labels; "
        "fine-tune it on data from 'h5nmt prepare --task classify', tag or extract"
    )


def export_notes(config: Any) -> dict[str, Any]:
    """Return what h5nmt noted in the config when it exported this model; nothing for any other."""
    task_parameters = getattr(config, "task_specific_params", None) or {}
    notes: dict[str, Any] = task_parameters.get("h5nmt", {})
    return notes


def plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a config without the keys through which it can name code, kernels or other files.

    The configs of its parts, such as `text_config`, stay, and lose the same keys.
    """
    config_classes = library().CONFIG_MAPPING
    model_type = str(settings.get("model_type"))
    parts = config_classes[model_type].sub_configs if model_type in config_classes else ()
    plain = {}
    for key, value in settings.items():
        if key in parts and isinstance(value, dict):
            plain[key] = plain_settings(value)
        elif not (key.startswith("_") or key.endswith(_UNSAFE_ENDINGS) or key in _UNSAFE_KEYS):
            plain[key] = value
    return plain


def text_config(config: Any) -> Any:
    """Return the config of the language model, which a model that also reads images nests."""
    return getattr(config, "text_config", None) or config
