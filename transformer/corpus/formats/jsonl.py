"""Reads JSON objects, flat or with the texts one level down: one on each line, or in an array."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ...text.lines import is_blank
from ..lines import read_lines
from ..streams import TextFile
from .fields import NumberedObject, rows_of
from .rows import Request, Rows

_ADVICE = "give one whole object on each line, or one array of objects"
_SPACE = re.compile(r"\s*")
# Numbers stay as they are written, and NaN, which pandas writes for a missing text, is a null.
_NUMBERS_AS_TEXT = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
_NUMBERS_AS_NUMBERS = json.JSONDecoder(parse_constant=lambda _: None)


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield the requested fields of each object."""
    return rows_of(file, records(file), request)


def records(file: TextFile, numbers_as_text: bool = True) -> Iterator[NumberedObject]:
    """Yield each object of JSON Lines or of a JSON array, with the line on which it starts.

    Args:
        file: JSON Lines are read as they arrive, and an array whole.
        numbers_as_text: Whether a number is given as it is written, so that 1.10 is not 1.1.
    """
    decoder = _NUMBERS_AS_TEXT if numbers_as_text else _NUMBERS_AS_NUMBERS
    values = _array_items if file.head.lstrip().startswith("[") else _line_values
    for line, value in values(file, decoder):
        if not isinstance(value, dict):
            raise file.error(line, f"not an object; {_ADVICE}")
        yield line, value


def _line_values(file: TextFile, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(chain.from_iterable(read_lines(file)), 1):
        if is_blank(text):
            continue
        # Files that were joined with `cat` may have a byte-order mark on any line.
        text = text.removeprefix("\ufeff").rstrip()
        value, end = _parse(file, decoder, text, _skip_space(text, 0), line)
        if end < len(text):
            raise file.error(line, f"not valid JSON, as more follows a value; {_ADVICE}")
        yield line, value


def _array_items(file: TextFile, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Parse the items one by one, as only then are their lines known."""
    text = file.read()
    line = 1
    counted = 0  # the characters in which the lines have been counted
    position = _skip_space(text, text.index("[") + 1)
    while not text.startswith("]", position):
        line += text.count("\n", counted, position)
        counted = position
        item, end = _parse(file, decoder, text, position, line)
        yield line, item
        position = _skip_space(text, end)
        if text.startswith(",", position):
            position = _skip_space(text, position + 1)
        elif not text.startswith("]", position):
            line += text.count("\n", counted, position)
            raise file.error(line, f"not valid JSON, as a ',' or ']' is missing; {_ADVICE}")
    rest = _skip_space(text, position + 1)
    if rest < len(text):
        line += text.count("\n", counted, rest)
        raise file.error(line, f"not valid JSON, as more follows the array; {_ADVICE}")


def _parse(
    file: TextFile, decoder: json.JSONDecoder, text: str, start: int, line: int
) -> tuple[Any, int]:
    """Return the value at `text[start]`, which is on `line` of the file, and where it ends."""
    try:
        return decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        line += text.count("\n", start, error.pos)
        problem = f"not valid JSON at character {error.colno:,} ({error.msg}); {_ADVICE}"
    except RecursionError:
        problem = "nested too deeply; mend or remove that row"
    except ValueError:
        problem = "a number with too many digits; mend or remove that row"
    raise file.error(line, problem)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
