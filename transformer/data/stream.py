"""The endless order of training batches: a function of the seed and the position alone."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..config import TrainConfig
from ..errors import InputError
from ..seeds import SeedStream, generator_for
from .augmentation import Augmentation
from .dataset import Split
from .sequences import Sequences

REMEMBERED = 1024  # varied batches

# How a task changes a training batch: from its sides, the place of its first example in the
# training file and its own generator, to the new sides.
BatchEditor = Callable[[list[Sequences], int, np.random.Generator], list[Sequences]]


class Stream:
    """Position 0 is a run's first batch. Any position is as quick to reach as any other."""

    def __init__(
        self,
        split: Split,
        config: TrainConfig,
        seed: int,
        longest: int | None = None,
        editor: BatchEditor | None = None,
    ) -> None:
        self.split, self.seed, self._editor = split, seed, editor
        self._variation = (
            Augmentation(split, config, longest) if Augmentation.is_wanted(config) else None
        )
        self._varies = bool(self._variation or editor)
        self._varied = lru_cache(REMEMBERED)(self._vary)  # a batch is counted, then learned
        self.quotas = _quotas(split, config)  # the batches that each corpus gives to an epoch
        self.epoch_batches = sum(self.quotas)
        self._orders: dict[int, np.ndarray] = {}

    def index(self, position: int) -> int:
        epoch, offset = divmod(position, self.epoch_batches)
        orders = self._orders  # replaced, never changed, as several threads may be here
        if epoch not in orders:
            neighbour = {key: order for key, order in orders.items() if abs(key - epoch) == 1}
            orders = self._orders = neighbour | {epoch: self._order(epoch)}
        return int(orders[epoch][offset])

    def batch(self, position: int) -> list[Sequences]:
        return self._varied(position) if self._varies else self.split.batch(self.index(position))

    def tokens(self, position: int) -> np.ndarray:
        """Of each side. Unless batches vary, that takes no reading."""
        if self._varies:
            return np.array([len(side.tokens) for side in self.batch(position)])
        stored: np.ndarray = self.split.tokens[:, self.index(position)]
        return stored

    def examples(self, position: int) -> int:
        if self._variation:
            return len(self.batch(position)[0])
        return int(self.split.examples[self.index(position)])

    def forget_batches(self) -> None:
        """Drop the remembered batches, after the task has changed what it adds to them."""
        self._varied.cache_clear()

    def _vary(self, position: int) -> list[Sequences]:
        index, random = (
            self.index(position),
            generator_for(self.seed, SeedStream.VARIATION, position),
        )
        sides = self._variation.of(index, random) if self._variation else self.split.batch(index)
        if self._editor:
            sides = self._editor(sides, self.split.rows(index).start, random)
        return sides

    def _order(self, epoch: int) -> np.ndarray:
        """Each corpus goes round its batches in shuffled laps, so none repeats before its turn."""
        drawn = []
        for corpus, quota in enumerate(self.quotas):
            first, last = self.split.corpus_bounds[corpus : corpus + 2].tolist()
            size = last - first
            done, goal = epoch * quota, (epoch + 1) * quota
            for lap in range(done // size, -(-goal // size)):
                order = generator_for(self.seed, SeedStream.CORPUS_LAP, corpus, lap).permutation(
                    size
                )
                drawn.append(first + order[max(0, done - lap * size) : goal - lap * size])
        shuffler = generator_for(self.seed, SeedStream.EPOCH_ORDER, epoch)
        return shuffler.permutation(np.concatenate(drawn))


def _quotas(split: Split, config: TrainConfig) -> list[int]:
    batches = np.diff(split.corpus_bounds)
    tokens = np.add.reduceat(split.target_tokens, split.corpus_bounds[:-1])
    if config.corpus_weights is not None:
        if len(config.corpus_weights) != len(batches):
            raise InputError(
                f"train.corpus_weights has {len(config.corpus_weights)} weights, but the data has "
                f"{len(batches)} training corpora; give one weight for each --train"
            )
        shares = np.array(config.corpus_weights)
    else:
        shares = (tokens / tokens.max()) ** (1 / (config.corpus_temperature or 1))
    wanted = shares * batches / tokens  # the shares are of target tokens, not of batches
    quotas = np.maximum(np.rint(wanted / wanted.sum() * batches.sum()), shares > 0)
    return [int(quota) for quota in quotas]
