"""The learning rate of each update. `optim.lr` is its true peak under every schedule."""

import math

from ...config import OptimConfig
from ...runs.progress import Limits, Progress


def learning_rate(
    config: OptimConfig, limits: Limits, progress: Progress, position: int, seconds: float
) -> float:
    """The rate of the update that takes `progress` on to `position` and `seconds`.

    The update that ends the warm-up runs at the peak, and is noted in `progress.warm_at`.
    """
    update = progress.updates + 1
    if progress.warm_at is None:
        as_share = config.warmup < 1
        elapsed = limits.share(update, position, seconds) if as_share else update
        if elapsed < config.warmup:
            return config.lr * elapsed / config.warmup
        progress.warm_at = (progress.updates, progress.position, progress.seconds)
        return config.lr
    if config.schedule == "constant":
        return config.lr
    if config.schedule == "inverse_sqrt":
        return config.lr * math.sqrt((progress.warm_at[0] + 1) / update)

    # Measured where the update begins, so that the last one still has a rate above 0.
    share = limits.share(progress.updates, progress.position, progress.seconds)
    start = limits.share(*progress.warm_at)
    if config.schedule == "linear":
        start = max(start, 1 - config.decay_share)
    decayed = max(0.0, share - start) / max(1 - start, 1e-12)
    factor = 1 - decayed if config.schedule == "linear" else (1 + math.cos(math.pi * decayed)) / 2
    return config.lr * factor
