"""JSON Lines: an object on each line, flat or with the texts one level down."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ...text.lines import is_blank
from ..lines import read_lines
from ..streams import TextFile
from .fields import FieldPath, find, paths_in, text_at, wanted_names
from .rows import Record, Request, Rows, in_blocks

_SURROGATE = re.compile("[\ud800-\udfff]")
_ADVICE = "JSON Lines has one whole object on each line, as `jq -c '.[]'` makes of an array"
# Numbers stay as they are written, and NaN, which pandas writes for a missing text, is a null.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    if file.head.lstrip().startswith("["):
        raise file.error(1, f"a JSON array; {_ADVICE}")
    yield from in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    known: list[FieldPath] | None = None
    chosen: list[FieldPath] = []
    for number, line in enumerate(chain.from_iterable(read_lines(file)), 1):
        if is_blank(line):
            continue
        record = _parse(file, number, line.removeprefix("\ufeff"))
        if (paths := paths_in(record)) != known:
            known = paths
            names = wanted_names(file, request, paths)
            chosen = [find(file, number, name, paths) for name in names]
        texts = [text_at(file, number, record, path) for path in chosen]
        if ("\\ud" in line or "\\uD" in line) and any(map(_SURROGATE.search, texts)):
            raise file.error(number, "half of a surrogate pair, which is not text; mend that row")
        yield number, texts


def _parse(file: TextFile, number: int, line: str) -> dict[str, Any]:
    try:
        record = _DECODER.decode(line)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at character {error.pos + 1:,} ({error.msg})"
        raise file.error(number, f"{problem}; {_ADVICE}") from None
    except RecursionError:
        raise file.error(number, "nested too deeply; mend or remove that row") from None
    if not isinstance(record, dict):
        raise file.error(number, f"not an object; {_ADVICE}")
    return record
