"""Made-up words, for `train.new_words`. A model cannot memorise them, so it learns to copy them."""

from collections.abc import Iterator

import numpy as np

from ..text.whitespace import Whitespace

Pair = tuple[str, str]  # a source and its target

NAME_SHARE = 0.2  # of the made-up words
NUMBER_SHARE = 0.1
MAX_WORDS_PER_PAIR = 3
_ALL_WHITESPACE = Whitespace(layout=True, no_break_spaces=True)


def with_new_words(pairs: list[Pair], random: np.random.Generator) -> Iterator[Pair]:
    """Insert a few made-up words into each pair, equally far into its source and its target."""
    words = [word.lower() for source, _ in pairs for word in source.split() if word.isalpha()]
    for source, target in pairs:
        for _ in range(random.integers(1, MAX_WORDS_PER_PAIR + 1)):
            word = _make_up_word(words, random)
            relative_position = random.random()
            source = _insert_word(word, source, relative_position)
            target = _insert_word(word, target, relative_position)
        yield source, target


def _make_up_word(words: list[str], random: np.random.Generator) -> str:
    """Make up a number, or join the start of one of `words` to the end of another."""
    kind_draw = random.random()
    shape_draw = random.random()
    if kind_draw < NUMBER_SHARE or not words:
        return str(int(10 ** (5 * shape_draw)))  # of one to five digits
    # Each is the longest of three, as the words that a model does not know are mostly long.
    first_draws, second_draws = random.integers(len(words), size=(2, 3))
    first = max((words[index] for index in first_draws), key=len)
    second = max((words[index] for index in second_draws), key=len)
    # Joined at a letter that both have, the result is easier to pronounce.
    joints = [
        (stop, start)
        for stop in range(1, len(first))
        for start in range(1, len(second))
        if first[stop] == second[start]
    ]
    joints = joints or [(len(first) // 2, len(second) // 2)]
    stop, start = joints[int(shape_draw * len(joints))]
    word = first[:stop] + second[start:]
    return word.capitalize() if kind_draw < NUMBER_SHARE + NAME_SHARE else word


def _insert_word(word: str, text: str, relative_position: float) -> str:
    words = text.split(" ")
    words.insert(int(relative_position * len(words)), word)
    return _ALL_WHITESPACE.normalize_target(" ".join(words))
