"""Finding the training examples' matches anew, while a model goes on training its retriever."""

from contextlib import suppress
from dataclasses import dataclass

import torch

from ..backends import Backend
from ..data.dataset import Split
from ..data.matches import Matcher, MatchTable
from ..errors import Stopped
from ..model.interface import Network
from ..signals import StopRequest
from ..storage.hdf5 import Reader, Writer
from ..translation.memory_lookup import MemoryLookup
from .update.passes import PaddedPasses
from .update.ranks import Ranks

BATCHES_AT_ONCE = 200


@dataclass
class Reindexer:
    """The table is part of the state, as the weights that made it are gone by then."""

    matcher: Matcher
    passes: PaddedPasses
    every: int  # updates
    backend: Backend
    ranks: Ranks
    stop: StopRequest
    built_at: int | None = None

    def due(self, updates: int) -> bool:
        return self.built_at != updates - updates % self.every

    def rebuild(self, network: Network, updates: int) -> None:
        """A stop signal on any rank abandons it on all."""
        stream, ranks = self.passes.stream, self.ranks
        table = MatchTable.empty(int(stream.split.examples.sum()))
        with ranks.together(), suppress(Stopped):
            self._find_share(network.eval(), stream.split, table)
        network.train()
        if signal := max(ranks.gather(self.stop.signal)):
            raise Stopped(signal)
        table.entries = ranks.sum(torch.from_numpy(table.entries + 1)).numpy() - 1
        ranks.sum(torch.from_numpy(table.scores))
        self.matcher.table, self.built_at = table, updates
        self.passes.forget_batches()

    def _find_share(self, network: Network, split: Split, table: MatchTable) -> None:
        memory, own = self.matcher.memory, split.entries_of_examples()
        recall = MemoryLookup(memory, network, self.backend, self.stop.check)
        mine = range(self.ranks.rank, len(split), self.ranks.size)
        for start in range(0, len(mine), BATCHES_AT_ONCE):
            batches = mine[start : start + BATCHES_AT_ONCE]
            rows = [row for index in batches for row in split.rows(index)]
            sources = [ids for index in batches for ids in split.batch(index)[0].to_lists()]
            found = recall.nearest(sources, [memory.targets[own[row]] for row in rows])
            for row, matches in zip(rows, found, strict=True):
                table.put(row, matches)

    def save(self, file: Writer) -> None:
        if self.built_at is not None:
            file.meta["indexed_at"] = self.built_at
            self.matcher.table.write(file)

    def restore(self, file: Reader) -> None:
        self.built_at, matcher = file.meta.get("indexed_at"), self.matcher
        if self.built_at is not None:
            matcher.table = MatchTable.read(file, len(matcher.table.entries), matcher.memory)
