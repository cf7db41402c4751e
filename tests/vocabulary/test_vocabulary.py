import pytest
from hypothesis import example, given

from tests.corpus.test_reading import sentences
from tests.helpers import read_lines
from transformer import InputError
from transformer.text.whitespace import Whitespace
from transformer.vocabulary.subwords import SubwordVocabulary
from transformer.vocabulary.words import WordVocabulary

LAYOUT = Whitespace(layout=True)
CODE = ["def f(x):\n    if x:\n\t\treturn  1\n\n    return x", "    x = 1\n", " a\n b", "a b"]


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


@pytest.mark.parametrize("algorithm", ["bpe", "unigram", "char", "words"])
def test_layout_is_learned_and_may_be_written(algorithm):
    if algorithm == "words":
        learned = WordVocabulary.learn(CODE, 400, [], join_bpe=True)
    else:
        learned = SubwordVocabulary.learn(CODE * 9, 400, algorithm, [], layout=True)
    vocabulary = learned.with_whitespace(LAYOUT)
    assert [vocabulary.detokenize(vocabulary.round_trip(text)) for text in CODE] == CODE
    spellings = vocabulary.spellings()
    ids = vocabulary.encode(CODE)[0]
    assert all(spellings[index].decode().isprintable() for index in ids)
    assert not any(vocabulary.pieces[index].startswith("<0x") for index in ids)


def test_a_vocabulary_of_single_lines_takes_layout_with_the_same_ids(subwords):
    indenting = subwords.with_whitespace(LAYOUT)
    assert [indenting.round_trip(text) for text in CODE] == CODE
    assert indenting.fingerprint == subwords.fingerprint
    assert indenting.encode(["Ich will."]) == subwords.encode(["Ich will."])
    assert not subwords.whitespace.layout
