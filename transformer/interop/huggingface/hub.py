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
        config = library().AutoConfig.from_pretrained(place, trust_remote_code=False)
    if not config.is_encoder_decoder:
        raise InputError(
            f"{name} is a {config.model_type} model, not an encoder-decoder; "
            "h5nmt takes the likes of T5, Marian, BART and NLLB"
        )
    return config


def plain_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Without the keys through which a config can name code, kernels or other files."""
    endings = ("_implementation", "_file", "_files", "_path", "_spm", "auto_map", "_config")
    return {
        key: value
        for key, value in settings.items()
        if not key.startswith("_") and not key.endswith(endings) and key not in ("vocab", "merges")
    }
