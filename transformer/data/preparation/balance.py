"""A vocabulary that is fair to small languages: the text that it is learned from, and its size."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from statistics import geometric_mean

import numpy as np

from .filters import SpooledCorpus

TEMPERATURE = 3  # a language with an eighth of another's text gets half as much of the sample


def balanced_sample(
    corpora: Sequence[SpooledCorpus], sides: Sequence[int], max_bytes: int, seed: int
) -> Iterator[str]:
    """Yield up to about `max_bytes` of these sides, with the lines of small languages repeated."""
    texts = []
    sizes: Counter[str] = Counter()
    for corpus in corpora:
        assert corpus.languages
        for side in sides[:1] if corpus.monolingual else sides:
            is_target = side == len(corpus.spool.paths) - 1
            language = corpus.languages[is_target]
            texts.append((corpus, side, language))
            sizes[language] += corpus.spool.size(side)
    largest = max(sizes.values())
    copies = {code: (size / largest) ** (1 / TEMPERATURE - 1) for code, size in sizes.items()}
    scale = min(1.0, max_bytes / sum(copies[code] * size for code, size in sizes.items()))
    for index, (corpus, side, language) in enumerate(texts):
        chances = np.random.default_rng([seed, index]).random(len(corpus.reasons), np.float32)
        counts = (scale * copies[language] + chances).astype(np.int32) * corpus.kept
        lines = corpus.spool.lines(side, counts > 0)
        for line, count in zip(lines, counts[counts > 0].tolist(), strict=True):
            yield from repeat(line, count)


def counted_share(corpora: Sequence[SpooledCorpus]) -> float:
    """Return the share of the text that counts towards the size of the vocabulary.

    A piece is learned for a direction only from that direction's pairs. So monolingual text does
    not count, and every language pair counts as one of middling size.
    """
    pair_sizes: Counter[frozenset[str]] = Counter()
    total = 0
    for corpus in corpora:
        size = sum(map(corpus.spool.size, range(len(corpus.spool.paths))))
        total += size
        if not corpus.monolingual:
            pair_sizes[frozenset(corpus.languages or ())] += size
    return len(pair_sizes) * geometric_mean(pair_sizes.values()) / total
