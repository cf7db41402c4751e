"""Finding the entries whose vectors lie closest to a line's."""

from typing import Any

import numpy as np

from .. import extras
from .entries import Found

MOST_EXACT = 200_000  # entries; FAISS serves more
PROBED_SHARE = 1 / 32  # of its clusters
_MOST_SCORES = 1 << 24  # at a time


class VectorIndex:
    """Of unit vectors, in the order of the entries."""

    def __init__(self, dim: int) -> None:
        self._vectors = np.zeros((0, dim), np.float32)
        self._faiss: Any = None

    def __len__(self) -> int:
        return int(self._faiss.ntotal) if self._faiss else len(self._vectors)

    def add(self, vectors: np.ndarray) -> None:
        if self._faiss:
            self._faiss.add(vectors)
            return
        self._vectors = every = np.concatenate([self._vectors, vectors])
        if len(every) > MOST_EXACT:
            faiss, clusters = extras.require("faiss", "faiss"), int(len(every) ** 0.5)
            index = faiss.index_factory(
                every.shape[1], f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT
            )
            index.train(every)  # from a fixed seed
            index.add(every)
            index.nprobe = max(8, round(clusters * PROBED_SHARE))
            self._vectors, self._faiss = every[:0].copy(), index

    def find(self, queries: np.ndarray, count: int) -> list[list[Found]]:
        """The best entries of each query, the newer first among equals."""
        count, found = min(count, len(self)), []
        search = self._faiss.search if self._faiss else self._exactly
        for block in np.array_split(queries, 1 + len(queries) * len(self._vectors) // _MOST_SCORES):
            scores, entries = search(block, count)
            for row in zip(scores.tolist(), entries.tolist(), strict=True):
                ranked = sorted(zip(*row, strict=True), reverse=True)
                found.append([Found(entry, score) for score, entry in ranked if entry >= 0])
        return found

    def _exactly(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        scores = queries @ self._vectors.T
        entries = np.argpartition(scores, -count)[:, -count:]
        return np.take_along_axis(scores, entries, 1), entries
