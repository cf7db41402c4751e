"""The dictionary that denoising learns from the training pairs."""

from collections import Counter
from itertools import permutations

from transformer.data import dictionary
from transformer.data.dictionary import WORD, Dictionary

PHRASES = {"dom": "das Haus", "kócka": "Katze", "wuknik": "Schüler", "spi": "schläft", "tam": "da"}
PAIRS = [
    (" ".join(PHRASES[word] for word in (second, first, third)) + ".", f"{first} {second} {third}.")
    for first, second, third in permutations(PHRASES, 3)
]


def test_words_find_their_phrases_in_another_order_and_new_forms_by_their_stem():
    learned = Dictionary(PAIRS)
    for word, phrase in PHRASES.items():
        assert Counter(learned.phrases(word.title())).most_common(1)[0][0] == phrase
    assert learned.phrases("wuknikoju") == learned.phrases("wuknik")
    assert not learned.phrases("pjas")


def test_only_the_shortest_pairs_are_aligned_and_none_will_do(monkeypatch):
    monkeypatch.setattr(dictionary, "MAX_CELLS", 3)
    learned = Dictionary([("a b", "c d"), ("!", "?"), ("Hund", "pjas")])
    assert learned.phrases("pjas") == ["Hund"] and not learned.phrases("c")
    assert not Dictionary([]).phrases("pjas")


def test_a_word_keeps_its_marks_and_a_script_without_spaces_has_one_in_each_character():
    assert WORD.findall("नमस्ते, e\u0331' 京都。ok") == ["नमस्ते", "e\u0331", "京", "都", "ok"]
