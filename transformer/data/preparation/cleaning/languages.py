"""Telling which texts are unlike the rest of their side, with no list of languages.

Each test is a naive Bayes classifier of character n-grams. One tells the sources' language from
the targets'. Each other tells a side from a *minority* within it, which is found by clustering.
A minority may be a language, junk or just a topic; `minorities` decides.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .features import Characters, Pairs, counts_of_other_folds

ORDER = 4
MIN_NGRAM_COUNT = 15  # a rarer one is replaced by its end


class Bar(NamedTuple):
    """The log-likelihood ratio, in nats, from which a text counts as foreign. It needs both."""

    total: float
    per_character: float


CLEAR = Bar(10, 0.5)
LIKELY = Bar(8, 0.15)  # as a close language gives
# A name or a term may rightly be the same in both languages, so these take more.
CROSSED = Bar(25, 0.5)
COPIED = Bar(25, 0.15)

SEARCHES = 3  # for a minority, in each side
SEED_SHARE = 0.03  # of a side's texts, with which a search starts
ITERATIONS = 3  # of each of its stages
MAX_MINORITY_SHARE = 0.2  # a larger group is a part of what the corpus is for
NO_MINORITY = -1


class _Inventory:
    """Gives each character the id of the longest frequent n-gram that ends with it."""

    def __init__(self, sides: Sequence[Characters]) -> None:
        bits = min(22, sum(len(side.codes) for side in sides).bit_length() + 1)
        self._shift = np.uint32(32 - bits)
        self._tables = []
        self._size = 1  # the id 0 is for rare characters
        for hashes in zip(*(side.ngrams(ORDER) for side in sides), strict=True):
            counts = np.bincount(np.concatenate(hashes) >> self._shift, minlength=1 << bits)
            slots = np.flatnonzero(counts >= MIN_NGRAM_COUNT)
            table = np.zeros(1 << bits, np.int32)
            table[slots] = self._size + np.arange(len(slots))
            self._tables.append(table)
            self._size += len(slots)

    def read(self, pairs: Pairs) -> Iterator["_Ngrams"]:
        """Yield the n-grams of each side."""
        for characters in pairs.characters:
            ids = np.zeros(len(characters.codes), np.int32)
            for table, hashes in zip(self._tables, characters.ngrams(ORDER), strict=True):
                np.maximum(ids, table[hashes >> self._shift], out=ids)  # a longer one's is higher
            yield _Ngrams(characters, ids, pairs.folds, self._size)


class _Ngrams:
    """The n-grams of some texts, to count and to score."""

    def __init__(self, text: Characters, ids: np.ndarray, folds: np.ndarray, size: int) -> None:
        self._text = text
        self._size = size
        self._cells = np.repeat(folds * size, text.lengths) + ids  # of a (FOLDS, size) table

    def counts(self, wanted: np.ndarray) -> np.ndarray:
        """Count those of the texts at which the mask is true: (FOLDS, n-grams)."""
        folds, ids = np.divmod(self._cells[np.repeat(wanted, self._text.lengths)], self._size)
        return counts_of_other_folds(folds, ids, self._size)

    def strength(self, weights: np.ndarray, bar: Bar) -> np.ndarray:
        """Add up the weights (FOLDS, n-grams) over each text. From 1 on, it counts as foreign."""
        evidence = self._text.sums(weights.ravel()[self._cells])
        return np.asarray(evidence / np.maximum(bar.total, bar.per_character * self._text.lengths))


@dataclass(frozen=True)
class Minority:
    """A group of texts on one side, and the weights of the n-grams that tell it from the rest."""

    side: int
    weights: np.ndarray


class Languages:
    """Learns from a sample of pairs what the languages of its sides are like.

    Attributes:
        minorities: The groups that stand apart.
    """

    def __init__(self, sample: Pairs) -> None:
        self._inventory = _Inventory(sample.characters)
        sources, targets = self._inventory.read(sample)
        is_same = _is_same(sample)
        native = ~is_same
        for _ in range(2):
            self._target_weights = _log_ratios(targets.counts(native), sources.counts(native))
            native = ~is_same & ~self._is_crossed(sources, targets, is_same)
        leanings = [side.strength(self._target_weights, LIKELY) for side in (sources, targets)]
        gaps = (leanings[1] - leanings[0])[~is_same]
        if not len(gaps) or np.median(gaps) < 2:  # the sides share a language
            self._target_weights *= 0
            native = np.ones_like(native)
        self.minorities = [
            Minority(side, weights)
            for side, ngrams in enumerate((sources, targets))
            for weights in _find_minorities(ngrams, native)
        ]

    def examine(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Tell for each pair whether a side has the other's language, and its minority's index."""
        sides = list(self._inventory.read(pairs))
        groups = np.full(len(pairs), NO_MINORITY)
        best = np.ones(len(pairs))
        for index, minority in enumerate(self.minorities):
            strength = sides[minority.side].strength(minority.weights, LIKELY)
            groups[strength > best] = index
            best = np.maximum(best, strength)
        return self._is_crossed(sides[0], sides[1], _is_same(pairs)), groups

    def _is_crossed(self, sources: _Ngrams, targets: _Ngrams, is_same: np.ndarray) -> np.ndarray:
        """Where the sides share a language, as in error correction, this is true of no pair."""
        weights = self._target_weights
        is_crossed = sources.strength(weights, CROSSED) > 1
        is_crossed |= targets.strength(weights, CROSSED) < -1
        is_crossed |= is_same & (np.abs(sources.strength(weights, COPIED)) > 1)
        return is_crossed


def _is_same(pairs: Pairs) -> np.ndarray:
    return np.fromiter(map(str.__eq__, pairs.sources, pairs.targets), bool)


def _find_minorities(ngrams: _Ngrams, native: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the weights of each minority among the texts at which `native` is true.

    This is hard EM. It starts from the least likely texts, narrows to those that are clearly
    alike, and then widens to all that are likely to belong.
    """
    unexplored = native
    for _ in range(SEARCHES):
        all_counts = ngrams.counts(native)
        frequencies = _frequencies(all_counts + 0.5)
        weights = -np.log(frequencies)
        weights -= (weights * frequencies).sum(1, keepdims=True)
        core = np.zeros_like(native)
        for stage in ["seed"] * ITERATIONS + ["narrow"] * ITERATIONS + ["widen"] * ITERATIONS:
            if stage == "widen":
                members = native & (ngrams.strength(weights, LIKELY) > 1)
            else:
                strength = np.where(unexplored, ngrams.strength(weights, CLEAR), -1)
                threshold = np.quantile(strength, 1 - SEED_SHARE) if stage == "seed" else 1
                members = core = unexplored & (strength > threshold)
            if not 0 < members.sum() <= MAX_MINORITY_SHARE * len(native):
                break
            counts = ngrams.counts(members)
            weights = _log_ratios(counts, all_counts - counts)
        else:
            yield weights
            native = native & ~members
        if not core.any():
            return
        unexplored = unexplored & native & ~core


def _log_ratios(foreign_counts: np.ndarray, native_counts: np.ndarray) -> np.ndarray:
    """Return the weight of each n-gram as evidence that a text is foreign."""
    # As in Witten-Bell smoothing, the more kinds a class has shown, the more it may still lack.
    kinds = np.count_nonzero(foreign_counts, axis=1, keepdims=True).astype(np.float32) + 1
    prior = kinds * _frequencies(foreign_counts + native_counts + 0.1)
    foreign = _frequencies(foreign_counts + prior)
    native = _frequencies(native_counts + prior + 0.5)
    return np.log(foreign / native)


def _frequencies(counts: np.ndarray) -> np.ndarray:
    return np.asarray(counts / counts.sum(1, keepdims=True))
