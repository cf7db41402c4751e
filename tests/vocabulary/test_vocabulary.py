import pytest
from hypothesis import example, given

from tests.corpus.test_reading import sentences
from tests.helpers import read_lines
from transformer import InputError
from transformer.vocabulary.subwords import SubwordVocabulary
from transformer.vocabulary.words import WordVocabulary


@pytest.fixture(scope="module", params=["bpe", "unigram"])
def subwords(request, text):
    return SubwordVocabulary.learn(read_lines(text["train"][1]), 400, request.param, ["<bt>"])


@given(line=sentences)
@example(line="a ▁b▁ ▁ m² ！ </s> <unk> <0x0A> x<bt> \u200c👩\u200d🔬")
def test_subwords_round_trip(subwords, line):
    (ids,) = subwords.encode([line])
    assert ids.index(subwords.end) == len(ids) - 1
    assert not set(ids) & set(subwords.unwritable)
    assert subwords.decode([ids[:-1]]) == [line]


@given(line=sentences)
@example(line="</s> <pad> <unk>")
def test_known_words_round_trip(line):
    words = WordVocabulary.learn([line], 1000, [], join_bpe=True)
    (ids,) = words.encode([line])
    assert min(ids[:-1], default=4) >= 4
    assert words.decode([ids[:-1]]) == [line]


def test_a_tag_is_one_piece(subwords):
    assert subwords.encode(["<bt> Ich"])[0][1:] == subwords.encode(["Ich"])[0]


def test_a_newline_byte_cannot_break_a_line(subwords):
    newline, word = subwords.pieces.index("<0x0A>"), subwords.encode(["Ich"])[0][:-1]
    assert subwords.detokenize(subwords.decode([[*word, newline, *word]])[0]) == "Ich Ich"
    assert newline in subwords.blank_ids


def test_sizes_that_do_not_suit_the_text():
    assert len(SubwordVocabulary.learn(["a b " * 3000], 50_000, "bpe", [])) < 300
    with pytest.raises(InputError, match=r"too small.*need 263"):
        SubwordVocabulary.learn(["a b"], 100, "bpe", [])


def test_bpe_marks_are_joined_on_request():
    assert WordVocabulary.from_words([]).detokenize("Ha@@ us a@@b en@@") == "Haus a@@b en"
    assert WordVocabulary.from_words([], join_bpe=False).detokenize("Ha@@ us") == "Ha@@ us"
