"""Placeholders and terms come out right whatever the model: here, an untrained one."""

import re
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import PLAIN, read_lines, toy_network
from tests.translation.scripted import scripted_translator
from transformer import InputError, Translator
from transformer.config import ModelConfig
from transformer.log import WarningCounter
from transformer.model.file import Model
from transformer.model.info import ModelInfo
from transformer.model.transformer import Transformer
from transformer.text.codes import Role
from transformer.text.placeholders import Finder
from transformer.translation.masking import Item, Masks
from transformer.translation.protection import Protection
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.subwords import SubwordVocabulary

UNNUMBERED = ["%s", "%d", "%.2f"]
OTHERS = [
    "%1$s",
    "{name}",
    "{0}",
    "https://example.org/a?b=1",
    "me@example.org",
    "👍",
    "#42",
    "<br/>",
]
GLOSSARY = {"pear": "Birne", "blue jay": "Blauhäher", "plum": "李"}
WORDS = st.sampled_from(["we", "will", "sell", "48", "now.", "\n", *GLOSSARY, *UNNUMBERED, *OTHERS])
MARKED_UP = st.recursive(
    st.lists(WORDS, min_size=1, max_size=3).map(" ".join),
    lambda inner: st.builds("<{0}>{1}</{0}> {2}".format, st.sampled_from("bi"), inner, inner),
    max_leaves=3,
)


def translator_of(network):
    model = Model(network, ModelInfo(longest_source=60, single_sentences=True))
    return Translator.from_models([model], PLAIN)


@pytest.fixture(scope="module")
def untrained(text):
    pieces = SubwordVocabulary.learn(read_lines(text["train"][1]), 400, "bpe", [])
    torch.manual_seed(0)
    shape = ModelConfig(dim=8, ffn_dim=8, heads=1, encoder_layers=1, decoder_layers=1)
    network = Transformer(shape, Vocabularies((pieces, pieces)))
    network.initialize()
    return translator_of(network)


def assert_guarantees(source, output):
    wanted, found = ([each.text for each in Finder([r"#\d+"])(text)] for text in (source, output))
    assert Counter(found) == Counter(wanted)
    assert [x for x in found if x in UNNUMBERED] == [x for x in wanted if x in UNNUMBERED]
    around = []
    for slash, name in re.findall("<(/?)([bi])>", output):
        assert not slash or around.pop() == name
        around += [] if slash else [name]
    assert re.findall(r"^\s+|\s*\n\s*|\s+$", output) == re.findall(r"^\s+|\s*\n\s*|\s+$", source)
    assert all(output.count(to) >= source.count(term) for term, to in GLOSSARY.items())


@settings(max_examples=25)
@given(st.sampled_from(["", "  "]), MARKED_UP, st.sampled_from([{}, {"beam": 1}, {"sample": True}]))
def test_every_translation_keeps_them(untrained, indent, text, options):
    warnings = []
    counter = WarningCounter(warn=warnings.append)
    options = options | {"protect_patterns": [r"#\d+"], "glossary": GLOSSARY, "max_length": 12}
    assert_guarantees(
        indent + text, untrained.translate([indent + text], warnings=counter, **options)[0]
    )
    assert not warnings  # so the search did it, and not the last resort


def test_so_does_each_of_the_n_best_whatever_other_rules_say(untrained):
    source, options = "<b>we %s</b> %s %s pear", {"no_repeat_ngram": 1, "max_length": 3}
    (found,) = untrained.search([source], protect=True, glossary=GLOSSARY, nbest=3, **options)
    for each in found:
        assert each.tokens > 3
        assert_guarantees(source, each.text)


def test_a_vocabulary_that_cannot_spell_them_uses_stand_ins(capsys):
    translator = translator_of(toy_network())
    source = "w1 <b>%s</b> pear 👍 %d"
    (output,) = translator.translate([source], protect=True, glossary=GLOSSARY, max_length=12)
    assert_guarantees(source, output)
    assert "no translation" not in capsys.readouterr().err


def test_a_prefix_cannot_bring_a_placeholder_of_its_own(untrained):
    with pytest.raises(InputError, match="the prefix has a placeholder"):
        untrained.translate(["we %s"], prefixes=["%d"], protect=True)


@pytest.mark.parametrize(
    ("line", "written", "is_allowed"),
    [("see x", "see {}", True), ("see x", "see {} 9 a", False), ("see x at 5", "{} at 17", True)],
)
def test_a_stand_in_leaves_no_digits_in_a_sentence_without_numbers(line, written, is_allowed):
    masks = Masks(line)
    address = Item("https://a.org", "https://a.org", Role.VERBATIM)
    masked = masks.mask(line, [(4, 5, address)])
    speller = scripted_translator(str)._as_loaded.speller
    protection = Protection(masked, masks, lambda text, known=(): list(known), speller)
    ids = speller.ids(written.format(protection.source.split()[1]), True)
    assert (protection.unmet(ids) is not None) == is_allowed
