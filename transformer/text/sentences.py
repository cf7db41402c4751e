"""Cutting text into sentences, and joining their translations."""

import re
from collections.abc import Sequence
from itertools import pairwise

from sentencex import segment

from .languages import Language
from .lines import UNSPACED

_FULL_WIDTH_END = re.compile("[。！？，；：、][”’」』）]*$")
# Such as a quote, or the mask of a closing tag.
_CLOSING_MARKS = re.compile(r"[^\w\s]*(?= (?P<next>.))")


def sentences(line: str, language: str | None = None) -> list[str]:
    """Cut a normalised line into its sentences. There is always at least one.

    Args:
        line: The text.
        language: Its code, which chooses the abbreviations. Without one, English's apply.
    """
    cuts = [0]
    position = 0
    for sentence in list(segment(Language.parse(language or "en").base, line))[:-1]:
        position = line.find(sentence, position) + len(sentence)
        if sentence.endswith(" ") or _FULL_WIDTH_END.search(sentence):
            cuts.append(position)
            continue
        # The library also cuts where no space follows, as inside "www.Example.Org".
        closing_marks = _CLOSING_MARKS.match(line, position)
        if closing_marks and not closing_marks["next"].islower():
            cuts.append(closing_marks.end())
    parts = [line[start:stop].strip() for start, stop in pairwise([*sorted(cuts), len(line)])]
    return [part for part in parts if part] or [line]


def join_sentences(parts: Sequence[str]) -> str:
    """Join translated sentences with spaces, unless their script has none there."""
    text = ""
    for part in filter(None, parts):
        is_between_han = _is_han_or_kana(text[-1:]) and _is_han_or_kana(part[0])
        if text and not is_between_han and not _FULL_WIDTH_END.search(text[-4:]):
            text += " "
        text += part
    return text


def _is_han_or_kana(character: str) -> bool:
    # Thai and its neighbours have no spaces between words either, but do between sentences.
    return character >= "\u3000" and UNSPACED.match(character) is not None
