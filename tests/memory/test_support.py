"""Matches without sources, compared with a line piece by piece."""

import numpy as np
import pytest

from transformer.memory.entries import Entries, Match
from transformer.memory.lookup import MemoryLookup
from transformer.memory.marks import LEVELS, with_matches
from transformer.memory.support import PieceSupport
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.words import WordVocabulary

ENGLISH = ["open", "close", "file", "tab"]
GERMAN = ["öffnen", "schließen", "Datei", "Reiter"]
WORDS = WordVocabulary.from_words(ENGLISH + GERMAN)


@pytest.fixture
def support():
    """Each word has the embedding of its translation, and is unlike all others."""
    embeddings = 3 * np.eye(len(WORDS))
    english, german = (ids[:-1] for ids in WORDS.encode([" ".join(ENGLISH), " ".join(GERMAN)]))
    embeddings[german] = embeddings[english]
    return PieceSupport(embeddings)


class OneTopic:
    """An encoder for which all texts are alike."""

    dim = 1

    def source_vectors(self, rows):
        return np.ones((len(rows), 1), np.float32)

    target_vectors = source_vectors


def test_each_piece_says_whether_the_other_text_supports_it(support):
    matches = [Match("", "Datei schließen", 0.75), Match("", "Reiter öffnen", 0.55)]
    line = WORDS.encode(["open file"])
    (marked,) = with_matches(line, [matches], Vocabularies((WORDS, WORDS)), False, support)
    levels = [token // len(WORDS) % LEVELS for token in marked]
    assert levels[:3] == [1, 10, 10]  # open file </s>
    assert levels[3:7] == [8, 10, 1, 10]  # <s> Datei schließen </s>
    assert levels[7:] == [6, 1, 10, 10]  # <s> Reiter öffnen </s>


def test_matches_on_one_topic_are_ranked_by_their_wording(support):
    targets = ["Datei öffnen", "Datei öffnen Reiter schließen", "Datei schließen", "Reiter"]
    entries = Entries([""] * len(targets), targets)
    lookup = MemoryLookup(entries, Vocabularies((WORDS, WORDS)), 4, OneTopic(), support)
    line = WORDS.encode(["open file"])
    _, (matches,) = lookup.marked(["open file"], line)
    assert [match.target for match in matches] == targets
    overlaps = [1, 3 / 4, 2 / 3, 2 / 5]  # the end of the line counts as a piece
    scores = [(1 + 2 * overlap) / 3 for overlap in overlaps]
    assert [match.score for match in matches] == pytest.approx(scores, abs=1e-4)
    (hits,) = lookup.nearest(line, ["Datei öffnen"])  # a training example, with its own target
    assert [hit.entry for hit in hits] == [1, 2, 3]


def test_texts_with_opposite_pieces_do_not_overlap():
    assert PieceSupport(np.array([[1.0], [-1.0]])).overlap([0], [1]) == pytest.approx(0, abs=1e-5)
