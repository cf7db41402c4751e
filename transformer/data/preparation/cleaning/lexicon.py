"""How well the words of a pair explain each other, by a lexicon that is learned from the corpus.

The lexicon is IBM model 1 over stems, with both directions trained to agree.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...sequences import offsets_of
from .features import Pairs, Stems, counts_of_other_folds

EM_ITERATIONS = 3
MIN_LIFT = 2.0  # how much more often than by chance two stems must meet, to be tried as a link
NULL_WEIGHT = 0.02  # with which a stem is left without a link
UNEXPLAINED_COUNT = 1.5  # is added to each stem's count, so that a rare one promises little
MAX_EXPLAINED_SHARE = 0.9  # no stem is sure to be translated as the lexicon expects
SAME_STEM_COUNT = 0.5  # links names, numbers and cognates that were never seen
CELLS_PER_STEP = 1 << 20
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class _StemCounts:
    """In how many texts of a side each stem occurs, and how often it is linked."""

    def __init__(self, stems: Stems, folds: np.ndarray) -> None:
        self._hashes, self.sample_ids = np.unique(stems.hashes, return_inverse=True)
        self.size = len(self._hashes) + 1  # the last id is for unknown stems
        self.texts = counts_of_other_folds(folds[stems.rows], self.sample_ids, self.size)
        self.linked = np.zeros_like(self.texts)
        self.all_stems = self.texts.sum(1) + 1  # (FOLDS,)

    def ids(self, hashes: np.ndarray) -> np.ndarray:
        ids = np.minimum(np.searchsorted(self._hashes, hashes), self.size - 2)
        return np.where(self._hashes[ids] == hashes, ids, self.size - 1)


class _LinkTable:
    """Finds the ids of keys in constant time. Of two that want one slot, the later is kept."""

    def __init__(self, keys: np.ndarray) -> None:
        bits = len(keys).bit_length() + 3
        self._shift = np.uint64(64 - bits)
        self._keys = np.append(keys, np.uint64(0))
        self._ids = np.full(1 << bits, len(keys), np.int32)
        self._ids[keys * _MULTIPLIER >> self._shift] = np.arange(len(keys))

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the keys that are known, and their ids."""
        ids = self._ids[(keys * _MULTIPLIER >> self._shift).view(np.int64)]
        known = np.flatnonzero(self._keys[ids] == keys)
        known = known[ids[known] < len(self._keys) - 1]
        return known, ids[known]


@dataclass(frozen=True)
class _Cells:
    """Each stem of some sources beside each stem of its target, as indices into their `Stems`."""

    sources: np.ndarray
    targets: np.ndarray
    keys: np.ndarray  # both hashes


def _cells(sources: Stems, targets: Stems) -> Iterator[_Cells]:
    """Yield all cells of some pairs, a bounded number at a time."""
    widths = targets.counts[sources.rows]  # the cells of each source stem
    first_targets = offsets_of(targets.counts)[sources.rows]
    bounds = np.searchsorted(np.cumsum(widths), np.arange(0, widths.sum(), CELLS_PER_STEP)[1:])
    high_halves = sources.hashes.astype(np.uint64) << np.uint64(32)
    for stems in np.split(np.arange(len(widths)), bounds):
        offsets = offsets_of(widths[stems])
        target_indices = np.repeat(first_targets[stems] - offsets[:-1], widths[stems])
        target_indices += np.arange(offsets[-1])
        keys = np.repeat(high_halves[stems], widths[stems]) | targets.hashes[target_indices]
        yield _Cells(np.repeat(stems, widths[stems]), target_indices, keys)


class Lexicon:
    """The expected number of links between each two stems, in a sample of pairs.

    Args:
        sample: The pairs, which are mostly translations.
    """

    def __init__(self, sample: Pairs) -> None:
        sources, targets = sample.stems
        folds = sample.folds
        self._sides = (_StemCounts(sources, folds), _StemCounts(targets, folds))
        keys, counts = self._candidates(sources, targets)
        table = _LinkTable(keys)
        found = []
        for cells in _cells(sources, targets):
            known, ids = table.find(cells.keys)
            found.append(np.array([ids, cells.sources[known], cells.targets[known]], np.int32))
        links, *ends = np.concatenate(found, axis=1)  # of the cells whose stems may be linked
        end_ids = [side.sample_ids[end] for side, end in zip(self._sides, ends, strict=True)]
        frequencies = [
            np.bincount(side.sample_ids)[ids] + UNEXPLAINED_COUNT
            for side, ids in zip(self._sides, end_ids, strict=True)
        ]
        weights = counts[links] ** 2 / (frequencies[0] * frequencies[1])
        for _ in range(EM_ITERATIONS):
            shares = [weights / (np.bincount(end, weights)[end] + NULL_WEIGHT) for end in ends]
            posteriors = shares[0] * shares[1]
            link_counts = np.bincount(links, posteriors)[links]
            weights = link_counts / np.sqrt(frequencies[0] * frequencies[1])

        link_folds = folds[sources.rows[ends[0]]]
        self._table = table
        self._link_counts = counts_of_other_folds(link_folds, links, len(keys), posteriors)
        for side, ids in zip(self._sides, end_ids, strict=True):
            side.linked = counts_of_other_folds(link_folds, ids, side.size, posteriors)

    def evidence(self, pairs: Pairs) -> list[np.ndarray]:
        """For each stem of either side, return the log odds that the other side translates it."""
        sources, targets = pairs.stems
        folds = pairs.folds
        explained = []  # the share of a stem's occurrences that have a link
        totals = []  # its occurrences
        chances = []  # that a text of this length has it
        for side, stems in zip(self._sides, pairs.stems, strict=True):
            stem_folds = folds[stems.rows]
            ids = side.ids(stems.hashes)
            count = side.texts[stem_folds, ids]
            totals.append((count + UNEXPLAINED_COUNT) / MAX_EXPLAINED_SHARE)
            explained.append(side.linked[stem_folds, ids] / totals[-1])
            expected = (count + 1) / side.all_stems[stem_folds] * stems.counts[stems.rows]
            chances.append(-np.expm1(-expected))

        ratios = [1 - np.minimum(share, MAX_EXPLAINED_SHARE, dtype=float) for share in explained]
        for cells in _cells(sources, targets):
            known, links = self._table.find(cells.keys)
            same = np.flatnonzero(sources.hashes[cells.sources] == targets.hashes[cells.targets])
            linked = np.concatenate([known, same])
            ends = (cells.sources[linked], cells.targets[linked])
            counts = np.full(len(linked), SAME_STEM_COUNT)
            link_folds = folds[sources.rows[cells.sources[known]]]
            counts[: len(known)] = self._link_counts[link_folds, links]
            for this, other in ((0, 1), (1, 0)):
                support = counts / totals[this][ends[this]] / chances[other][ends[other]]
                ratios[this] += np.bincount(ends[this], support, len(ratios[this]))
        return [np.log(ratio) for ratio in ratios]

    def _candidates(self, sources: Stems, targets: Stems) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys of the stems that often meet, and how often, the commonest last."""
        all_keys = np.concatenate([cells.keys for cells in _cells(sources, targets)])
        all_keys.sort()
        keys, repeats = np.unique(all_keys[1:][all_keys[1:] == all_keys[:-1]], return_counts=True)
        counts = repeats + 1.0
        halves = ((keys >> np.uint64(32)).astype(np.uint32), keys.astype(np.uint32))
        by_chance = np.full(len(keys), 1 / len(sources.counts))
        for side, hashes in zip(self._sides, halves, strict=True):
            by_chance *= np.bincount(side.sample_ids)[side.ids(hashes)]
        chosen = np.flatnonzero(counts >= MIN_LIFT * by_chance)
        chosen = chosen[np.argsort(counts[chosen], kind="stable")]
        return keys[chosen], counts[chosen]
