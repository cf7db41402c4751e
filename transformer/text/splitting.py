"""Cutting an over-long input into parts that a model can translate."""

import re
from collections.abc import Callable

Row = tuple[str, ...]  # one text per source

_SENTENCE_GAP = re.compile(r"(?<=[.!?…।؟]) |(?<=[.!?][\"'”“»)]) |(?<=[。！？])(?=.)")
_WEAKER_GAPS = [re.compile(r"(?<=[,;:]) |(?<=[，；、])"), re.compile(" ")]


def split_row(row: Row, fits: Callable[[Row], bool]) -> list[Row]:
    """Cut at sentence ends if the sources agree on their number, then halve until all parts fit."""
    sentences = [_SENTENCE_GAP.split(text) for text in row]
    agreed = len(set(map(len, sentences))) == 1
    todo: list[Row] = list(zip(*sentences, strict=True))[::-1] if agreed else [row]
    parts = []
    while todo:
        part = todo.pop()
        if max(map(len, part)) <= 1 or fits(part):
            parts.append(part)
        else:
            first, second = zip(*map(_halve, part), strict=True)
            todo += [second, first]
    return parts


def _halve(text: str) -> tuple[str, str]:
    middle = cut = len(text) // 2
    for gap in [_SENTENCE_GAP, *_WEAKER_GAPS]:
        places = [match.start() for match in gap.finditer(text)]
        central = [place for place in places if place > 0 and abs(place - middle) < middle * 0.7]
        if central:
            cut = min(central, key=lambda place: abs(place - middle))
            break
    return text[:cut].strip(), text[cut:].strip()
