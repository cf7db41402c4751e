"""The signs of junk that need no learning."""

from transformer.data.preparation.cleaning.features import Pairs
from transformer.data.preparation.cleaning.junk import is_junk


def test_boilerplate_beside_a_sentence_is_junk_and_a_number_beside_its_words_is_not():
    sentence = "Das Fest wurde wegen des Wetters abgesagt."
    boilerplate = "http://example.org/a ### <br>"
    pairs = Pairs.of(
        [sentence, boilerplate, "eine Million Euro"], [boilerplate, sentence, "1 000 000 €"]
    )
    assert is_junk(pairs).tolist() == [True, True, False]
