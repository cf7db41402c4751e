"""Checks the lines that callers of the Python interface pass."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

from ..errors import InputError
from ..log import log
from ..text.splitting import Row


def as_rows(lines: Any, sources: int) -> list[Row]:
    """Return each of `lines`, a string or a sequence of them, as a tuple of `sources` texts."""
    advice = "give its text as a string, or a tuple with one for each source"
    rows = []
    for number, line in enumerate(_as_list(lines, "lines"), 1):
        if isinstance(line, Mapping | Set) or not isinstance(line, Iterable):
            raise _not_text("lines", number, line, advice)
        row = (line,) if isinstance(line, str | bytes) else tuple(line)
        if not all(isinstance(text, str) for text in row):
            raise _not_text("lines", number, line, advice)
        if len(row) != sources:
            raise InputError(f"this model takes {sources} source(s), not {len(row)}")
        rows.append(row)
    return rows


def as_texts(texts: Any, what: str, lines: int) -> list[str]:
    """Return `texts` as a list of strings, one for each line.

    Args:
        texts: What the caller passed.
        what: What messages call them, such as "targets".
        lines: How many there must be.
    """
    items = _as_list(texts, what)
    if len(items) != lines:
        raise InputError(f"there are {lines:,} lines but {len(items):,} {what}")
    for number, text in enumerate(items, 1):
        if not isinstance(text, str):
            raise _not_text(what, number, text, "give its text as a string")
    return items


def _as_list(items: Any, what: str) -> list[Any]:
    """Make a list of `items`, unless iterating over them would give something unintended."""
    if isinstance(items, str):
        raise InputError(f"give a list of {what}, not one string")
    if hasattr(items, "columns") or not isinstance(items, Iterable):  # a table yields its headers
        raise InputError(f"give a list of {what}, not a {type(items).__name__}")
    if isinstance(items, Mapping):
        log.warning(f"the {what} are a {type(items).__name__}, of which only the keys are read")
    return list(items)


def _not_text(what: str, number: int, value: Any, advice: str) -> InputError:
    return InputError(
        f"number {number:,} of the {what} is {reprlib.repr(value)}, a {type(value).__name__}; "
        f"{advice}"
    )
