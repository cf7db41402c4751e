"""Rounding up the shape of a packed batch with dummy examples, called *fillers*.

A run then meets few shapes, and each compiled kernel or CUDA graph serves many batches.
"""

import math
from collections.abc import Sequence

import numpy as np


def _round_up(size: int, *, steps_per_doubling: int, min_step: int, max_step: int) -> int:
    """Round up to a multiple of a step that grows with the size."""
    power_of_two = 1 << (size.bit_length() - 1)
    step = min(max(power_of_two // steps_per_doubling, min_step), max_step)
    return math.ceil(size / step) * step


def fillers_for(
    sides: Sequence[np.ndarray], length_step: int, max_filler: float = math.inf
) -> list[tuple[np.ndarray, int]]:
    """Choose the fillers that round up a batch's number of examples and its tokens on each side.

    The sides get equally many fillers, since each target attends to its own source, and none is
    empty, since attention to nothing is not a number.

    Args:
        sides: For each side, the length of each example.
        length_step: The bound on a side's lengths is a multiple of this.
        max_filler: No filler is longer than this.

    Returns:
        For each side, the lengths of its fillers, and a bound on the lengths of all its examples.
    """
    examples = len(sides[0])
    real_tokens = [int(lengths.sum()) for lengths in sides]
    max_lengths = [math.ceil(lengths.max() / length_step) * length_step for lengths in sides]
    fillers = 0
    needed_fillers = 1
    while fillers < needed_fillers:  # more fillers may need more tokens, and those more fillers
        rows = _round_up(examples + needed_fillers, steps_per_doubling=2, min_step=2, max_step=64)
        fillers = rows - examples
        filler_tokens = [
            _round_up(tokens + fillers, steps_per_doubling=4, min_step=8, max_step=256) - tokens
            for tokens in real_tokens
        ]
        needed_fillers = max(
            math.ceil(tokens / min(max_length, max_filler))
            for tokens, max_length in zip(filler_tokens, max_lengths, strict=True)
        )
    # Each side's filler tokens are shared out as evenly as possible.
    filler_lengths = [(tokens + np.arange(fillers)) // fillers for tokens in filler_tokens]
    return list(zip(filler_lengths, max_lengths, strict=True))
