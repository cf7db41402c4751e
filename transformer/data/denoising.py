"""The noise that makes a source of a monolingual line, which the model learns to restore.

Words are hidden and shuffled, as in Lample et al. (2018). Most of those that the training pairs
have are also replaced by source words, as in dictionary denoising (Reid and Artetxe, 2022). The
source then looks much like a real one, so what the model learns carries over to translation.
"""

import math
from collections.abc import Iterator

import numpy as np
import regex

from ..config import TrainConfig
from .dataset import Split
from .dictionary import WORD, Dictionary
from .sequences import Sequences

MASK = "<mask>"
SHUFFLE_WINDOW = 2  # a word moves by fewer places than this
DICTIONARY_TOKENS = 1_000_000  # of the pairs that a dictionary is learned from


class Denoising:
    """Makes the sources of a training split's monolingual batches.

    Args:
        split: The training split.
        config: The settings of the noise.
        max_length: The most tokens that the model takes on a side, if it has such a limit.
    """

    def __init__(self, split: Split, config: TrainConfig, max_length: int | None = None) -> None:
        self._split = split
        self._config = config
        self._max_length = max_length
        languages = {corpus.target_lang for corpus in split.corpora if corpus.monolingual}
        self._dictionaries = {
            language: Dictionary(_pairs_into(language, split) if config.mono_replace else ())
            for language in languages
        }

    def apply(
        self, sides: list[Sequences], corpus: int, random: np.random.Generator
    ) -> list[Sequences]:
        """Give a stored batch of this corpus noisy sources, unless those would be too long."""
        facts = self._split.corpora[corpus]
        vocabularies = self._split.vocabularies.with_language_tag(facts.language_tag)
        dictionary = self._dictionaries[facts.target_lang]
        lines = vocabularies.target.decode([ids[:-1] for ids in sides[-1].to_lists()])
        noisy_lines = [self._add_noise(line, dictionary, random) for line in lines]
        (rows,) = vocabularies.encode([noisy_lines], facts.tag)
        if self._max_length and max(map(len, rows)) > self._max_length:
            return sides
        return [Sequences.from_lists(rows), sides[-1]]

    def _add_noise(self, line: str, dictionary: Dictionary, random: np.random.Generator) -> str:
        def replacement(word: regex.Match[str]) -> str:
            phrases = dictionary.phrases(word[0])
            if phrases and random.random() < self._config.mono_replace:
                return phrases[int(random.integers(len(phrases)))]
            return f" {MASK}" if random.random() < self._config.mono_mask else word[0]

        words = [WORD.sub(replacement, word) for word in line.split()]
        places = np.arange(len(words)) + SHUFFLE_WINDOW * random.random(len(words))
        places[-1:] = math.inf  # the last word has the line's closing mark
        text = " ".join(" ".join(words[index] for index in np.argsort(places)).split())
        return text[:1].upper() + text[1:] if line[:1].isupper() else text


def _pairs_into(language: str | None, split: Split) -> Iterator[tuple[str, str]]:
    """Decode an even sample of the pairs whose targets are in this language."""
    batches = [
        index
        for corpus, facts in enumerate(split.corpora)
        if facts.target_lang == language and not facts.monolingual
        for index in range(*split.corpus_bounds[corpus : corpus + 2])
    ]
    step = max(1, math.ceil(split.target_tokens[batches].sum() / DICTIONARY_TOKENS))
    for index in batches[::step]:
        prefix_lengths = split.prefix_lengths[split.corpus_of(index)]
        sources, targets = (
            vocabulary.decode([ids[prefix_length:-1] for ids in side.to_lists()])
            for vocabulary, side, prefix_length in zip(
                split.vocabularies.sides, split.batch(index), prefix_lengths, strict=True
            )
        )
        yield from zip(sources, targets, strict=True)
