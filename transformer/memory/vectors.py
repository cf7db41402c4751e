"""Nearest-neighbour search among the vectors of a memory's entries."""

from typing import Any

import numpy as np

from .. import extras
from .entries import Hit

MOST_EXACT = 200_000  # entries; FAISS serves more
PROBED_SHARE = 1 / 32  # of its clusters
FEWEST_PROBED = 8
_SCORES_AT_ONCE = 1 << 24


class VectorIndex:
    """Unit vectors in the order of the entries. Search is exact until there are too many."""

    def __init__(self, dim: int) -> None:
        self._vectors = np.zeros((0, dim), np.float32)  # empty once FAISS has them
        self._faiss: Any = None

    def __len__(self) -> int:
        return int(self._faiss.ntotal) if self._faiss else len(self._vectors)

    def add(self, vectors: np.ndarray) -> None:
        """Append the vectors (entries, dim) of new entries."""
        if self._faiss:
            self._faiss.add(vectors)
            return
        self._vectors = np.concatenate([self._vectors, vectors])
        if len(self._vectors) > MOST_EXACT:
            self._faiss = _clustered_index(self._vectors)
            self._vectors = self._vectors[:0].copy()  # a view would keep them all alive

    def find(self, queries: np.ndarray, count: int) -> list[list[Hit]]:
        """Find up to `count` entries for each row of `queries`, the newer first among equals."""
        count = min(count, len(self))
        search = self._faiss.search if self._faiss else self._search_exactly
        blocks = 1 + len(queries) * len(self._vectors) // _SCORES_AT_ONCE
        results = []
        for block in np.array_split(queries, blocks):
            scores, entries = search(block, count)  # each (queries, count), in no order
            for row_scores, row_entries in zip(scores.tolist(), entries.tolist(), strict=True):
                ranked = sorted(zip(row_scores, row_entries, strict=True), reverse=True)
                # FAISS fills up with -1 where the clusters that it probed have too few.
                results.append([Hit(entry, score) for score, entry in ranked if entry >= 0])
        return results

    def _search_exactly(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        scores = queries @ self._vectors.T  # (queries, entries)
        entries = np.argpartition(scores, -count)[:, -count:]
        return np.take_along_axis(scores, entries, 1), entries


def _clustered_index(vectors: np.ndarray) -> Any:
    """Build an inverted-file index of FAISS, which searches only the nearest clusters."""
    faiss = extras.require("faiss", "faiss")
    clusters = int(len(vectors) ** 0.5)
    index = faiss.index_factory(vectors.shape[1], f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT)
    index.train(vectors)  # from a fixed seed
    index.add(vectors)
    index.nprobe = max(FEWEST_PROBED, round(clusters * PROBED_SHARE))
    return index
