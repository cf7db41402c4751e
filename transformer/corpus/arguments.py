"""Lines as callers of the Python interface give them."""

import reprlib
from collections.abc import Iterable, Mapping, Set
from typing import Any

from ..errors import InputError
from ..log import log
from ..text.splitting import Row


def as_rows(lines: Any, sources: int) -> list[Row]:
    """Each line as a tuple of its sources."""
    rows = []
    for number, line in enumerate(_as_list(lines, "lines"), 1):
        if isinstance(line, Mapping | Set) or not isinstance(line, Iterable):
            raise _no_text("lines", number, line)
        row = (line,) if isinstance(line, str | bytes) else tuple(line)
        if not all(isinstance(text, str) for text in row):
            raise _no_text("lines", number, line)
        if len(row) != sources:
            raise InputError(f"this model takes {sources} source(s), not {len(row)}")
        rows.append(row)
    return rows


def as_texts(texts: Any, what: str, lines: int) -> list[str]:
    """The targets or prefixes of so many lines."""
    found = _as_list(texts, what)
    if len(found) != lines:
        raise InputError(f"there are {lines:,} lines but {len(found):,} {what}")
    for number, text in enumerate(found, 1):
        if not isinstance(text, str):
            raise _no_text(what, number, text)
    return found


def _as_list(items: Any, what: str) -> list[Any]:
    if isinstance(items, str):
        raise InputError(f"give a list of {what}, not one string")
    if hasattr(items, "columns") or not isinstance(items, Iterable):  # a table yields its headers
        raise InputError(f"give a list of {what}, not a {type(items).__name__}")
    if isinstance(items, Mapping):
        log.warning(f"the {what} are a {type(items).__name__}, of which only the keys are read")
    return list(items)


def _no_text(what: str, number: int, value: Any) -> InputError:
    return InputError(
        f"number {number:,} of the {what} is {reprlib.repr(value)}, a {type(value).__name__}; "
        "give its text as a string" + (", or a tuple with one for each source" * (what == "lines"))
    )
