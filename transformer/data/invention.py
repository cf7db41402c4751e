"""Made-up words. A model cannot learn them by heart, so it learns to copy them."""

from collections.abc import Iterator

import numpy as np

from ..text.lines import normalize

Pair = tuple[str, str]
NAMES, NUMBERS = 0.2, 0.1  # their shares among the made-up words
MOST_WORDS = 3  # for one pair


def with_new_words(pairs: list[Pair], random: np.random.Generator) -> Iterator[Pair]:
    """Each pair gains a word or a few, equally far into both lines."""
    words = [word.lower() for source, _ in pairs for word in source.split() if word.isalpha()]
    for source, target in pairs:
        for _ in range(random.integers(1, MOST_WORDS + 1)):
            word, place = _new_word(words, random), random.random()
            source, target = _inserted(word, source, place), _inserted(word, target, place)
        yield source, target


def _new_word(words: list[str], random: np.random.Generator) -> str:
    """A number, or the start of one word and the end of another, joined at a letter of both."""
    kind, size = random.random(2)
    if kind < NUMBERS or not words:
        return str(int(10 ** (5 * size)))
    # Each is the longest of a few, as the words that a model does not know are mostly long.
    draws = random.integers(len(words), size=(2, 3))
    one, other = (max((words[at] for at in few), key=len) for few in draws)
    joints = [(i, j) for i, a in enumerate(one) for j, b in enumerate(other) if a == b and i and j]
    i, j = joints[int(size * len(joints))] if joints else (len(one) // 2, len(other) // 2)
    word = one[:i] + other[j:]
    return word.capitalize() if kind < NUMBERS + NAMES else word


def _inserted(word: str, line: str, place: float) -> str:
    words = line.split(" ")
    words.insert(int(place * len(words)), word)
    return normalize(" ".join(words), keep_no_break_spaces=True)
