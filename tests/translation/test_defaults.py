"""What happens to text with no option, around models whose every word the tests dictate."""

import io
import re
from types import SimpleNamespace

import pytest
import sentencepiece

from tests.helpers import write_lines
from tests.translation.scripted import scripted_translator
from transformer import InputError
from transformer.corpus.options import ReadOptions
from transformer.model.info import ModelInfo
from transformer.text.codes import Role
from transformer.text.placeholders import Span
from transformer.translation.glossary import Glossary
from transformer.translation.handling import TextHandling, as_instructed
from transformer.translation.unknown_letters import with_capitals_recovered
from transformer.vocabulary.subwords import SubwordVocabulary
from transformer.vocabulary.words import WordVocabulary

OTHER_TASK = {"single_sentences": False, "keeps_placeholders": False, "keeps_numbers": False}


def translate(script, line, **options):
    return scripted_translator(script).translate([line], **options)[0]


def replacing(replacements):
    """Make a script that copies its source, but for these words."""
    return lambda text: " ".join(replacements.get(word, word) for word in text.split(" "))


@pytest.mark.parametrize(
    ("line", "replacements"),
    [
        ("pay 1,000.5 now", {"1,000.5": "1.000,5"}),
        ("at 3 pm", {"3": "15", "pm": "Uhr"}),
        ("see 2 dogs", {"2": "zwei", "3": "drei"}),
        ("save 50% now", {"50%": "50 Prozent"}),
    ],
)
def test_a_good_rewriting_stays(line, replacements):
    assert translate(replacing(replacements), line) == replacing(replacements)(line)


@pytest.mark.parametrize(
    "replacements",
    [{"48213": "484"}, {"48213": "many"}, {"7": "9"}, {"6": "six", "7": "six"}, {"A44": "A4"}],
)
def test_a_number_that_the_model_would_change_is_kept(replacements):
    line = "sell 48213 cars and 7 vans on the A44"
    assert translate(replacing(replacements), line) == line
    assert translate(replacing(replacements), line, protect=False) != line


def test_a_number_that_no_word_can_stand_in_for_gets_a_warning(capsys):
    vocabulary = WordVocabulary.from_words(["room", "482"])
    assert scripted_translator(lambda text: "room", vocabulary).translate(["room 482"]) == ["room"]
    assert "1 line with a number that is not in the translation" in capsys.readouterr().err


def test_a_number_that_cannot_be_kept_gets_a_warning(capsys):
    assert translate(lambda text: "many", "sell 48213") == "many"
    assert "1 line with a number that is not in the translation" in capsys.readouterr().err


def test_another_task_gets_each_line_as_it_is():
    line = "See https://a.org. Pay 48213."
    translator = scripted_translator(lambda text: f"[{text}]", **OTHER_TASK)
    assert translator.translate([line, "7", "a\nb"]) == [f"[{line}]", "[7]", "[a b]"]
    assert translator.translate(["a.b@c.org or"], protect=True) == ["[a.b@c.org or]"]
    (long,) = translator.translate(["we go. " * 150])
    assert long.count("[") == 1


def test_only_protect_keeps_tabs_and_outer_spaces():
    assert translate(str.upper, " a\tb ") == "A B"
    assert translate(str.upper, " a\tb ", protect=True) == " A\tB "
    assert translate(str.upper, "  a\n\n    b\n") == "  A\n\n    B\n"


def test_only_the_branches_of_an_icu_message_are_translated():
    line = "you have {n, plural, =0 {no seat} one {# seat} other {# seats for {name}}} left"
    expected = "YOU HAVE {n, plural, =0 {NO SEAT} one {# SEAT} other {# SEATS FOR {name}}} LEFT"

    def shout(text):
        return re.sub(r"(?<![{\w])\w+", lambda word: word[0].upper(), text)

    assert translate(shout, line) == expected


def test_a_caller_can_name_the_spans():
    spans = [[Span(4, 12), (17, 19)]]
    assert translate(str.upper, "run make all, or ~a!", protected_spans=spans) == (
        "RUN make all, OR ~a!"
    )
    with pytest.raises(InputError, match="lies outside the line"):
        translate(str.upper, "run", protected_spans=spans)


def test_what_clung_to_a_word_does_so_again():
    assert translate(str.upper, "a %1ish line", protected_spans=[[(2, 4)]]) == "A %1ISH LINE"
    tag = '<g id="1" class="far too long to show">'
    line = f"a dog {tag}runs. A cat</g> sleeps"
    assert translate(lambda text: text, line) == line
    line = "ask <a@b.org> for $a$ or {first_name_of_the_customer}{title_of_the_same_customer}"
    assert translate(lambda text: text, line) == line
    english = replacing({"见": "see", "吧": "now"})
    assert translate(english, "见https://a.org吧") == "see https://a.org now"


def test_a_unit_belongs_to_its_argument():
    line = "a %1px line, %dKiB at %ux%u, {n}ms"
    spans = [[Span(*match.span(), Role.ORDERED) for match in re.finditer("%.", line)]]
    assert translate(str.upper, line, protected_spans=spans) == "A %1px LINE, %dKiB AT %ux%u, {n}ms"


def test_a_placeholder_that_looks_like_a_word_is_not_shown():
    line = "set :a, $b, max_size or --all"
    assert translate(str.upper, line, protect=True) == "SET :a, $b, max_size OR --all"


@pytest.mark.parametrize(
    ("line", "written", "expected"),
    [
        ("a <b>c</b> d", "A<b> C </b>D", "A <b>C</b> D"),
        ("<b><i>c</i></b>.", "<b> <i> C </i> </b> .", "<b><i>C</i></b>."),
        ("a <b>c.", "A C. <b>", "A <b>C."),  # of a pair that spans sentences
        ("a</b> c.", "</b> A C.", "A</b> C."),
        ("a <b> c </b>", "A <b> C </b>", "A <b> C </b>"),
        ("a <file>, c", "A <file> C", "A <file> C"),
    ],
)
def test_tags_are_put_against_their_words(line, written, expected):
    assert translate(lambda text: written, line) == expected


def test_the_only_tag_of_training_is_added_and_a_language_tag_reaches_each_sentence():
    translator = scripted_translator(lambda text: text.replace("<de>", "TAG"), tags=("<de>",))
    assert translator.translate(["We go. We stay.", "<de> We go."]) == [
        "TAG We go. TAG We stay.",
        "TAG We go.",
    ]
    assert translator.score(["We go."], ["TAG We go."])[0].score == pytest.approx(-0.1)
    assert translate(replacing({">>deu<<": "DE"}), ">>deu<< Go. Stay.") == "DE Go. DE Stay."


class SkippingVocabulary(SubwordVocabulary):
    """It decodes as a pretrained tokenizer does, without its unknown token."""

    def decode(self, rows):
        return super().decode([[token for token in row if token != self.unknown] for row in rows])


def ascii_and(letters):
    model = io.BytesIO()
    text = f"abcdefghijklmnopqrstuvwxyz{letters} ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789 .,'"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text]),
        model_writer=model,
        model_type="char",
        character_coverage=1.0,
        minloglevel=2,
    )
    return SkippingVocabulary(model.getvalue())


@pytest.fixture(scope="module")
def ascii_only():
    return ascii_and("")


def test_characters_that_the_vocabulary_lacks_reach_the_output(ascii_only, capsys):
    read = []
    translator = scripted_translator(lambda text: read.append(text) or text, ascii_only)
    lines = ["Hello {name}, a is < b.", "To Łódź and Łódź.", "Say да нет for 5€.", "Привет, мир"]
    lines.append("It has 10² m² of CO₂.")  # which the tokenizer would read as 102 m2
    assert translator.translate(lines) == lines
    assert "To Lodz and Lodz." in read
    assert "line 2: the vocabulary lacks 'Ł', 'ó', 'ź'" in capsys.readouterr().err


def test_a_models_unknown_token_is_marked_and_named(ascii_only, capsys):
    translator = scripted_translator(lambda text: "In Österreich, grüß", ascii_only)
    assert translator.translate(["In Austria"]) == ["In ⁇sterreich, gr⁇"]
    assert "line 1: the model's vocabulary cannot spell" in capsys.readouterr().err


def test_a_capital_that_the_vocabulary_has_only_as_a_small_letter_is_inferred(capsys):
    translator = scripted_translator(lambda text: "In Österreich, »Wien", ascii_and("ö"))
    assert translator.translate(["In Austria"]) == ["In Österreich, ⁇Wien"]
    translator = scripted_translator(lambda text: "ÖFFNEN", ascii_and("ö"))
    assert translator.translate(["OPEN"]) == ["ÖFFNEN"]
    assert "1 line with a capital that the vocabulary lacks" in capsys.readouterr().err


def test_of_several_such_letters_the_model_must_clearly_prefer_one():
    speller = SimpleNamespace(letters_without_capital={"ä": "ä", "ö": "ö"})
    logprobs = {"ändern": -1.0, "öndern": -9.0, "äl": -3.0, "öl": -2.9}
    assert with_capitals_recovered("⁇ndern", speller, logprobs.get) == "Ändern"
    assert with_capitals_recovered("⁇l", speller, logprobs.get) == "⁇l"


def test_a_tag_or_address_around_a_callers_span_stays_whole():
    line = 'see <a href="/help/%s">this</a> or https://a.org/%d/page now'
    spans = [[match.span() for match in re.finditer("%.", line)]]
    assert translate(replacing({"see": "lies", "or": "oder"}), line, protected_spans=spans) == (
        'lies <a href="/help/%s">this</a> oder https://a.org/%d/page now'
    )
    assert "https://a.org/%d/page" in translate(str.upper, line[32:], protected_spans=[[(17, 19)]])


@pytest.mark.parametrize(
    ("by_its_type", "instruction", "translates"),
    [
        (False, "translate English to German: ", True),
        (False, "<2de> ", True),
        (False, "", False),
        (None, "", True),
        (None, "summarize: ", False),
    ],
)
def test_a_pretrained_model_goes_by_its_instruction(by_its_type, instruction, translates):
    info = as_instructed(ModelInfo(longest_source=9, single_sentences=by_its_type), instruction)
    handling = TextHandling.choose(info)
    assert {handling.split_sentences, handling.keep_placeholders, handling.keep_numbers} == {
        translates
    }


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.csv", ["source,target", "books,Bücher", "will,Testament"]),
        ("a.csv", ["books;Bücher", "will;Testament"]),
        ("a.tsv", ["Term\tTranslation", "books\tBücher", "will\tTestament"]),
        ("a.tsv", ["English\tDeutsch", "books\tBücher", "will\tTestament"]),
        ("a.csv", ["Our terms,", ",", "English,German", "books,Bücher", "will,Testament"]),
        ("a.csv", ["sep=,", "target,source", "Bücher,books", "Testament,will"]),
        ("a.csv", ["de,en", "Bücher,books", "Testament,will"]),
    ],
)
def test_a_glossary_may_have_a_header(tmp_path, name, rows):
    path = write_lines(tmp_path / name, rows)
    glossary = Glossary.read(str(path), ReadOptions(source_lang="en"))
    assert len(glossary) == 2
    assert [term.translation for term in glossary.find("books will")] == ["Bücher", "Testament"]


@pytest.mark.parametrize("row", ["source\tQuelle", "English\tEnglisch", "German\tDeutsch"])
def test_a_first_term_is_not_taken_for_one(tmp_path, row):
    assert len(Glossary.of(write_lines(tmp_path / "a.tsv", [row, "will\tTestament"]))) == 2


def test_sentences_are_measured_and_parts_are_scored():
    translator = scripted_translator(str.upper)
    ((first, second),) = translator.measure(["We pay %s 48. Go."])
    assert (first.constraints, second.constraints) == (2, 0) and first.tokens > second.tokens
    (parts,) = translator.score_parts(["we go"], [["WE", " GO"]])
    (whole,) = translator.score(["we go"], ["WE GO"])
    assert len(parts) == 2 and parts.sum() == pytest.approx(whole.logprob + 0.1)
