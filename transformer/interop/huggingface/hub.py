"""Access to `transformers`: weights only, and never code that comes with a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from ... import extras, registry
from ...errors import InputError

# The tasks that write no text, and how the library's classes for them are named.
HEADS = {
    "classify": "ForSequenceClassification",
    "tag": "ForTokenClassification",
    "extract": "ForQuestionAnswering",
}


def library(part: str = "") -> Any:
    """`transformers`, quietened, or one of its modules."""
    transformers = extras.require("transformers", "transformers")
    # Or it asks a web service to convert each hub model that has no safetensors.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return import_module(f"transformers.{part}") if part else transformers


@contextmanager
def fetching(name: str) -> Iterator[str]:
    """Give the hub name or folder in `hf:NAME`, and explain a failure to load from it."""
    try:
        yield str(Path(name.removeprefix(registry.HUB_PREFIX)).expanduser())
    except Exception as error:  # the library and its parsers raise all kinds
        if isinstance(error, InputError):
            raise
        reason = str(error).partition("\n")[0]
        if isinstance(error, UnpicklingError):  # torch's own words suggest running the file's code
            reason = "its weights file is damaged, or holds more than weights"
        raise InputError(
            f"cannot load {name} ({reason}); give a hub name or a folder with a config, "
            "a tokenizer and weights, of a model that needs no code of its own"
        ) from None


def load_config(name: str) -> Any:
    with fetching(name) as place:
        return library().AutoConfig.from_pretrained(place, trust_remote_code=False)


def own_task(config: Any) -> str | None:
    """What a model can do as it is. None for an encoder without a head, such as plain BERT."""
    architecture = " ".join(config.architectures or ())
    for task, ending in HEADS.items():
        if ending in architecture:
            return task
    is_masked = type(config) in library().MODEL_FOR_MASKED_LM_MAPPING
    is_causal = type(config) in library().MODEL_FOR_CAUSAL_LM_MAPPING and not is_masked
    return "generation" if config.is_encoder_decoder or is_causal else None


def task_for(name: str, config: Any, wanted: str | None) -> str:
    """Any model can get a new head, but only some can write."""
    if wanted in HEADS:
        return wanted
    if task := "generation" if wanted and config.is_encoder_decoder else own_task(config):
        return task
    raise InputError(
        f"{name} is a {config.model_type} model with no head, so it neither writes nor labels; "
        "fine-tune it on data from 'h5nmt prepare --task classify', tag or extract"
    )


def remembered(config: Any) -> dict[str, Any]:
    """What h5nmt has noted in a folder that it exported."""
    notes: dict[str, Any] = (getattr(config, "task_specific_params", None) or {}).get("h5nmt", {})
    return notes


def plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the keys through which a config can name code, kernels or other files."""
    endings = ("_implementation", "_file", "_files", "_path", "_spm", "auto_map", "_config")
    return {
        key: value
        for key, value in settings.items()
        if not key.startswith("_") and not key.endswith(endings) and key not in ("vocab", "merges")
    }
