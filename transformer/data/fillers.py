"""Rounding up the shape of a packed batch with dummy examples, called *fillers*.

A run then meets few shapes, and each compiled kernel or CUDA graph serves many batches.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

COARSE_FROM_TOKENS = 4096  # of the target. Smaller batches have few shapes anyway
COARSE_TOKENS_PER_ROW = 30


class _Steps(NamedTuple):
    """Rounds up to a multiple of a step that grows with the size."""

    per_doubling: int
    smallest: int
    largest: int

    def round_up(self, size: int) -> int:
        power_of_two = 1 << (size.bit_length() - 1)
        step = min(max(power_of_two // self.per_doubling, self.smallest), self.largest)
        return math.ceil(size / step) * step


class _Grid(NamedTuple):
    """The shapes that a batch may be given."""

    rows: _Steps
    source_tokens: _Steps
    target_tokens: _Steps


_FINE = _Grid(_Steps(2, 2, 64), _Steps(4, 8, 256), _Steps(4, 8, 256))
# A row costs just one token a side. Updates are cut by their target tokens, so the sources' vary
# far more, and a source token is the cheaper one.
_COARSE = _Grid(_Steps(1, 2, 4096), _Steps(4, 1024, 2048), _Steps(16, 512, 2048))


def fillers_for(
    sides: Sequence[np.ndarray],
    length_step: int,
    max_filler: float = math.inf,
    coarse: bool = False,
) -> list[tuple[np.ndarray, int]]:
    """Choose the fillers that round up a batch's number of examples and its tokens on each side.

    The sides get equally many fillers, since each target attends to its own source, and none is
    empty, since attention to nothing is not a number.

    Args:
        sides: For each source and then the target, the length of each example.
        length_step: The bound on a side's lengths is a multiple of this.
        max_filler: No filler is longer than this.
        coarse: Whether to round a large batch further, as each shape costs a CUDA graph.

    Returns:
        For each side, the lengths of its fillers, and a bound on the lengths of all its examples.
    """
    examples = len(sides[0])
    real_tokens = [int(lengths.sum()) for lengths in sides]
    grid = _FINE
    needed_fillers = 1
    if coarse and real_tokens[-1] > COARSE_FROM_TOKENS:
        grid = _COARSE
        length_step *= 2
        # Batches of like size then have the same rows, unless their examples are very short.
        needed_fillers = max(1, real_tokens[-1] // COARSE_TOKENS_PER_ROW - examples)
    token_steps = [grid.source_tokens] * (len(sides) - 1) + [grid.target_tokens]
    max_lengths = [math.ceil(lengths.max() / length_step) * length_step for lengths in sides]

    fillers = 0
    while fillers < needed_fillers:  # more fillers may need more tokens, and those more fillers
        fillers = grid.rows.round_up(examples + needed_fillers) - examples
        filler_tokens = [
            steps.round_up(tokens + fillers) - tokens
            for tokens, steps in zip(real_tokens, token_steps, strict=True)
        ]
        needed_fillers = max(
            math.ceil(tokens / min(max_length, max_filler))
            for tokens, max_length in zip(filler_tokens, max_lengths, strict=True)
        )
    # Each side's filler tokens are shared out as evenly as possible.
    filler_lengths = [(tokens + np.arange(fillers)) // fillers for tokens in filler_tokens]
    return list(zip(filler_lengths, max_lengths, strict=True))
