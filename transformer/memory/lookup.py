"""Looking lines up in a model's memory: by fuzzy matching, or with the model's own retriever."""

import threading
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..errors import InputError
from ..vocabulary.base import Vocabularies
from .entries import Entries, Hit, Match
from .fuzzy import FuzzyIndex
from .marks import with_matches
from .support import PieceSupport
from .vectors import VectorIndex

SPARE_HITS = 4  # beyond those wanted, in case some repeat a target
RESCORED_HITS = 16  # by their overlap with the line; 64 find hardly better matches
OVERLAP_SHARE = 2 / 3  # of the new score; the rest is the cosine of the two texts
TARGETS_AT_ONCE = 20_000


class SentenceEncoder(Protocol):
    """Turns lines of ids into unit vectors (lines, dim), close for a line and its translation."""

    dim: int

    def source_vectors(self, rows: Sequence[list[int]]) -> np.ndarray: ...

    def target_vectors(self, rows: Sequence[list[int]]) -> np.ndarray: ...


class MemoryLookup:
    """Finds the matches that a model reads. Several threads may use it.

    Its index is built on first use, and follows the entries as they grow.

    Args:
        entries: The memory.
        vocabularies: The model's.
        count: The most matches that the model reads with a line.
        encoder: The model's retriever. Without one, the matches are fuzzy.
        support: That of the retriever, if it is fixed.
    """

    def __init__(
        self,
        entries: Entries,
        vocabularies: Vocabularies,
        count: int,
        encoder: SentenceEncoder | None = None,
        support: PieceSupport | None = None,
    ) -> None:
        self.entries = entries
        self.count = count
        self._vocabularies = vocabularies
        self._encoder = encoder
        self._support = support
        self._fuzzy_index = FuzzyIndex(entries.sources)
        self._vector_index = VectorIndex(encoder.dim if encoder else 0)
        self._exact_index: dict[str, int] = {}  # by source, the newest entry
        self._exactly_indexed = 0  # entries
        self._lock = threading.Lock()

    @property
    def by_source(self) -> bool:
        """Whether lines are compared with the entries' sources, and not with their targets."""
        return self._encoder is None

    def add(self, new_entries: Entries) -> None:
        """Append entries, which serve from the next lookup on."""
        if self.by_source and not all(new_entries.sources):
            raise InputError(
                "this model matches by the source, so its memory needs both sides; "
                "for plain target-language text, train one with memory.retriever"
            )
        with self._lock:
            self.entries.extend(new_entries.sources, new_entries.targets)

    def exact_match(self, source: str) -> Match | None:
        """Return the newest entry that has just this normalised source, if there is one."""
        with self._lock:
            for entry in range(self._exactly_indexed, len(self.entries)):
                self._exact_index[self.entries.sources[entry]] = entry
            self._exactly_indexed = len(self.entries)
            if not source or source not in self._exact_index:
                return None
            return self.entries.match(Hit(self._exact_index[source], 1.0))

    def marked(
        self, lines: Sequence[str], ids: Sequence[list[int]]
    ) -> tuple[list[list[int]], list[list[Match]]]:
        """Look up first sources, given as text and as ids.

        Returns:
            For each line, the marked ids that the model reads, and the matches in them.
        """
        with self._lock:
            if self.by_source:
                hits = [self._fuzzy_index.find(line, self.count) for line in lines]
            else:
                no_targets = [""] * len(ids)
                hits = self.nearest(ids, no_targets)
            matches = [[self.entries.match(hit) for hit in line_hits] for line_hits in hits]
        return self.with_matches(ids, matches), matches

    def with_matches(
        self, ids: Sequence[list[int]], matches: Sequence[Sequence[Match]]
    ) -> list[list[int]]:
        """Give the marked ids of first sources whose matches are known."""
        return with_matches(ids, matches, self._vocabularies, self.by_source, self._support)

    def nearest(self, ids: Sequence[list[int]], excluded_targets: Sequence[str]) -> list[list[Hit]]:
        """Find entries with the retriever. A line gets no target twice.

        Args:
            ids: Each line's first source.
            excluded_targets: For each line, a target that it must not get.
        """
        assert self._encoder
        queries = self._encoder.source_vectors(ids)
        self._index_new_entries(self._encoder)
        if self._support:
            found = self._vector_index.find(queries, RESCORED_HITS)
            candidates = [
                self._rescored(line, hits, self._support)
                for line, hits in zip(ids, found, strict=True)
            ]
        else:
            candidates = self._vector_index.find(queries, self.count + SPARE_HITS)
        return [
            self._distinct_targets(hits, excluded)[: self.count]
            for hits, excluded in zip(candidates, excluded_targets, strict=True)
        ]

    def _rescored(self, line: list[int], hits: list[Hit], support: PieceSupport) -> list[Hit]:
        """Rank hits by their pieces too, as a text's vector shows its topic but not its wording."""
        texts = [self.entries.targets[hit.entry] for hit in hits]
        rescored = []
        for hit, target in zip(hits, self._vocabularies.target.encode(texts), strict=True):
            overlap = support.overlap(line, target)
            score = OVERLAP_SHARE * overlap + (1 - OVERLAP_SHARE) * hit.score
            rescored.append(Hit(hit.entry, score))
        return sorted(rescored, key=lambda hit: (hit.score, hit.entry), reverse=True)

    def _distinct_targets(self, hits: list[Hit], excluded_target: str) -> list[Hit]:
        """Keep the first hit of each target."""
        seen = {excluded_target}
        kept = []
        for hit in hits:
            target = self.entries.targets[hit.entry]
            if target not in seen:
                seen.add(target)
                kept.append(hit)
        return kept

    def _index_new_entries(self, encoder: SentenceEncoder) -> None:
        targets = self.entries.targets
        blocks = []
        for start in range(len(self._vector_index), len(targets), TARGETS_AT_ONCE):
            ids = self._vocabularies.target.encode(targets[start : start + TARGETS_AT_ONCE])
            blocks.append(encoder.target_vectors(ids))
        if blocks:
            self._vector_index.add(np.concatenate(blocks))
