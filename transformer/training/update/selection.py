"""Passing over the batches that have stopped teaching."""

import math

import numpy as np

from ...config import TrainConfig
from ...data.stream import Stream
from ...seeds import SeedStream, generator_for
from ...storage.hdf5 import Reader, Writer

FIRST_EPOCH = 2  # counted from 0; by then each batch has two losses
STALE_AFTER = 2  # epochs without a new loss
_STORED = ("losses", "falls", "seen_in", "chosen")


class Selection:
    """Each epoch takes the batches whose loss fell most, and some of the others at random.

    The stream's positions stay as they are, so an epoch just takes less time.
    """

    def __init__(self, stream: Stream, config: TrainConfig) -> None:
        self.stream, self.share, self.review = stream, config.select_batches, config.review_batches
        size = len(stream.split)
        self.losses = np.full(size, np.nan, np.float32)  # per token, when last seen
        self.falls = np.full(size, np.inf, np.float32)  # relative, and per epoch
        self.seen_in = np.zeros(size, np.int32)
        self.chosen = np.ones(size, bool)

    def passes_over(self, position: int) -> bool:
        return not self.chosen[self.stream.index(position)]

    def record(self, losses: dict[int, float], start: int, after: int) -> None:
        """An update has taken the run from `start` to `after`. `losses` are by position."""
        for position, loss in losses.items():
            index, epoch = self.stream.index(position), position // self.stream.epoch_batches
            if (before := self.losses[index]) > 0:
                self.falls[index] = (1 - loss / before) / max(1, epoch - self.seen_in[index])
            self.losses[index], self.seen_in[index] = loss, epoch
        epoch = after // self.stream.epoch_batches
        if epoch > start // self.stream.epoch_batches and epoch >= FIRST_EPOCH:
            self._choose(epoch)

    def _choose(self, epoch: int) -> None:
        """A stale score says nothing, so its batch goes first, as one that was never seen does."""
        promise = np.where(epoch - self.seen_in > STALE_AFTER, np.inf, self.falls)
        best, rest = np.split(
            np.argsort(-promise, kind="stable"), [math.ceil(self.share * len(promise))]
        )
        random = generator_for(self.stream.seed, SeedStream.REVIEW, epoch)
        self.chosen[:] = False
        self.chosen[best] = True
        self.chosen[random.choice(rest, round(self.review * len(rest)), replace=False)] = True

    def save(self, file: Writer) -> None:
        for name in _STORED:
            file.add(f"selection/{name}", getattr(self, name).astype(np.float32))

    def restore(self, file: Reader) -> None:
        for name in _STORED:
            getattr(self, name)[:] = file.read(f"selection/{name}")
