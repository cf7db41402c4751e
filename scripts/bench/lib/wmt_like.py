"""Generated examples with the lengths of WMT's English and German, and a model for them."""

from collections.abc import Iterator

import numpy as np
import torch

from transformer.config import ModelConfig
from transformer.data.sequences import Sequences
from transformer.model.transformer import Transformer
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.words import WordVocabulary

SPECIALS = 4


def network_for(settings: ModelConfig, vocabulary_size: int) -> Transformer:
    words = WordVocabulary.from_words([f"w{n}" for n in range(vocabulary_size - SPECIALS)])
    torch.manual_seed(0)
    network = Transformer(settings, Vocabularies((words, words)))
    network.initialize()
    return network.train()


def batches(tokens: int, vocabulary_size: int) -> Iterator[list[Sequences]]:
    """As stored: examples of much the same length, 30 on average, with about `tokens` a side."""
    rng = np.random.default_rng(0)
    while True:
        length = min(250, 2 + rng.gamma(4, 8))  # weighted by tokens, as batches are
        shape = (2, max(1, round(tokens / length)))
        sides = np.maximum(2, np.rint(length * rng.normal(1, 0.08, shape))).astype(int)
        yield [
            Sequences.from_lists(
                [rng.integers(SPECIALS, vocabulary_size, n).tolist() for n in side]
            )
            for side in sides
        ]


def joined(stored: list[list[Sequences]]) -> list[Sequences]:
    return [Sequences.joined(side) for side in zip(*stored, strict=True)]
