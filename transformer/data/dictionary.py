"""A rough dictionary, learned from sentence pairs by IBM Model 1 (Brown et al., 1993).

It uses only arithmetic that is exact to the last bit, so it is the same on every machine.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from ..text.lines import UNSPACED

Words = tuple[list[str], list[str]]  # of a source and its target

WORD = regex.compile(rf"(?=\w){UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\w)+")
STEM_LETTERS = 5  # words that start alike are aligned as one, as most forms are rare
ITERATIONS = 6
DIAGONAL_TENSION = 4  # how much less likely a link is, the further apart its words lie
MAX_PHRASE_WORDS = 3
MAX_CELLS = 3_000_000  # see `_align`; each takes about 100 bytes


class Dictionary:
    """Gives the source phrases that a target word has stood for.

    Args:
        pairs: Sources and their targets.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        sentences = _shortest(
            [(WORD.findall(source), WORD.findall(target)) for source, target in pairs]
        )
        inner_words = {word for source, _ in sentences for word in source[1:]}
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for (source, target), links in zip(sentences, _align(sentences), strict=True):
            if source[0].lower() in inner_words:  # so its capital is only the sentence's
                source[0] = source[0].lower()
            phrases: list[list[str]] = [[] for _ in target]
            for word, link in zip(source, links, strict=True):
                phrases[link].append(word)
            for word, phrase in zip(target, phrases, strict=True):
                if len(phrase) <= MAX_PHRASE_WORDS:
                    self._by_word[word.lower()].append(" ".join(phrase))
                    self._by_stem[_stem(word)].append(" ".join(phrase))

    def phrases(self, word: str) -> Sequence[str]:
        """Return a phrase, perhaps empty, for each occurrence of the word, or else of its stem."""
        return self._by_word.get(word.lower()) or self._by_stem.get(_stem(word)) or ()


def _stem(word: str) -> str:
    return word.lower()[:STEM_LETTERS]


def _shortest(sentences: Sequence[Words]) -> list[Words]:
    """Keep as many pairs as may be aligned. The short ones are the cheapest and the clearest."""
    cells = np.array([len(source) * len(target) for source, target in sentences], np.int64)
    order = np.argsort(cells, kind="stable")
    kept = np.sort(order[cells[order].cumsum() <= MAX_CELLS])
    return [sentences[index] for index in kept if cells[index]]


def _align(sentences: Sequence[Words]) -> list[list[int]]:
    """Return, for each word of each source, the index of the target word that explains it best."""
    if not sentences:
        return []
    ids: dict[str, int] = {}
    # A *cell* is a source word and a target word of one pair. A source word's cells are adjacent.
    source_ids = []
    target_ids = []
    distances = []
    for sentence in sentences:
        source, target = (
            np.array([ids.setdefault(_stem(word), len(ids)) for word in side]) for side in sentence
        )
        source_ids.append(np.repeat(source, len(target)))
        target_ids.append(np.tile(target, len(source)))
        distances.append(np.abs(_places(len(source))[:, None] - _places(len(target))).ravel())
    widths = [len(target) for source, target in sentences for _ in source]
    word_of_cell = np.repeat(np.arange(len(widths)), widths)
    keys = np.concatenate(target_ids).astype(np.int64) * len(ids) + np.concatenate(source_ids)
    entries, entry_of_cell = np.unique(keys, return_inverse=True)
    target_of_entry = entries // len(ids)
    prior = 1 / np.square(1 + DIAGONAL_TENSION * np.concatenate(distances))

    scores = prior
    for _ in range(ITERATIONS):
        posterior = scores / np.bincount(word_of_cell, scores)[word_of_cell]
        counts = np.bincount(entry_of_cell, posterior)
        # The added count keeps a rare word from explaining all the words around it.
        totals = np.bincount(target_of_entry, counts) + 1
        scores = prior * (counts / totals[target_of_entry])[entry_of_cell]

    ends = np.cumsum([len(source) * len(target) for source, target in sentences])
    return [
        cells.reshape(len(source), -1).argmax(1).tolist()
        for cells, (source, _) in zip(np.split(scores, ends[:-1]), sentences, strict=True)
    ]


def _places(words: int) -> np.ndarray:
    """Return where each of so many words lies in its sentence, from 0 to 1."""
    return (np.arange(words) + 0.5) / words
