"""The digest by which `prepare` knows that a folder already holds what it would write.

It covers the options that differ from the defaults *of the version that wrote the data*, which the
data records. So an option that the user leaves out matches whatever its default was then, and one
that the user gives must equal the value that was used.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

# These act on the data only through the text and the vocabulary, which are digested themselves.
_INDIRECT = {"vocab_from", "columns", "encoding", "format"}
# Of h5nmt 0.1.0, whose data does not record them. They never change.
FIRST_DEFAULTS: dict[str, Any] = {
    "batch_tokens": 512,
    "max_length": 256,
    "seed": 1,
    **dict.fromkeys(["drop_copies", "drop_duplicates", "keep_bpe_marks", "separate_vocabs"], False),
}

AnyOptions = TypeVar("AnyOptions", bound=BaseModel)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def defaults_of(options: BaseModel) -> dict[str, Any]:
    return type(options)().model_dump(exclude=_INDIRECT, exclude_none=True)


def under_defaults(options: AnyOptions, defaults: Mapping[str, Any]) -> AnyOptions:
    """The options as a version with those defaults would have had them."""
    earlier = {
        key: defaults.get(key, False if isinstance(value, bool) else None)
        for key, value in defaults_of(options).items()
        if key not in options.model_fields_set
    }
    return options.model_copy(update=earlier)


def recipe_for(options: BaseModel, defaults: Mapping[str, Any], *contents: object) -> str:
    given = options.model_dump(exclude=_INDIRECT, exclude_unset=True)
    # A switch that came after the data was written was off.
    changed = {
        key: value
        for key, value in given.items()
        if value != defaults.get(key) and (key in defaults or value is not False)
    }
    return digest(changed, *contents)
