"""Length bucketing: sorting examples by length, and cutting the sorted examples into batches.

Throughout, `lengths` holds one array per side, the target last, with the tokens of each example.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

SOURCE_ALLOWANCE = 2  # a source may fill this many times a batch's token budget
BLOCK_EXAMPLES = 10_000
BLOCK_TOKENS = 1 << 19


def bucket_order(lengths: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """Return the order that sorts examples by the target's length, and then by each source's.

    A source's length ascends and descends in turn, so that two neighbours are alike even where the
    length before it changes. Ties fall at random: a batch should not be a passage of the corpus.
    """
    shuffled = np.random.default_rng(seed).permutation(len(lengths[0]))
    sort_keys = [lengths[-1][shuffled]]
    descends = sort_keys[0] % 2 == 1
    for source in lengths[:-1]:
        source_lengths = source[shuffled]
        sort_keys.append(np.where(descends, -source_lengths, source_lengths))
        descends ^= source_lengths % 2 == 1
    return shuffled[np.lexsort(sort_keys[::-1])]  # lexsort takes the primary key last


def cut_batches(
    lengths: Sequence[np.ndarray], batch_tokens: int, corpus_sizes: Sequence[int]
) -> np.ndarray:
    """Cut sorted examples into batches.

    Args:
        lengths: Of the examples, in bucket order within each corpus.
        batch_tokens: The most target tokens of a batch, with padding. Each source may have
            `SOURCE_ALLOWANCE` times as many. A longer example is a batch of its own.
        corpus_sizes: The examples of each corpus. No batch spans two corpora.

    Returns:
        The first example of each batch, and then the number of examples.
    """
    widths = lengths[-1]  # what each example takes of the budget
    for source in lengths[:-1]:
        widths = np.maximum(widths, (source + SOURCE_ALLOWANCE - 1) // SOURCE_ALLOWANCE)
    batch_starts: list[int] = []
    for corpus_start, corpus_stop in pairwise(np.cumsum([0, *corpus_sizes]).tolist()):
        # A run of equal widths is cut by arithmetic, so the loop is short even for huge corpora.
        changes = np.flatnonzero(np.diff(widths[corpus_start:corpus_stop])) + corpus_start + 1
        batch_width = batch_tokens + 1  # so that nothing fits into the previous corpus's last batch
        for start, stop in pairwise([corpus_start, *changes.tolist(), corpus_stop]):
            width = int(widths[start])
            batch_width = max(batch_width, width)
            open_batch_start = batch_starts[-1] if batch_starts else 0
            next_batch_start = max(start, open_batch_start + batch_tokens // batch_width)
            if next_batch_start < stop:
                batch_starts += range(next_batch_start, stop, max(1, batch_tokens // width))
                batch_width = width
    return np.array([*batch_starts, len(widths)], np.int64)


def padding_share(lengths: Sequence[np.ndarray], bounds: np.ndarray) -> float:
    """Return the share of padding on all sides of the batches that `cut_batches` gave."""
    batch_sizes = np.diff(bounds)
    padded_tokens = 0
    real_tokens = 0
    for side in lengths:
        padded_tokens += int(np.maximum.reduceat(side, bounds[:-1]) @ batch_sizes)
        real_tokens += int(side.sum())
    return 1 - real_tokens / padded_tokens


def batches_by_length(lengths: Sequence[np.ndarray], batch_tokens: int) -> list[np.ndarray]:
    """Group unsorted examples into batches, and return the indices of each batch's examples."""
    if not len(lengths[0]):
        return []
    order = bucket_order(lengths, seed=0)
    bounds = cut_batches([side[order] for side in lengths], batch_tokens, [len(order)])
    return np.split(order, bounds[1:-1])


def token_blocks(example_tokens: np.ndarray) -> Iterator[slice]:
    """Cut examples, in their order, into blocks that are small enough to work on in memory."""
    start = 0
    while start < len(example_tokens):
        ends = np.cumsum(example_tokens[start : start + BLOCK_EXAMPLES])
        stop = start + max(1, int(np.searchsorted(ends, BLOCK_TOKENS, "right")))
        yield slice(start, stop)
        start = stop
