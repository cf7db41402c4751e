"""What the kinds of document share."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...corpus.streams import TextFile, UndecodableError

MOST_CHARACTERS = 1 << 28  # of a file, which is held in memory
Translate = Callable[
    [Sequence[str], Sequence[int]], list[str]
]  # texts, and their lines in the file


class Edit(NamedTuple):
    start: int
    stop: int
    text: str


class Filled(NamedTuple):
    text: str
    translated: int
    language: str  # that the file names for its targets, if any


def edited(text: str, edits: Iterable[Edit]) -> str:
    parts, done = [], 0
    for start, stop, new in sorted(edits):
        parts += [text[done:start], new]
        done = stop
    return "".join(parts) + text[done:]


def whole_text(file: TextFile) -> str:
    pieces, size = list[str](), 0
    try:
        for piece in file.pieces():
            pieces.append(piece)
            if (size := size + len(piece)) > MOST_CHARACTERS:
                raise file.error(1, f"the file has over {MOST_CHARACTERS:,} characters; split it")
    except UndecodableError as error:
        raise file.error("".join(pieces).count("\n") + 1, error.problem) from None
    return "".join(pieces).removeprefix("\ufeff")
