"""Measuring a corpus, to choose a vocabulary that suits it where the user names none."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from ...text.lines import UNSPACED

FIXED_PIECES = 260  # the bytes, and the four special pieces
MIN_MERGES = 100
MAX_PIECES = 32_000
MAX_SYMBOLS = 500  # of a side that is written in a closed set, such as phonemes or tags
MAX_WORD_CHARACTERS = 40
_SYMBOL = re.compile(r"[^\s;,|+]+")


@dataclass(frozen=True)
class TextFacts:
    """What a sample shows of one side of a corpus.

    Attributes:
        characters: An estimate of the characters in the whole corpus.
        alphabet: The distinct characters of the sample.
        single_words: Whether most lines are one word, as in inflection or transliteration.
        closed: Whether most lines are several symbols from a small set.
    """

    characters: int
    alphabet: frozenset[str]
    single_words: bool
    closed: bool

    @classmethod
    def of(cls, sample: Iterable[str], examples: int) -> Self:
        """Measure a sample of the lines of a corpus that has so many examples."""
        alphabet: set[str] = set()
        symbols: set[str] = set()
        lines = 0
        characters = 0
        single_word_lines = 0
        several_symbol_lines = 0
        for line in sample:
            lines += 1
            characters += len(line)
            alphabet.update(line)
            single_word_lines += is_single_word(line)
            if len(symbols) <= MAX_SYMBOLS:
                line_symbols = _SYMBOL.findall(line)
                symbols.update(line_symbols)
                several_symbol_lines += len(line_symbols) > 1
        closed = len(symbols) <= MAX_SYMBOLS and several_symbol_lines > lines / 2
        return cls(
            characters=characters * examples // max(1, lines),
            alphabet=frozenset(alphabet),
            single_words=single_word_lines > lines / 2 and not closed,
            closed=closed,
        )


def is_single_word(line: str) -> bool:
    """Tell whether a line is one word. In a script without spaces, it is taken for a sentence."""
    if " " in line or "\n" in line or len(line) > MAX_WORD_CHARACTERS:
        return False
    return line != "" and not UNSPACED.search(line)


def piece_count(sides: Sequence[TextFacts]) -> tuple[int, str]:
    """Choose the size of the vocabulary that these sides share, and give the reason.

    A rare piece is learned badly, so the number of merges grows with the amount of text.
    """
    characters = sum(side.characters for side in sides)
    alphabet = frozenset[str]().union(*(side.alphabet for side in sides))
    single_pieces = FIXED_PIECES + len(alphabet)
    merges = max(MIN_MERGES, min(characters / 600, 3 * math.sqrt(characters)))
    size = int(round(min(single_pieces + merges, MAX_PIECES), -2))
    size = max(size, single_pieces + MIN_MERGES)  # however large the alphabet, it must fit
    return size, f"the text has {characters:,} characters, {len(alphabet):,} of them distinct"
