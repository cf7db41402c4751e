"""Rounding off the shape of a packed batch, so that a run meets few shapes."""

from collections.abc import Sequence

import numpy as np


def rounded(size: int, steps_in_octave: int, least_step: int, greatest_step: int) -> int:
    """Round up, by steps that grow with the size."""
    octave = 1 << (size.bit_length() - 1)
    step = min(max(octave // steps_in_octave, least_step), greatest_step)
    return size + -size % step


def fillers_for(sides: Sequence[np.ndarray], length_step: int) -> list[tuple[np.ndarray, int]]:
    """For each side's lengths: those of the fillers to append, and a bound on all of them.

    The sides get equally many fillers, since each target attends to its own source, and none is
    empty, since attention to nothing is not a number.
    """
    examples, tokens = len(sides[0]), [int(lengths.sum()) for lengths in sides]
    bounds = [int(lengths.max() + -lengths.max() % length_step) for lengths in sides]
    count, needed = 0, 1
    while count < needed:
        count = rounded(examples + needed, 2, 2, 64) - examples
        gaps = [rounded(real + count, 4, 8, 256) - real for real in tokens]
        needed = max(-(-gap // bound) for gap, bound in zip(gaps, bounds, strict=True))
    shares = [(gap + np.arange(count)) // count for gap in gaps]
    return list(zip(shares, bounds, strict=True))
