"""Which source word a translated word comes from: the one without which it is least likely.

That asks nothing of a model but its scores, so it serves pretrained models and ensembles too.
"""

import re
from collections.abc import Callable

import numpy as np

from ..text.lines import UNSPACED
from ..text.splitting import Row
from ..vocabulary.base import Vocabulary

MIN_LOSS = 0.1  # of log-probability, for a word to count as aligned
# In scripts without spaces, each character counts as a word.
WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\S)+")
# Gives the log-probabilities of some target ids, and of the end token, after each of some rows.
Score = Callable[[list[Row], list[int]], list[np.ndarray]]


def align(row: Row, translation: str, target: Vocabulary, score: Score) -> list[tuple[int, int]]:
    """Return pairs of a word of the first source and a word of the translation, both from 0.

    Args:
        row: The sources.
        translation: Their translation.
        target: The target's vocabulary.
        score: Asks the model.
    """
    source, *others = row
    ablated = [source[: word.start()] + source[word.end() :] for word in WORD.finditer(source)]
    words = WORD.findall(translation)
    if not ablated or not words:
        return []
    ids = target.encode([translation])[0][:-1]
    with_all, *without_one = score([row, *((text, *others) for text in ablated)], ids)

    word_of_token = _word_indices(ids, words, target)
    losses = np.array(  # (source words, target words)
        [
            np.bincount(word_of_token, (with_all - logprobs)[:-1], len(words))
            for logprobs in without_one
        ]
    )
    return [
        (int(by_source_word.argmax()), index)
        for index, by_source_word in enumerate(losses.T)
        if by_source_word.max() > MIN_LOSS
    ]


def _word_indices(ids: list[int], words: list[str], target: Vocabulary) -> np.ndarray:
    """Return, for each token, the index of the word in which its first character lies."""
    texts_before = target.decode([ids[:count] for count in range(len(ids))])
    # Spaces are not counted, and neither is a character that is only begun.
    token_starts = [
        len("".join(target.detokenize(text).rstrip("\ufffd").split())) for text in texts_before
    ]
    word_ends = np.cumsum([len(word) for word in words])
    return np.searchsorted(word_ends, token_starts, "right").clip(max=len(words) - 1)
