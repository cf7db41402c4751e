"""The *recipe*: a digest by which `prepare` knows that a folder already holds what it would write.

It covers the text, and the options that differ from the defaults *of the version that wrote the
data*, which the data records. So an option that the user leaves out matches whatever its default
was then, and one that the user gives must equal the value that was used.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

# These act on the data only through the text and the vocabulary, which are digested themselves.
_INDIRECT_OPTIONS = {"vocab_from", "columns", "encoding", "format"}
# Those of a data set that records none. They are part of the file format, and never change.
UNRECORDED_DEFAULTS: dict[str, Any] = {
    "batch_tokens": 512,
    "max_length": 256,
    "seed": 1,
    "drop_copies": False,
    "drop_duplicates": False,
    "keep_bpe_marks": False,
    "separate_vocabs": False,
}

AnyOptions = TypeVar("AnyOptions", bound=BaseModel)


def digest(*parts: object) -> str:
    """Return the SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def defaults_of(options: BaseModel) -> dict[str, Any]:
    """Return today's defaults, as a data set records them."""
    return type(options)().model_dump(exclude=_INDIRECT_OPTIONS, exclude_none=True)


def under_defaults(options: AnyOptions, defaults: Mapping[str, Any]) -> AnyOptions:
    """Return the options as the version that had these defaults would have filled them in.

    They serve for reading the text. `recipe_for` takes the options as the user gave them.
    """
    earlier_values = {
        key: defaults.get(key, False if isinstance(value, bool) else None)
        for key, value in defaults_of(options).items()
        if key not in options.model_fields_set
    }
    return options.model_copy(update=earlier_values)


def recipe_for(options: BaseModel, defaults: Mapping[str, Any], *contents: object) -> str:
    """Return the recipe of a data set.

    Args:
        options: The options of `prepare`, of which only those that the user gave count.
        defaults: Those of the version that writes, or wrote, the data.
        contents: All else that the data depends on, such as digests of its text.
    """
    changed = {}
    for key, value in options.model_dump(exclude=_INDIRECT_OPTIONS, exclude_unset=True).items():
        # A switch that did not yet exist when the data was written was off.
        was_off = key not in defaults and value is False
        if value != defaults.get(key) and not was_off:
            changed[key] = value
    return digest(changed, *contents)
