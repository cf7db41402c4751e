"""The learning rate of each update. `optim.lr` is its true peak under every schedule."""

import math

from ...config import OptimConfig
from ...runs.progress import Limits, Progress

LATEST_TIMED_PEAK = 0.5  # as a share of the time, if the clock alone makes the rate decay


def learning_rate(
    config: OptimConfig, limits: Limits, progress: Progress, position: int, seconds: float
) -> float:
    """Return the learning rate of the next update.

    The update that ends the warm-up runs at the peak, and is noted in `progress.warm_at`.

    Args:
        config: The schedule and its peak.
        limits: The run's length, over which the rate decays.
        progress: The run before this update.
        position: The stream's position after this update.
        seconds: The training time after this update.
    """
    update = progress.updates + 1
    if progress.warm_at is None:
        warmup_is_share = config.warmup < 1
        elapsed = limits.share(update, position, seconds) if warmup_is_share else update
        by_clock = not limits.updates and not limits.position
        if by_clock and not warmup_is_share and config.schedule in ("linear", "cosine"):
            # Or a device that is slower than expected would end the run in its warm-up.
            share_of_time = limits.share(update, position, seconds)
            elapsed = max(elapsed, config.warmup * share_of_time / LATEST_TIMED_PEAK)
        if elapsed < config.warmup:
            return config.lr * elapsed / config.warmup
        progress.warm_at = (progress.updates, progress.position, progress.seconds)
        return config.lr

    if config.schedule == "constant":
        return config.lr
    if config.schedule == "inverse_sqrt":
        peak_update = progress.warm_at[0] + 1
        return config.lr * math.sqrt(peak_update / update)

    # Measured where the update begins, so that the last one still has a rate above 0.
    share_done = limits.share(progress.updates, progress.position, progress.seconds)
    warmup_end = limits.share(*progress.warm_at)
    if config.schedule == "linear":
        decay_start = max(warmup_end, 1 - config.decay_share)
        return config.lr * (1 - _share_of_decay(share_done, decay_start))
    angle = math.pi * _share_of_decay(share_done, warmup_end)
    return config.lr * ((1 + math.cos(angle)) / 2)


def _share_of_decay(share_done: float, decay_start: float) -> float:
    """Return how far the run is from `decay_start` to its end. All three are shares of the run."""
    return max(0.0, share_done - decay_start) / max(1 - decay_start, 1e-12)
