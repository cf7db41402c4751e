"""Parallel text of any size: made-up words with Zipf frequencies, and correlated lengths."""

import string
from pathlib import Path

import numpy as np

WORDS = 100_000
BLOCK = 100_000


def write_pairs(stem: Path, pairs: int, mean_words: int, seed: int = 0) -> list[Path]:
    paths = [stem.with_suffix(".src"), stem.with_suffix(".tgt")]
    if all(path.exists() for path in paths):
        return paths
    rng = np.random.default_rng(0)
    letters = np.array(list(string.ascii_lowercase + "äöé"))
    sizes = 2 + np.log(np.arange(1, WORDS + 1)).astype(int) // 2  # frequent words are short
    for side, path in enumerate(paths):
        words = ["".join(rng.choice(letters, size)) for size in sizes]
        table = np.array([word + gap for word in words for gap in " \n"], object)
        lengths_rng, words_rng = (np.random.default_rng([seed, key]) for key in (2, side))
        partial = path.with_suffix(".partial")
        with partial.open("w", encoding="utf-8") as file:
            for start in range(0, pairs, BLOCK):
                count = min(BLOCK, pairs - start)
                means = lengths_rng.gamma(4, mean_words / 4, count)
                lengths = np.maximum(1, np.rint(means * words_rng.normal(1, 0.1, count))).astype(
                    int
                )
                ids = 2 * ((WORDS ** words_rng.random(lengths.sum())).astype(int) - 1)
                ids[lengths.cumsum() - 1] += 1
                file.write("".join(table[ids].tolist()))
        partial.rename(path)
    return paths
