"""What all sections of the settings share: their base class, value types and error messages."""

import difflib
import reprlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import InputError

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]

MAX_REPORTED_PROBLEMS = 5


class Section(BaseModel):
    """An immutable group of settings that refuses unknown keys, infinities and NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


AnySection = TypeVar("AnySection", bound=Section)


def checked(section_class: type[AnySection], values: Mapping[str, Any]) -> AnySection:
    """Build a section from a user's values.

    Args:
        section_class: The section to build.
        values: Its fields by name, possibly still as text.

    Raises:
        InputError: With all of pydantic's complaints in one line.
    """
    try:
        return section_class.model_validate(values)
    except ValidationError as error:
        problems = error.errors()[:MAX_REPORTED_PROBLEMS]
        known_keys = list(section_class.model_fields)
        messages = [_describe_problem(problem, known_keys) for problem in problems]
        raise InputError("; ".join(messages)) from None


def _describe_problem(problem: Mapping[str, Any], known_keys: Sequence[str]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "value_error":  # raised by one of our own validators
        return str(problem["ctx"]["error"])
    if problem["type"] == "extra_forbidden":
        return unknown_setting(key, known_keys)
    reason = problem["msg"][0].lower() + problem["msg"][1:]
    if problem["type"] in ("list_type", "tuple_type"):
        reason = "it takes a list in square brackets, such as [a, b]"
    return f"'{key}' cannot be {reprlib.repr(problem['input'])}: {reason}"


def unknown_setting(key: str, known_keys: Sequence[str]) -> str:
    """Return the message for a `key` that is not among `known_keys`, with the nearest that is."""
    for known_key in known_keys:
        if known_key.startswith(f"{key}."):
            return f"'{key}' is a section; set its keys, such as '{known_key}'"
    # A right name in the wrong section is the commonest slip, so those candidates go first.
    name = key.rpartition(".")[2]
    same_name = [known_key for known_key in known_keys if known_key.rpartition(".")[2] == name]
    nearest = difflib.get_close_matches(key, same_name or known_keys, n=1, cutoff=0)[0]
    return f"unknown setting '{key}'; did you mean '{nearest}'?"
