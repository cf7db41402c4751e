"""Which source word a translated word comes from: the one without which it is least likely.

That asks nothing of a model but its scores, so it serves pretrained models and ensembles too.
"""

import re
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from ..text.lines import UNSPACED
from ..text.splitting import Row
from ..vocabulary.base import Vocabulary

LEAST_LOSS = 0.1  # of log-probability, for a word to count as aligned
WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\S)+")
Scores = Callable[[list[Row], str], list[np.ndarray]]  # of a target's tokens, given each row


def align(row: Row, text: str, target: Vocabulary, scores: Scores) -> list[tuple[int, int]]:
    """Pairs of a word of the first source and a word of `text`, both from 0."""
    source, words = row[0], WORD.findall(text)
    gaps = [source[: word.start()] + source[word.end() :] for word in WORD.finditer(source)]
    if not gaps or not words:
        return []
    whole, *without = scores([row, *((gap, *row[1:]) for gap in gaps)], text)
    # A token belongs to the word in which its first character lies.
    ids = target.encode([text])[0][:-1]
    before = target.decode([ids[:count] for count in range(len(ids))])
    done = [len("".join(target.detokenize(each).rstrip("\ufffd").split())) for each in before]
    owners = np.searchsorted(list(accumulate(map(len, words))), done, "right").clip(
        max=len(words) - 1
    )
    losses = np.array([np.bincount(owners, (whole - each)[:-1], len(words)) for each in without])
    return [
        (int(column.argmax()), at)
        for at, column in enumerate(losses.T)
        if column.max() > LEAST_LOSS
    ]
