"""Every draw in training is a function of the run's seed, its purpose and a position."""

from enum import IntEnum

import numpy as np


class SeedStream(IntEnum):
    """What is drawn. Released runs depend on these numbers."""

    CORPUS_LAP = 1
    EPOCH_ORDER = 2
    GATE_LAYER = 3
    DROPOUT = 4
    VARIATION = 5
    REVIEW = 6


def generator_for(seed: int, stream: SeedStream, *position: int) -> np.random.Generator:
    return np.random.default_rng([seed, stream, *position])


def torch_seed(*key: int) -> int:
    return int(np.random.SeedSequence(key).generate_state(1)[0])
