"""Comparing a line with a target-language text piece by piece, by a retriever's embeddings.

A retriever learns to embed a piece near its translations. A piece's *support* is its highest cosine
with any piece of the other text. It shows what in a match fits the line and what does not, as an
edit distance does where the match has a source.
"""

from statistics import fmean

import numpy as np

TINY = 1e-6  # the least mean support, as a harmonic mean needs positive terms


class PieceSupport:
    """Measures support, given the embeddings (vocabulary, dim) that both languages share."""

    def __init__(self, embeddings: np.ndarray) -> None:
        self._vectors = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)

    def of_pieces(self, line: list[int], target: list[int]) -> tuple[list[float], list[float]]:
        """Return the support of each piece of the line, and of each piece of the target."""
        cosines = self._vectors[line] @ self._vectors[target].T
        return cosines.max(1).tolist(), cosines.max(0).tolist()

    def overlap(self, line: list[int], target: list[int]) -> float:
        """Return how well the texts cover each other: the harmonic mean of their mean supports."""
        recall, precision = (max(fmean(side), TINY) for side in self.of_pieces(line, target))
        return 2 * recall * precision / (recall + precision)
