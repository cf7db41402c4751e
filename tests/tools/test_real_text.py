"""Paragraphs, placeholders, terms and detail, through the commands."""

import json
from pathlib import Path

import pytest

from tests.helpers import read_lines, write_lines
from transformer import Translator, prepare
from transformer.data.dataset import DataSet

RELEASED = Path(__file__).parents[1] / "fixtures" / "v1" / "run"


@pytest.fixture(scope="module")
def lines(text):
    return read_lines(text["dev"][0])[:3]


def test_sentences_on_a_line_are_translated_as_they_are_apart(h5nmt, trained, lines):
    apart = " ".join(h5nmt("translate", trained, stdin="\n".join(lines)).lines)
    assert h5nmt("translate", trained, stdin=" ".join(lines)).lines == [apart]
    assert h5nmt("translate", trained, "--split", "never", stdin=" ".join(lines)).lines != [apart]


def test_a_summariser_is_recorded_as_such(text, tmp_path):
    sources, targets = (read_lines(path)[:50] for path in text["train"])
    table = write_lines(
        tmp_path / "a.tsv", [f"{a} {a}\t{b}" for a, b in zip(sources, targets, strict=True)]
    )
    prepare(table, out=tmp_path / "data", dev_size=0)
    with DataSet(tmp_path / "data") as data:
        assert data.train.meta["single_sentences"] is False


def test_a_model_that_records_nothing_is_taken_for_a_translator(h5nmt):
    command = "translate", RELEASED, "--max-length", 4
    line = "We go. You stay."
    apart = " ".join(h5nmt(*command, stdin="We go.\nYou stay.").lines)
    assert h5nmt(*command, stdin=line).lines == [apart]
    whole = h5nmt(*command, "--split", "never", stdin=line).lines
    assert h5nmt(*command, "--no-protect", stdin=line).lines == whole != [apart]
    assert "{x}" in h5nmt(*command, stdin="We buy {x}.").out


def test_placeholders_and_numbers_are_kept_with_no_flag(h5nmt, trained):
    kept = ["%name%", ":name", "{ $name }", "[X15X]", "https://a.org/b", "48213", "1,250.75"]
    text = "".join(f"We will buy {each} books.\n" for each in kept)
    result = h5nmt("translate", trained, stdin=text)
    assert [line.count(each) for line, each in zip(result.lines, kept, strict=True)] == [1] * 7
    assert "no translation" not in result.err
    assert "48213" not in h5nmt("translate", trained, "--no-protect", stdin=text).out


def test_a_line_without_words_is_copied(h5nmt, trained):
    text = "7\n12:45\n---\n1,250.00\n%s: %d\n"
    assert h5nmt("translate", trained, stdin=text).out == text


def test_a_record_with_a_line_break_gives_one_line(h5nmt, trained, lines, tmp_path):
    first, second = h5nmt("translate", trained, stdin="\n".join(lines[:2])).lines
    records = write_lines(tmp_path / "a.jsonl", [json.dumps({"en": f"{lines[0]}\n  {lines[1]}"})])
    command = "translate", trained, "-i", records, "--columns", "en"
    for flags in ([], ["--protect"]):
        assert h5nmt(*command, *flags).lines == [f"{first} {second}"]
        assert json.loads(h5nmt(*command, *flags, "--json").out)["text"] == f"{first}\n  {second}"


def test_a_model_of_intents_answers_once_for_each_line(h5nmt, fit, text, tmp_path):
    sources = read_lines(text["train"][0])
    rows = [f"Hello. {line}" if index % 10 == 0 else line for index, line in enumerate(sources)]
    pairs = [f"{row}\t{'buy' if ' buy ' in row else 'other'}" for row in rows]
    prepare(write_lines(tmp_path / "a.tsv", pairs), out=tmp_path / "data", dev_size=4)
    run = fit(
        {"train.max_updates": 80, "train.validate_every": 80, "optim.lr": 0.03},
        data=tmp_path / "data",
    ).run
    lines = "Hello there. I will buy two books.\nI buy 48213 at https://a.org for {x}.\n7\n"
    result = h5nmt("translate", run, stdin=lines)
    assert len(result.lines) == 3 and set(result.lines) <= {"buy", "other"}


def test_the_flags_keep_placeholders_and_terms(h5nmt, trained, tmp_path):
    terms = write_lines(tmp_path / "terms.tsv", ["books\tSchmöker", "cars\t", "books\tWälzer"])
    flags = "--glossary", terms, "--protect-pattern", r"#\d+"
    result = h5nmt("translate", trained, *flags, stdin=" We will buy {n} books for #48213.  ")
    assert all(result.out.count(each) == 1 for each in ("{n}", "Wälzer", "#48213"))
    assert result.out.startswith(" ") and result.out.endswith("  \n")
    assert "1 entries lack a side" in result.err and "several translations" in result.err
    assert "no regular expression" in h5nmt("translate", trained, flags[2], "(", status=2).err


def test_prepare_makes_pieces_of_frequent_placeholders(h5nmt, tmp_path):
    table = write_lines(tmp_path / "a.tsv", [f"a {n} <s> %1$s\tb »%1$s«" for n in range(20)])
    h5nmt("prepare", "--train", table, "--dev-size", 0, "--protect", "--out", tmp_path / "data")
    with DataSet(tmp_path / "data") as data:
        target = data.vocabularies.target
    (ids,) = target.encode(["%1$s »%1$s«"])
    assert {"▁%1$s", "%1$s"} <= {target.pieces[token] for token in ids}
    assert target.decode([ids[:-1]]) == ["%1$s »%1$s«"]


def test_a_prefix_that_ends_inside_a_word_is_completed(trained, lines):
    translator = Translator.load(trained)
    (free,) = translator.translate(lines[:1], beam=1)
    cuts = [free[:length] for length in range(1, 15)]
    found = translator.translate(lines[:1] * len(cuts), prefixes=cuts, beam=1)
    assert found == [free] * len(cuts)
    assert translator.translate(lines[:1], prefixes=["Xylö"])[0].startswith("Xylö")


def test_detail_has_each_tokens_share_and_an_alignment(h5nmt, trained, lines):
    line = " ".join(lines[:2])
    found = json.loads(h5nmt("translate", trained, "--json", "--detail", stdin=line).out)
    pieces, logprobs = zip(*found["token_logprobs"], strict=True)
    assert len(pieces) == found["tokens"] and sum(logprobs) == pytest.approx(
        found["logprob"], abs=1e-3
    )
    first = [
        len(each.split()) for each in (lines[0], Translator.load(trained).translate(lines[:1])[0])
    ]
    assert len(found["alignment"]) > len(found["text"].split()) / 2
    assert all((source < first[0]) == (target < first[1]) for source, target in found["alignment"])
    assert "--json" in h5nmt("translate", trained, "--detail", status=2).err


def test_a_glossary_with_a_third_column_is_refused_without_advice_on_columns(
    h5nmt, trained, tmp_path
):
    terms = write_lines(tmp_path / "terms.tsv", ["box\tKiste\ta note"])
    said = h5nmt("translate", trained, "--glossary", terms, status=2).err
    assert "line 1 has 3" in said and "just two columns" in said and "--columns" not in said
