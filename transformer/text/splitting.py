"""Cutting an input that is too long for a model into pieces that it can translate."""

import re
from collections.abc import Callable

Row = tuple[str, ...]  # one text for each source

_SENTENCE_GAP = re.compile(r"(?<=[.!?…।؟]) |(?<=[.!?][\"'”“»)]) |(?<=[。！？])(?=.)")
_CLAUSE_GAP = re.compile(r"(?<=[,;:]) |(?<=[，；、])")
_WORD_GAP = re.compile(" ")
_MAX_OFF_CENTRE = 0.7  # how far a cut may lie from a text's middle, as a share of its half


def split_row(row: Row, fits: Callable[[Row], bool]) -> list[Row]:
    """Cut a row at its sentence ends, and then halve each piece until it `fits`.

    Sentence ends count only if all sources have equally many.
    """
    sentences_by_source = [_SENTENCE_GAP.split(text) for text in row]
    stack: list[Row] = [row]
    if len({len(sentences) for sentences in sentences_by_source}) == 1:
        stack = list(zip(*sentences_by_source, strict=True))[::-1]
    pieces = []
    while stack:
        piece = stack.pop()
        if max(map(len, piece)) <= 1 or fits(piece):
            pieces.append(piece)
        else:
            first_halves, second_halves = zip(*map(_halve, piece), strict=True)
            stack += [second_halves, first_halves]
    return pieces


def _halve(text: str) -> tuple[str, str]:
    """Cut a text at the strongest kind of gap that lies near its middle."""
    middle = len(text) // 2
    cut = middle
    for gap in (_SENTENCE_GAP, _CLAUSE_GAP, _WORD_GAP):
        gaps = [match.start() for match in gap.finditer(text)]
        central = [index for index in gaps if abs(index - middle) < middle * _MAX_OFF_CENTRE]
        if central:
            cut = min(central, key=lambda index: abs(index - middle))
            break
    return text[:cut].strip(), text[cut:].strip()
