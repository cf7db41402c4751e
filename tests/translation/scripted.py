"""A model whose translations a test dictates, as a function of text. It does not use torch."""

from functools import cache

import numpy as np

from transformer import Translator
from transformer.model.info import ModelInfo
from transformer.search.engine import SCORING, Hypothesis
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.subwords import SubwordVocabulary


class ScriptedEngine:
    """It writes `script(source)`, and finds any other target far less likely."""

    name = "the script"
    features = (SCORING, "beam", "nbest", "max_length")
    max_positions = None

    def __init__(self, script, vocabulary):
        self.script = script
        self.vocabulary = vocabulary

    def positions_before_target(self, source_lengths):
        return 0

    def search(self, requests, settings, between_steps=None):
        return [[Hypothesis(self._target(each.sources[0])[:-1], -1.0, -1.0)] for each in requests]

    def score(self, examples, batch_tokens=None):
        return [
            np.full(len(target), -0.1 if target == self._target(source) else -5.0)
            for source, *_, target in examples
        ]

    def _target(self, source):
        (text,) = self.vocabulary.decode([source[:-1]])
        return self.vocabulary.encode([self.script(text)])[0]


@cache
def any_text():
    """A vocabulary that spells everything."""
    return SubwordVocabulary.learn(["we go and you stay"], 300, "bpe", [])


def scripted_translator(script, vocabulary=None, tags=None, **info):
    vocabulary = vocabulary or any_text()
    return Translator(
        ScriptedEngine(script, vocabulary),
        Vocabularies((vocabulary, vocabulary), tags=tags),
        ModelInfo(longest_source=200, **info),
    )
