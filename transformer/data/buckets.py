"""Sorting examples by length, and cutting the sorted examples into batches."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

SOURCE_ALLOWANCE = 2  # a source may fill this many times the token budget


def bucket_order(lengths: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """Sort by the target's length (the last side), then by each source's.

    Sources run up and down in turn, so that neighbours across a change of the length before are
    alike too. Ties fall at random: a batch should not be a passage of the corpus.
    """
    shuffled = np.random.default_rng(seed).permutation(len(lengths[0]))
    keys = [lengths[-1][shuffled]]
    downwards = keys[0] % 2 == 1
    for source in lengths[:-1]:
        values = source[shuffled]
        keys.append(np.where(downwards, -values, values))
        downwards ^= values % 2 == 1
    return shuffled[np.lexsort(keys[::-1])]


def cut_batches(
    lengths: Sequence[np.ndarray], batch_tokens: int, corpus_sizes: Sequence[int]
) -> np.ndarray:
    """The first example of each batch, and then the number of examples.

    With padding, a batch holds at most `batch_tokens` on the last side and `SOURCE_ALLOWANCE` times
    that on the others, or else one example. No batch spans two corpora.
    """
    widths = lengths[-1]
    for source in lengths[:-1]:
        widths = np.maximum(widths, -(-source // SOURCE_ALLOWANCE))
    starts: list[int] = []
    for first, last in pairwise(np.cumsum([0, *corpus_sizes]).tolist()):
        # Stretches of one width are cut by arithmetic, so the loop is short even for huge corpora.
        edges = [first, *(np.flatnonzero(np.diff(widths[first:last])) + first + 1).tolist(), last]
        widest = batch_tokens + 1  # nothing fits into the batch before this corpus
        for start, stop in pairwise(edges):
            width = int(widths[start])
            widest = max(widest, width)
            full_at = max(start, (starts[-1] if starts else 0) + batch_tokens // widest)
            if full_at < stop:
                starts += range(full_at, stop, max(1, batch_tokens // width))
                widest = width
    return np.array([*starts, len(widths)], np.int64)


def padding_share(lengths: Sequence[np.ndarray], bounds: np.ndarray) -> float:
    """The share of all slots, on all sides, that padding fills."""
    slots = sum(int(np.maximum.reduceat(side, bounds[:-1]) @ np.diff(bounds)) for side in lengths)
    return 1 - sum(int(side.sum()) for side in lengths) / slots


def batches_by_length(lengths: Sequence[np.ndarray], batch_tokens: int) -> list[np.ndarray]:
    """Group examples that are in memory into batches of their indices."""
    if not len(lengths[0]):
        return []
    order = bucket_order(lengths, seed=0)
    bounds = cut_batches([side[order] for side in lengths], batch_tokens, [len(order)])
    return np.split(order, bounds[1:-1])
