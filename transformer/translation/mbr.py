"""Minimum Bayes risk decoding: prefer the candidate that agrees best with the others, by chrF.

sacreBLEU would count the n-grams of each pair of candidates in Python. Here one matrix product for
each order gives the matches of all pairs. The tests compare the two.
"""

from collections.abc import Iterator, Sequence

import numpy as np

ORDERS = 6  # chrF's longest character n-gram
BETA = 2  # how many times as much recall counts as precision
CODE_POINTS = 0x110000


def by_agreement(candidates: Sequence[str]) -> list[int]:
    """Rank the indices of candidates by their mean chrF against the others. Ties keep their order.

    A text that occurs several times is a reference as many times.
    """
    texts = list(dict.fromkeys(candidates))
    if len(texts) < 2:
        return list(range(len(candidates)))
    row_of_text = {text: row for row, text in enumerate(texts)}
    rows = np.array([row_of_text[text] for text in candidates])
    scores = pairwise_chrf(texts)
    agreement = scores @ np.bincount(rows) - scores.diagonal()
    ranking: list[int] = np.argsort(-agreement[rows].round(6), kind="stable").tolist()
    return ranking


def pairwise_chrf(texts: Sequence[str]) -> np.ndarray:
    """Return the sentence chrF of each text against each: (hypotheses, references), 0 to 100."""
    unspaced = ["".join(text.split()) for text in texts]
    lengths = np.array([len(text) for text in unspaced])
    # An order that either text is too short for has no matches, and does not count.
    orders = np.minimum.outer(lengths, lengths).clip(1, ORDERS)
    precision = np.zeros(orders.shape)
    for order, matches in enumerate(_matches_by_order(unspaced, lengths), 1):
        ngrams = np.maximum(lengths - order + 1, 0)
        np.fill_diagonal(matches, ngrams)
        precision += matches / np.maximum(ngrams, 1)[:, None]
    precision /= orders
    recall = precision.T
    denominator = np.maximum(BETA**2 * precision + recall, np.finfo(float).tiny)
    scores: np.ndarray = 100 * (1 + BETA**2) * precision * recall / denominator
    return scores


def _matches_by_order(texts: Sequence[str], lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, for n from 1 on, how many n-grams each two different texts share: (texts, texts)."""
    characters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    ends = lengths.cumsum()
    # Of each n-gram: where it starts, its text, and a number that it shares with equal n-grams
    starts = np.arange(len(characters))
    rows = np.repeat(np.arange(len(texts)), lengths)
    numbers = np.zeros(len(characters), np.int64)
    for offset in range(ORDERS):
        fitting = np.flatnonzero(starts + offset < ends[rows])
        keys = numbers[fitting] * CODE_POINTS + characters[starts[fitting] + offset]
        order = keys.argsort(kind="stable")  # so equal n-grams stay sorted by their text
        starts = starts[fitting[order]]
        rows = rows[fitting[order]]
        numbers = _run_starts(keys[order])

        # The k-th occurrence of an n-gram in a text matches the k-th in another, so each gets a
        # column. Those that only one text has are left out.
        occurrences = np.arange(len(rows)) - _run_starts(numbers * len(texts) + rows)
        columns = numbers + occurrences
        is_shared = np.bincount(columns) > 1
        kept = is_shared[columns]
        present = np.zeros((len(texts), is_shared.sum()), np.float32)
        present[rows[kept], is_shared.cumsum()[columns[kept]] - 1] = 1
        yield present @ present.T


def _run_starts(values: np.ndarray) -> np.ndarray:
    """Return, for each of some sorted values, the index of the first that equals it."""
    starts = np.arange(len(values))
    starts[1:] *= values[1:] != values[:-1]
    return np.maximum.accumulate(starts)
