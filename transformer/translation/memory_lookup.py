"""Looking lines up in a model's memory: by edit similarity, or with the model's own retriever."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..backends import Backend
from ..backends.memory import within_memory
from ..data.buckets import batches_by_length
from ..data.sequences import Sequences
from ..errors import InputError
from ..memory.entries import Entries, Hit, Match
from ..memory.fuzzy import FuzzyIndex
from ..memory.marks import with_matches
from ..memory.vectors import VectorIndex
from ..model.batch import Side
from ..model.interface import Network
from ..model.retriever import SOURCE, TARGET, Retriever

SPARE = 4  # results beyond those wanted, in case some repeat a target
BLOCK_LINES = 20_000


def vectors_of(
    retriever: Retriever,
    side: int,
    rows: Sequence[Sequence[int]],
    backend: Backend,
    check_stop: Callable[[], None] = lambda: None,
) -> np.ndarray:
    """(rows, dim), from a retriever in evaluation mode."""
    lines = Sequences.from_lists(rows)
    vectors = np.zeros((len(lines), retriever.settings.dim), np.float32)

    @torch.inference_mode()
    def encode(members: np.ndarray) -> None:
        check_stop()
        with backend.autocast():
            found = retriever.encode(side, backend.send(Side.pad(lines.take(members))))
        vectors[members] = found.cpu().numpy()

    with backend.working():
        batches = batches_by_length([lines.lengths], backend.search_tokens)
        backend.run_each(lambda members: within_memory(encode, members), batches, [retriever])
    return vectors


class MemoryLookup:
    """Its index is built on first use, and follows the entries as they grow."""

    def __init__(
        self,
        entries: Entries,
        network: Network,
        backend: Backend,
        check_stop: Callable[[], None] = lambda: None,
    ) -> None:
        self.entries, self.count = entries, network.matches
        self._retriever: Retriever | None = getattr(network, "retriever", None)
        self._vocabularies, self._backend = network.vocabularies, backend
        self._fuzzy, self._check_stop = FuzzyIndex(entries.sources), check_stop
        self._vectors: VectorIndex | None = None
        self._lock = threading.Lock()

    def add(self, more: Entries) -> None:
        if not self._retriever and not all(more.sources):
            raise InputError(
                "this model matches by the source, so its memory needs both sides; "
                "for plain target-language text, train one with memory.retriever"
            )
        with self._lock:
            self.entries.extend(more.sources, more.targets)

    def marked(
        self, lines: Sequence[str], ids: Sequence[list[int]]
    ) -> tuple[list[list[int]], list[list[Match]]]:
        """For first sources, as text and encoded: what the model reads, and the matches in it."""
        with self._lock:
            if self._retriever:
                found = self.nearest(ids, [""] * len(ids))
            else:
                found = [self._fuzzy.find(line, self.count) for line in lines]
            matches = [[self.entries.match(each) for each in row] for row in found]
        return with_matches(ids, matches, self._vocabularies, not self._retriever), matches

    def nearest(self, ids: Sequence[list[int]], but: Sequence[str]) -> list[list[Hit]]:
        """By the retriever. A line gets no target twice, and never the one that it has in `but`."""
        queries, results = self._encode(SOURCE, ids), []
        for found, own in zip(self._index().find(queries, self.count + SPARE), but, strict=True):
            by_target = {self.entries.targets[each.entry]: each for each in reversed(found)}
            best = [each for target, each in by_target.items() if target != own]
            results.append(sorted(best, key=lambda each: each[::-1], reverse=True)[: self.count])
        return results

    def _index(self) -> VectorIndex:
        assert self._retriever
        self._vectors = index = self._vectors or VectorIndex(self._retriever.settings.dim)
        targets, encode = self.entries.targets, self._vocabularies.target.encode
        if blocks := [
            self._encode(TARGET, encode(targets[start : start + BLOCK_LINES]))
            for start in range(len(index), len(targets), BLOCK_LINES)
        ]:
            index.add(np.concatenate(blocks))
        return index

    def _encode(self, side: int, rows: Sequence[list[int]]) -> np.ndarray:
        assert self._retriever
        return vectors_of(self._retriever, side, rows, self._backend, self._check_stop)
