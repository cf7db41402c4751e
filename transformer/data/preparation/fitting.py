"""Which vocabulary suits a corpus, where the user names none. Each choice comes with its reason."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from ...text.lines import UNSPACED

FIXED_PIECES = 260  # the bytes, and the four special pieces
MOST_PIECES = 32_000
MOST_SYMBOLS = 500  # of a side that is written in a closed set, such as phonemes or tags
LONGEST_WORD = 40
_SYMBOL = re.compile(r"[^\s;,|+]+")


@dataclass(frozen=True)
class TextFacts:
    """Of one side, from a sample of its lines."""

    characters: int  # in the whole corpus
    alphabet: frozenset[str]
    single_words: bool  # most lines are one word
    closed: bool  # most lines are several symbols, and there are few symbols

    @classmethod
    def of(cls, sample: Iterable[str], pairs: int) -> Self:
        alphabet, symbols = set[str](), set[str]()
        lines = characters = single = several = 0
        for line in sample:
            lines, characters = lines + 1, characters + len(line)
            alphabet.update(line)
            single += is_single_word(line)
            if len(symbols) <= MOST_SYMBOLS:
                symbols.update(found := _SYMBOL.findall(line))
                several += len(found) > 1
        closed = len(symbols) <= MOST_SYMBOLS and several > lines / 2
        characters = characters * pairs // max(1, lines)
        return cls(characters, frozenset(alphabet), single > lines / 2 and not closed, closed)


def is_single_word(line: str) -> bool:
    return " " not in line and len(line) <= LONGEST_WORD and not UNSPACED.search(line)


def piece_count(sides: Sequence[TextFacts]) -> tuple[int, str]:
    """A piece that is seldom seen is badly learned, so the pieces grow with the text."""
    characters = sum(side.characters for side in sides)
    alphabet = frozenset[str]().union(*(side.alphabet for side in sides))
    merges = max(100, min(characters / 600, 3 * characters**0.5))
    size = int(round(min(FIXED_PIECES + len(alphabet) + merges, MOST_PIECES), -2))
    # However large the alphabet, it must fit.
    size = max(size, FIXED_PIECES + len(alphabet) + 100)
    return size, f"the text has {characters:,} characters, {len(alphabet):,} of them distinct"
