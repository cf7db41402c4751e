"""Finding the training examples' matches with a model's retriever."""

from dataclasses import dataclass

import numpy as np

from ...backends import Backend
from ...data.dataset import Split
from ...memory.matches import MatchTable
from ...model.interface import Network
from ...storage.hdf5 import Reader, Writer
from ...translation.retrieving import lookup_for
from ..base import Share
from .training_matches import TrainingMatches

BATCHES_AT_ONCE = 200


@dataclass
class Reindexer:
    """The `PeriodicWork` that fills the table of matches, and may replace it every so many updates.

    The table is part of the state, as the weights that made it are gone when the run resumes.
    """

    matches: TrainingMatches
    split: Split
    every_updates: int | None  # None if the retriever never changes
    built_at: int | None = None  # the update
    description: str = "indexing the memory"

    def due(self, updates: int) -> bool:
        if self.built_at is None:
            return True
        if self.every_updates is None:
            return False
        return updates // self.every_updates > self.built_at // self.every_updates

    def compute(self, network: Network, backend: Backend, share: Share) -> dict[str, np.ndarray]:
        memory = self.matches.memory
        lookup = lookup_for(memory, network, backend, share.check_stop)
        entry_of_row = self.split.entries_of_examples()
        table = MatchTable.empty(len(entry_of_row))
        own_batches = range(len(self.split))[share.items]
        for start in range(0, len(own_batches), BATCHES_AT_ONCE):
            batches = own_batches[start : start + BATCHES_AT_ONCE]
            rows = [row for index in batches for row in self.split.rows(index)]
            sources = [ids for index in batches for ids in self.split.batch(index)[0].to_lists()]
            targets = [memory.targets[entry_of_row[row]] for row in rows]
            for row, hits in zip(rows, lookup.nearest(sources, targets), strict=True):
                table.put(row, hits)
        # No entry is -1, which must be 0 for the sum with the other ranks' rows.
        return {"entries": table.entries + 1, "scores": table.scores}

    def apply(self, sums: dict[str, np.ndarray], updates: int) -> None:
        self.matches.table = MatchTable(sums["entries"] - 1, sums["scores"])
        self.built_at = updates

    def save(self, file: Writer) -> None:
        if self.built_at is not None:
            file.meta["indexed_at"] = self.built_at
            self.matches.table.write(file)

    def restore(self, file: Reader) -> None:
        self.built_at = file.meta.get("indexed_at")
        if self.built_at is not None:
            examples = len(self.matches.table.entries)
            self.matches.table = MatchTable.read(file, examples, self.matches.memory)
