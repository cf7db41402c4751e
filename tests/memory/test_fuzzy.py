import numpy as np
import pytest

from transformer.memory import fuzzy, vectors
from transformer.memory.entries import Match
from transformer.memory.fuzzy import FuzzyIndex
from transformer.memory.marks import LEVELS, with_matches
from transformer.memory.vectors import VectorIndex
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.words import WordVocabulary


@pytest.fixture(params=["indexed", "new"])
def index_of(request, monkeypatch):
    monkeypatch.setattr(fuzzy, "MOST_UNINDEXED", 0 if request.param == "indexed" else 10**6)
    return FuzzyIndex


def test_the_score_is_the_mean_of_words_and_characters(index_of):
    index = index_of(["open the file", "Open the files", "nothing alike at all, really", ""])
    found = index.find("open the file", 4)
    assert [each.entry for each in found] == [0, 1]
    assert [each.score for each in found] == pytest.approx([1, (2 / 3 + 12 / 14) / 2])
    assert index.find("", 4) == []


def test_the_newest_wins_a_tie_and_hides_older_ones_with_its_source(index_of):
    sources = ["save file a", "save file b", "save file a", "save file c"]
    assert [each.entry for each in index_of(sources).find("save file x", 4)] == [3, 2, 1]


def test_a_line_can_rule_out_its_own_source(index_of):
    index = index_of(["save file a", "save file b", "save file a"])
    assert [each.entry for each in index.find("save file a", 4, exclude_identical=True)] == [1]


def test_scripts_without_spaces_match_by_character(index_of):
    ((entry, score),) = index_of(["无法打开文件", "今天天气很好"]).find("无法保存文件", 4)
    assert (entry, score) == (0, pytest.approx(4 / 6))


def test_the_index_finds_what_a_full_search_does_as_it_grows(monkeypatch):
    monkeypatch.setattr(fuzzy, "MOST_UNINDEXED", 100)
    monkeypatch.setattr(fuzzy, "CANDIDATES", 20)
    rng, sources = np.random.default_rng(0), []
    index = FuzzyIndex(sources)
    for more in (1500, 50, 400):
        sources += [" ".join(f"w{n}" for n in rng.zipf(1.3, 9)) for _ in range(more)]
        for source in sources[-20:]:
            line = source.replace(" ", " new ", 2)
            assert index.find(line, 1) == index.find_exhaustively(line, 1) != []


@pytest.mark.parametrize("most_exact", [10**6, 100])
def test_a_vector_finds_itself_exactly_and_by_faiss(monkeypatch, most_exact):
    monkeypatch.setattr(vectors, "MOST_EXACT", most_exact)
    points = np.random.default_rng(0).normal(size=(2000, 8)).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    index = VectorIndex(8)
    assert index.find(points[:1], 2) == [[]]
    index.add(points[:1900])
    index.add(points[1900:])
    found = index.find(points[::50], 2)
    assert [best.entry for best, _ in found] == list(range(0, 2000, 50))
    assert all(best.score == pytest.approx(1) and best.score > next.score for best, next in found)


def test_marks_say_what_is_new_and_what_is_gone():
    words = WordVocabulary.from_words(["open", "close", "file", "Datei", "öffnen"])
    source, match = words.encode(["close file"])[0], Match("open file", "Datei öffnen", 0.55)
    plain, marked = with_matches([source, source], [[], [match]], Vocabularies((words, words)))
    assert plain == source
    marks, ids = np.divmod(marked, len(words))
    start, end = words.pieces[words.start], words.pieces[words.end]
    pieces = ["close", "file", end, "open", start, "Datei", "öffnen", end]
    assert [words.pieces[id_] for id_ in ids] == pieces
    assert (marks // LEVELS).tolist() == [1, 0, 0, 3, 3, 2, 2, 2]
    assert set(marks % LEVELS) == {6}
