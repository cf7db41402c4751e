"""The part of a memory lookup that needs torch: running a model's retriever."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

from ..backends import Backend
from ..backends.memory import within_memory
from ..data.buckets import batches_by_length
from ..data.sequences import Sequences
from ..memory.entries import Entries
from ..memory.lookup import MemoryLookup
from ..memory.support import PieceSupport
from ..model.batch import Side
from ..model.interface import Network
from ..model.retriever import SOURCE, TARGET, Retriever


class RetrieverEncoder:
    """The `SentenceEncoder` of a retriever that is in evaluation mode.

    Args:
        retriever: The network, on the backend's device.
        backend: What runs it.
        check_stop: It is called before each batch, and may raise to abandon the work.
    """

    def __init__(
        self, retriever: Retriever, backend: Backend, check_stop: Callable[[], None] | None = None
    ) -> None:
        self.dim = retriever.settings.dim
        self._retriever = retriever
        self._backend = backend
        self._check_stop = check_stop

    def source_vectors(self, rows: Sequence[list[int]]) -> np.ndarray:
        return self._vectors(SOURCE, rows)

    def target_vectors(self, rows: Sequence[list[int]]) -> np.ndarray:
        return self._vectors(TARGET, rows)

    def _vectors(self, side: int, rows: Sequence[list[int]]) -> np.ndarray:
        backend = self._backend
        lines = Sequences.from_lists(rows)
        vectors = np.zeros((len(lines), self.dim), np.float32)

        @torch.inference_mode()
        def encode(indices: np.ndarray) -> None:
            if self._check_stop:
                self._check_stop()
            padded = backend.send(Side.pad(lines.take(indices)))
            with backend.autocast():
                vectors[indices] = self._retriever.encode(side, padded).cpu().numpy()

        batches = batches_by_length([lines.lengths], backend.search_tokens)
        with backend.working():
            backend.run_each(partial(within_memory, encode), batches, [self._retriever])
        return vectors


def lookup_for(
    entries: Entries,
    network: Network,
    backend: Backend,
    check_stop: Callable[[], None] | None = None,
) -> MemoryLookup:
    """Make the lookup that a network which reads matches was trained with."""
    retriever: Retriever | None = getattr(network, "retriever", None)
    encoder = RetrieverEncoder(retriever, backend, check_stop) if retriever else None
    return MemoryLookup(
        entries, network.vocabularies, network.matches, encoder, support_for(network)
    )


def support_for(network: Network) -> PieceSupport | None:
    """Make what compares a line's pieces with a match's, for a network with a fixed retriever."""
    retriever: Retriever | None = getattr(network, "retriever", None)
    if retriever is None or network.trains_retriever:
        return None
    return PieceSupport(retriever.embeddings.weight.detach().float().cpu().numpy())
