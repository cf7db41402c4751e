"""The endless sequence of training batches, which depends on the seed and the position alone."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..config import TrainConfig
from ..seeds import SeedStream, generator_for
from .augmentation import Augmentation
from .dataset import Split
from .denoising import Denoising
from .mixing import corpus_quotas
from .reversal import Reversal
from .sequences import Sequences

CACHED_BATCHES = 1024

# How a task changes a training batch: from its sides, the place of its first example in the
# training file and its own generator, to the new sides.
BatchEditor = Callable[[list[Sequences], int, np.random.Generator], list[Sequences]]


class Stream:
    """The batches of a run by *position*, from 0. Any position is as quick to reach as any other.

    Args:
        split: The training split.
        config: The settings for mixing corpora and for augmentation.
        seed: The run's seed.
        longest: The most tokens that the model takes on a side, if it has such a limit.
        editor: The task's own change to each batch, which follows augmentation.

    Attributes:
        quotas: The number of batches that each corpus gives to an epoch.
        epoch_batches: The number of batches in an epoch.
    """

    def __init__(
        self,
        split: Split,
        config: TrainConfig,
        seed: int,
        longest: int | None = None,
        editor: BatchEditor | None = None,
    ) -> None:
        self.split = split
        self.seed = seed
        self.quotas = corpus_quotas(split, config)
        self.epoch_batches = sum(self.quotas)
        self._editor = editor
        self._augmentation: Augmentation | None = None
        if Augmentation.is_wanted(config):
            self._augmentation = Augmentation(split, config, longest)
        self._denoising: Denoising | None = None
        if split.corpora[-1].monolingual:
            self._denoising = Denoising(split, config, longest)
        self._reversal = Reversal(split) if config.reverse_epochs else None
        self._reversal_end = config.reverse_epochs * self.epoch_batches  # a position
        self._changes_all_batches = bool(self._augmentation or editor)
        # A batch is needed twice: to count its tokens, and to train on it.
        self._changed_batch = lru_cache(CACHED_BATCHES)(self._change_batch)
        self._epoch_orders: dict[int, np.ndarray] = {}

    def index(self, position: int) -> int:
        """Return the index of the stored batch at a position."""
        epoch, offset = divmod(position, self.epoch_batches)
        orders = self._epoch_orders  # replaced, never changed, as several threads may be here
        if epoch not in orders:
            orders = {other: order for other, order in orders.items() if abs(other - epoch) == 1}
            orders[epoch] = self._epoch_order(epoch)
            self._epoch_orders = orders
        return int(orders[epoch][offset])

    def batch(self, position: int) -> list[Sequences]:
        """Return the sides of the batch at a position."""
        if self._is_changed(position):
            return self._changed_batch(position)
        return self.split.batch(self.index(position))

    def tokens(self, position: int) -> np.ndarray:
        """Count that batch's tokens on each side. Unless it is changed, nothing is read."""
        if self._is_changed(position):
            return np.array([len(side.tokens) for side in self.batch(position)])
        stored: np.ndarray = self.split.tokens[:, self.index(position)]
        return stored

    def loss_tokens(self, position: int) -> np.ndarray:
        """Count as `tokens` does, but of the target's tokens only those that the loss counts."""
        if not self._is_changed(position):
            stored: np.ndarray = self.split.loss_tokens[:, self.index(position)]
            return stored
        tokens = self.tokens(position)
        loss_mask = self.batch(position)[-1].loss_mask
        if loss_mask is not None:
            tokens[-1] = loss_mask.sum()
        return tokens

    def examples(self, position: int) -> int:
        """Count that batch's examples."""
        if self._augmentation:
            return len(self.batch(position)[0])
        return int(self.split.examples[self.index(position)])

    def forget_batches(self) -> None:
        """Drop the cached batches, after the task has changed what it adds to them."""
        self._changed_batch.cache_clear()

    def _is_changed(self, position: int) -> bool:
        """Tell whether the batch at a position differs from the stored one."""
        if self._changes_all_batches or position < self._reversal_end:
            return True
        if not self._denoising:
            return False
        return self.split.corpora[self.split.corpus_of(self.index(position))].monolingual

    def _change_batch(self, position: int) -> list[Sequences]:
        """Read the batch at a position, and reverse, noise, augment and edit it as wanted."""
        index = self.index(position)
        random = generator_for(self.seed, SeedStream.VARIATION, position)
        corpus = self.split.corpus_of(index)
        sides = self.split.batch(index)
        if self._reversal and position < self._reversal_end:
            sides = self._reversal.apply(sides, corpus, random)
        if self._denoising and self.split.corpora[corpus].monolingual:
            sides = self._denoising.apply(sides, corpus, random)
        if self._augmentation:
            sides = self._augmentation.apply(sides, corpus, random)
        if self._editor:
            sides = self._editor(sides, self.split.rows(index).start, random)
        return sides

    def _epoch_order(self, epoch: int) -> np.ndarray:
        """Return the indices of an epoch's batches, shuffled."""
        drawn = [self._draw_from_corpus(corpus, epoch) for corpus in range(len(self.quotas))]
        random = generator_for(self.seed, SeedStream.EPOCH_ORDER, epoch)
        return random.permutation(np.concatenate(drawn))

    def _draw_from_corpus(self, corpus: int, epoch: int) -> np.ndarray:
        """Return the indices of the batches that one corpus gives to an epoch.

        A corpus goes through its batches in shuffled *laps*, so none repeats before all have had
        their turn. An epoch takes the next stretch of those laps.
        """
        first_batch, stop_batch = self.split.corpus_bounds[corpus : corpus + 2].tolist()
        lap_size = stop_batch - first_batch
        start = epoch * self.quotas[corpus]
        stop = start + self.quotas[corpus]
        drawn = [np.zeros(0, np.int64)]
        for lap in range(start // lap_size, math.ceil(stop / lap_size)):
            random = generator_for(self.seed, SeedStream.CORPUS_LAP, corpus, lap)
            lap_order = first_batch + random.permutation(lap_size)
            lap_start = lap * lap_size
            drawn.append(lap_order[max(0, start - lap_start) : stop - lap_start])
        return np.concatenate(drawn)
