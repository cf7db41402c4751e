"""Texts as arrays of hashed character n-grams and word stems, made without a loop over them.

Whatever is learned from a sample is counted by *fold*, and a pair is judged by the counts of the
other folds. So a bad pair cannot vouch for itself, and the sample is judged like the rest.
"""

import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from ....text.lines import UNSPACED
from ...sequences import offsets_of

FOLDS = 8
MAX_CHARACTERS = 600  # of a text, from which its n-grams and stems are taken
STEM_LETTERS = 4
SPACE, LETTER, DIGIT, SIGN, IDEOGRAPH, UNSPACED_LETTER = range(6)
_FIRST_IDEOGRAPH = 0x3400
_MULTIPLIER = np.uint32(0x9E3779B1)


@dataclass(frozen=True)
class Pairs:
    """Sources and targets, none of them empty, and the fold of each pair."""

    sources: list[str]
    targets: list[str]
    folds: np.ndarray

    @classmethod
    def of(cls, sources: list[str], targets: list[str]) -> Self:
        """Give each pair a fold. Those with one source get the same."""
        checksums = np.fromiter((zlib.crc32(text.encode()) for text in sources), np.int64)
        return cls(sources, targets, checksums % FOLDS)

    def __len__(self) -> int:
        return len(self.folds)

    @property
    def sides(self) -> tuple[list[str], list[str]]:
        """The sources, and the targets."""
        return self.sources, self.targets

    @cached_property
    def lengths(self) -> np.ndarray:
        """(2, pairs): the characters of each side."""
        return np.array([list(map(len, texts)) for texts in self.sides], np.int64)

    @cached_property
    def characters(self) -> list["Characters"]:
        """Both sides. Of a very long pair, they hold the same share of each."""
        shares = np.minimum(1, MAX_CHARACTERS / self.lengths.max(0))
        all_limits = np.ceil(self.lengths * shares).astype(int).tolist()
        return [
            Characters([text[:limit] for text, limit in zip(texts, limits, strict=True)])
            for texts, limits in zip(self.sides, all_limits, strict=True)
        ]

    @cached_property
    def stems(self) -> list["Stems"]:
        """Those of both sides."""
        return [side.stems() for side in self.characters]

    def where(self, wanted: np.ndarray) -> "Pairs":
        """Return the pairs at which the mask is true."""
        sources, targets = (list(compress(texts, wanted.tolist())) for texts in self.sides)
        return Pairs(sources, targets, self.folds[wanted])

    def thinned(self, most: float, random: np.random.Generator) -> "Pairs":
        """Return a sample of about so many pairs, in their order."""
        return (
            self if len(self) <= most else self.where(random.random(len(self)) < most / len(self))
        )


def counts_of_other_folds(
    folds: np.ndarray, ids: np.ndarray, size: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count ids below `size`, and return for each fold the count in all others: (FOLDS, size)."""
    counts = np.bincount(folds * size + ids, weights, FOLDS * size).reshape(FOLDS, size)
    return np.asarray(counts.sum(0) - counts, np.float32)


@dataclass(frozen=True)
class Stems:
    """The distinct stems of each of some texts, text by text.

    Attributes:
        hashes: (stems,)
        rows: (stems,): the index of its text.
        places: (stems,): where in that text it first occurs, from 0 to 1.
        counts: (texts,): the stems of each.
    """

    hashes: np.ndarray
    rows: np.ndarray
    places: np.ndarray
    counts: np.ndarray


class Characters:
    """Some texts in lower case, as one array in which a space ends each.

    Attributes:
        codes: (characters,): the code points.
        lengths: (texts,): the characters of each, with its last space.
        starts: (texts,): the index of its first.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        lowered = [f"{text} ".lower() for text in texts]
        self.codes = np.frombuffer("".join(lowered).encode("utf-32-le"), "<u4")
        self.lengths = np.fromiter(map(len, lowered), np.int64, len(lowered))
        self.starts = offsets_of(self.lengths)[:-1]

    @cached_property
    def kinds(self) -> np.ndarray:
        """(characters,): `LETTER`, `DIGIT` and so on."""
        occurs = np.bincount(self.codes)
        kinds = np.zeros(len(occurs), np.uint8)
        for code in np.flatnonzero(occurs).tolist():
            kinds[code] = _kind_of(chr(code))
        return kinds[self.codes]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Add up, for each text, a value of each of its characters."""
        return np.add.reduceat(values, self.starts, dtype=np.float32)

    def ngrams(self, order: int) -> list[np.ndarray]:
        """Hash the 1-gram, and so on up to `order`, that ends at each character."""
        codes = np.where(self.kinds == DIGIT, np.uint32(ord("0")), self.codes)
        hashes = [codes * _MULTIPLIER]
        for _ in range(1, order):
            before = np.roll(hashes[-1], 1)
            before[self.starts] = hashes[0][-1]  # a space, whatever the text before is
            hashes.append((before * np.uint32(31) + (before >> 15) + codes + 1) * _MULTIPLIER)
        return hashes

    def stems(self) -> Stems:
        """Find the starts of words and numbers, and the signs.

        In a script without spaces, a stem is an ideograph, or any two other letters in a row.
        """
        kinds = self.kinds
        continues = kinds == np.roll(kinds, 1)
        goes_on = continues & ((kinds == LETTER) | (kinds == DIGIT))
        starts = np.flatnonzero((kinds != SPACE) & ~goes_on)
        most_letters = np.array([0, STEM_LETTERS, STEM_LETTERS, 1, 1, 2])[kinds[starts]]
        hashes = np.zeros(len(starts), np.uint32)
        is_inside = np.ones(len(starts), bool)
        for letter in range(STEM_LETTERS):
            positions = np.minimum(starts + letter, len(kinds) - 1)
            if letter:
                is_inside &= continues[positions] & (letter < most_letters)
            hashes = (hashes + (hashes >> 15) + self.codes[positions] * is_inside) * _MULTIPLIER
        rows = np.searchsorted(self.starts, starts, "right") - 1
        _, first = np.unique(rows << 32 | hashes, return_index=True)
        rows = rows[first]
        places = (starts[first] - self.starts[rows]) / self.lengths[rows]
        return Stems(hashes[first], rows, places, np.bincount(rows, minlength=len(self.lengths)))


def _kind_of(character: str) -> int:
    category = unicodedata.category(character)[0]
    if character.isspace():
        return SPACE
    if category == "N":
        return DIGIT
    if category not in "LM":
        return SIGN
    if not UNSPACED.match(character):
        return LETTER
    return IDEOGRAPH if ord(character) >= _FIRST_IDEOGRAPH else UNSPACED_LETTER
