"""Every draw in training is a function of the run's seed, its purpose and a position."""

from enum import IntEnum

import numpy as np


class SeedStream(IntEnum):
    """What is drawn. Released runs depend on these numbers."""

    CORPUS_LAP = 1  # the order of one pass through a corpus
    EPOCH_ORDER = 2
    GATE_LAYER = 3
    DROPOUT = 4
    VARIATION = 5  # augmentation, and the dropout of memory matches
    REVIEW = 6  # the batches that selection takes at random


def generator_for(seed: int, stream: SeedStream, *position: int) -> np.random.Generator:
    """Return a new generator that depends on these arguments and on no earlier draw."""
    return np.random.default_rng([seed, stream, *position])


def torch_seed(*key: int) -> int:
    """Mix the numbers of `key` into a 32-bit seed for torch's generators."""
    return int(np.random.SeedSequence(key).generate_state(1)[0])
