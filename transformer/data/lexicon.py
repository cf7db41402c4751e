"""How often each source piece is translated by each target piece, by IBM Model 1.

A *link* is a source token and a target token of the same example. The corpus is read once, a block
at a time. Each block gets a few rounds of expectation and maximisation on top of the counts so far.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .dataset import Split
from .sequences import Sequences, offsets_of

BLOCK_LINKS = 4_000_000
MAX_LINKS = 400_000_000  # of a larger corpus, a random part is read
ROUNDS = 3
MIN_COUNT = 0.01  # a pair with less is forgotten after its block, which keeps the table small


class Lexicon(NamedTuple):
    """Pairs of pieces, sorted by source and then by target. Each field is (pairs,)."""

    sources: np.ndarray
    targets: np.ndarray
    counts: np.ndarray  # the expected number of times that the source gave the target


def learn_lexicon(split: Split) -> Lexicon:
    """Align the first source of a split with its target. The end token takes what nothing gives."""
    size = len(split.vocabularies.target)
    pairs = np.zeros(0, np.int64)  # source * size + target
    counts: np.ndarray = np.zeros(0)
    for source, target in _blocks(split):
        link_sources, link_tokens = _links(source, target)
        links = link_sources * size + target.tokens[link_tokens]
        pairs, indices = np.unique(np.concatenate([pairs, links]), return_inverse=True)
        earlier = np.bincount(indices[: len(counts)], counts, len(pairs))
        link_pairs = indices[len(counts) :]
        pair_sources = pairs // size

        weights = np.ones(len(links))
        for _ in range(ROUNDS + 1):
            shares = weights / np.bincount(link_tokens, weights)[link_tokens]
            counts = earlier + np.bincount(link_pairs, shares, len(pairs))
            probabilities = counts / np.bincount(pair_sources, counts)[pair_sources]
            weights = probabilities[link_pairs]
        pairs = pairs[counts >= MIN_COUNT]
        counts = counts[counts >= MIN_COUNT]
    return Lexicon(pairs // size, pairs % size, counts)


def _blocks(split: Split) -> Iterator[tuple[Sequences, Sequences]]:
    """Yield the sources and targets of random batches, in blocks. None is monolingual."""
    translated = [index for index in range(len(split)) if split.rows(index).start < split.pairs]
    order = np.random.default_rng(0).permutation(translated)
    links = np.cumsum((split.tokens[0] * split.tokens[-1] // split.examples)[order])
    links = links[: np.searchsorted(links, MAX_LINKS) + 1]
    block_starts = np.flatnonzero(np.diff(links // BLOCK_LINKS)) + 1
    for indices in np.split(order[: len(links)], block_starts):
        batches = [split.batch(index) for index in indices]
        sides = [Sequences.joined(side) for side in zip(*batches, strict=True)]
        yield sides[0], sides[-1]


def _links(source: Sequences, target: Sequences) -> tuple[np.ndarray, np.ndarray]:
    """Return each link's source piece, and the index of its target token."""
    examples = np.repeat(np.arange(len(target)), target.lengths)  # of each target token
    link_tokens = np.repeat(np.arange(len(examples)), source.lengths[examples])
    first_links = offsets_of(source.lengths[examples])
    positions = np.arange(len(link_tokens)) - first_links[link_tokens]
    link_sources = source.tokens[source.offsets[examples][link_tokens] + positions]
    return link_sources.astype(np.int64), link_tokens
