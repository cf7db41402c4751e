"""Cutting text into sentences, and joining their translations."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from sentencex import segment

from .lines import UNSPACED

MOST_SEVERAL = 0.2  # the share of lines with several sentences, in a corpus of single ones
_FULL_WIDTH_END = re.compile("[。！？，；：、][”’」』）]*$")
_TRAILER = re.compile(r"[^\w\s]*")  # such as a closing quote or tag


def sentences(line: str, language: str | None = None) -> list[str]:
    """Of a normalised line. Without a known language, English's abbreviations apply."""
    code = re.split("[-_]", language or "en")[0].lower()
    cuts, at = [0], 0
    for piece in list(segment(code, line))[:-1]:
        at = line.find(piece, at) + len(piece)
        if piece.endswith(" ") or _FULL_WIDTH_END.search(piece):
            cuts.append(at)
        elif (trailer := _TRAILER.match(line, at)) and line.startswith(" ", trailer.end()):
            cuts.append(trailer.end())
    parts = (line[start:stop].strip() for start, stop in pairwise([*sorted(cuts), len(line)]))
    return [part for part in parts if part] or [line]


def are_single(lines: Iterable[str], language: str | None) -> bool:
    """Whether a model that is trained on these sources expects one sentence at a time."""
    has_several = ["\n" in line or len(sentences(line, language)) > 1 for line in lines]
    return sum(has_several) <= MOST_SEVERAL * len(has_several)


def joined(parts: Sequence[str]) -> str:
    """With spaces, unless the script has none there."""
    text = ""
    for part in filter(None, parts):
        tight = _FULL_WIDTH_END.search(text[-4:]) or (_is_han(text[-1:]) and _is_han(part[0]))
        text += part if tight or not text else f" {part}"
    return text


def _is_han(character: str) -> bool:
    """Or kana. Thai and its neighbours have no spaces between words, but do between sentences."""
    return character >= "\u3000" and UNSPACED.match(character) is not None
