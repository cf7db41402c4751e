"""Grouping the examples of a packed batch into *tiles*, for a GPU's attention kernel.

A tile is a run of whole examples that has at most `size` tokens on each side. Examples that are
too long for any tile come first in the batch, and belong to none.
"""

from collections.abc import Sequence

import numpy as np


def tile_starts(offsets: Sequence[np.ndarray], first: int, size: int) -> np.ndarray:
    """Fill tiles greedily, and return the index of each one's first example.

    There are as many tiles as examples, so that the result's shape tells nothing new about a
    batch. The unused ones come last and are empty. A last entry marks the end.

    Args:
        offsets: For each side, where each example starts, and then where the last one ends.
        first: The first example to take. It and all later ones fit into a tile.
        size: The most tokens that a tile has on any side.
    """
    examples = len(offsets[0]) - 1
    # For each example, the end of the tile that would start with it.
    ends_by_side = [np.searchsorted(side, side + size, side="right") - 1 for side in offsets]
    ends = np.min(ends_by_side, axis=0).tolist()
    starts = np.full(examples + 1, examples)
    start = first
    for tile in range(examples):
        if start == examples:
            break
        starts[tile] = start
        start = ends[start]
    return starts
