"""Matches without sources, compared with a line piece by piece."""

import numpy as np

from transformer.memory.entries import Match
from transformer.memory.marks import LEVELS, with_matches
from transformer.memory.support import PieceSupport
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.words import WordVocabulary

ENGLISH = ["open", "close", "file", "tab"]
GERMAN = ["öffnen", "schließen", "Datei", "Reiter"]
WORDS = WordVocabulary.from_words(ENGLISH + GERMAN)


def test_each_piece_says_whether_the_other_text_supports_it():
    embeddings = 3 * np.eye(len(WORDS))
    english, german = (ids[:-1] for ids in WORDS.encode([" ".join(ENGLISH), " ".join(GERMAN)]))
    embeddings[german] = embeddings[english]
    matches = [Match("", "Datei schließen", 0.75), Match("", "Reiter öffnen", 0.55)]
    line = WORDS.encode(["open file"])
    support = PieceSupport(embeddings)
    (marked,) = with_matches(line, [matches], Vocabularies((WORDS, WORDS)), False, support)
    levels = [token // len(WORDS) % LEVELS for token in marked]
    assert levels[:3] == [1, 10, 10]  # open file </s>
    assert levels[3:7] == [8, 10, 1, 10]  # <s> Datei schließen </s>
    assert levels[7:] == [6, 1, 10, 10]  # <s> Reiter öffnen </s>
