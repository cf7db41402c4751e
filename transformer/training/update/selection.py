"""Passing over the batches that have stopped teaching.

An epoch *draws* batches from the corpora: each batch once, or, if corpora are weighted, some
several times and some not at all. Selection takes a share of those draws. A draw's *slot* is its
place when the epoch's draws are sorted by batch, so each corpus has the same slots in every epoch.
"""

import math
from functools import lru_cache

import numpy as np

from ...config import TrainConfig
from ...data.stream import Stream
from ...seeds import SeedStream, generator_for
from ...storage.hdf5 import Reader, Writer

FIRST_EPOCH = 2  # counted from 0; by then each batch has two losses
STALE_AFTER_EPOCHS = 2  # without a new loss
_RECORDS = ("losses", "falls", "seen_in")


class Selection:
    """Each epoch takes the batches whose loss fell most, and some of the others at random.

    The stream's positions stay as they are, so an epoch just takes less time.
    """

    def __init__(self, stream: Stream, config: TrainConfig) -> None:
        self.stream = stream
        self.share = config.select_batches
        self.review_share = config.review_batches
        is_tempered = bool(config.corpus_temperature or stream.split.languages)
        self.is_weighted = config.corpus_weights is not None or is_tempered
        self.oldest_first = True  # among stale batches; in a state without this key, by index

        stored_batches = len(stream.split)
        self.losses = np.full(stored_batches, np.nan, np.float32)  # per token, when last seen
        self.falls = np.full(stored_batches, np.inf, np.float32)  # relative, and per epoch
        self.seen_in = np.zeros(stored_batches, np.int32)  # the epoch
        self.chosen = np.ones(stream.epoch_batches, bool)  # by slot
        self._slots = lru_cache(maxsize=2)(self._find_slots)  # an update may span two epochs

    def passes_over(self, position: int) -> bool:
        """Return whether the batch at `position` is left out."""
        epoch, offset = divmod(position, self.stream.epoch_batches)
        return not self.chosen[self._slots(epoch)[offset]]

    def record(self, losses: dict[int, float], start: int, after: int) -> None:
        """Note the losses of an update's batches, and choose again if it began a new epoch.

        Args:
            losses: The loss per token of each batch, by position.
            start: The position at which the update began.
            after: The position at which the next one begins.
        """
        epoch_batches = self.stream.epoch_batches
        for position, loss in losses.items():
            index = self.stream.index(position)
            epoch = position // epoch_batches
            previous_loss = self.losses[index]
            if previous_loss > 0:  # and so not NaN
                epochs_since = max(1, epoch - self.seen_in[index])
                self.falls[index] = (1 - loss / previous_loss) / epochs_since
            self.losses[index] = loss
            self.seen_in[index] = epoch
        next_epoch = after // epoch_batches
        if next_epoch > start // epoch_batches and next_epoch >= FIRST_EPOCH:
            self._choose(next_epoch)

    def save(self, file: Writer) -> None:
        for name in (*_RECORDS, "chosen"):
            file.add(f"selection/{name}", getattr(self, name).astype(np.float32))
        file.meta["selects_oldest_first"] = self.oldest_first

    def restore(self, file: Reader) -> None:
        if not file.shapes("selection/"):  # a fork of a run that took every batch
            return
        for name in _RECORDS:
            getattr(self, name)[:] = file.read(f"selection/{name}")
        self.oldest_first = file.meta.get("selects_oldest_first", self.is_weighted)
        chosen = file.read("selection/chosen")
        if len(chosen) == len(self.chosen):  # other corpus weights may round to another length
            self.chosen[:] = chosen

    def _choose(self, epoch: int) -> None:
        """Decide which of an epoch's draws to take."""
        batches = np.sort(self._draws(epoch))  # by slot
        # A stale record says nothing, so its batch goes first, as one that was never seen does.
        is_stale = epoch - self.seen_in[batches] > STALE_AFTER_EPOCHS
        promise = np.where(is_stale, np.inf, self.falls[batches])
        last_seen = np.where(np.isnan(self.losses[batches]), -1, self.seen_in[batches])
        tie_breaks = last_seen if self.oldest_first else np.zeros_like(last_seen)

        random = generator_for(self.stream.seed, SeedStream.REVIEW, epoch)
        self.chosen[:] = False
        for slots in self._competing_slots():
            ranked = slots[np.lexsort((tie_breaks[slots], -promise[slots]))]
            best, rest = np.split(ranked, [math.ceil(self.share * len(ranked))])
            reviewed = random.choice(rest, round(self.review_share * len(rest)), replace=False)
            self.chosen[best] = True
            self.chosen[reviewed] = True

    def _competing_slots(self) -> list[np.ndarray]:
        """Group the slots. Weighted corpora each give up the same share, to keep their weights."""
        slots = np.arange(self.stream.epoch_batches)
        if not self.is_weighted:
            return [slots]
        return np.split(slots, np.cumsum(self.stream.quotas)[:-1])

    def _draws(self, epoch: int) -> list[int]:
        """List the stored batch at each position of an epoch."""
        first = epoch * self.stream.epoch_batches
        return list(map(self.stream.index, range(first, first + self.stream.epoch_batches)))

    def _find_slots(self, epoch: int) -> np.ndarray:
        """Return the slot of each position of an epoch."""
        offsets_by_slot = np.argsort(self._draws(epoch), kind="stable")
        return np.argsort(offsets_by_slot)
