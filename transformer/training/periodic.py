"""Running a task's periodic work between updates, shared among the ranks."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch

from ..backends import Backend
from ..errors import Stopped
from ..model.interface import Network
from ..signals import StopRequest
from ..storage.hdf5 import Reader, Writer
from ..tasks.base import PeriodicWork, Share
from .report import Reporter
from .update.passes import PaddedPasses
from .update.ranks import Ranks


@dataclass
class PeriodicRunner:
    """Does each piece of work when it is due, and keeps its result in the run's state."""

    work: list[PeriodicWork]
    passes: PaddedPasses
    backend: Backend
    ranks: Ranks
    stop: StopRequest

    def run_due(self, network: Network, updates: int, reporter: Reporter) -> None:
        """Do what is due after so many updates. A stop signal on any rank abandons it on all."""
        for work in self.work:
            if work.due(updates):
                reporter.info(f"{work.description} at update {updates:,}")
                work.apply(self._compute(work, network), updates)
                self.passes.forget_batches()  # those that were loaded ahead are out of date

    def _compute(self, work: PeriodicWork, network: Network) -> dict[str, np.ndarray]:
        share = Share(self.ranks.rank, self.ranks.size, self.stop.check)
        with self.ranks.together(), suppress(Stopped):
            arrays = work.compute(network.eval(), self.backend, share)
        network.train()
        signal = max(self.ranks.gather(self.stop.signal))
        if signal:
            raise Stopped(signal)
        return {
            name: self.ranks.sum(torch.from_numpy(array)).numpy() for name, array in arrays.items()
        }

    def save(self, file: Writer) -> None:
        for work in self.work:
            work.save(file)

    def restore(self, file: Reader) -> None:
        for work in self.work:
            work.restore(file)
