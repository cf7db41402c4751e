"""What the kinds of document share."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ...corpus.streams import TextFile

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
    return file.read()
