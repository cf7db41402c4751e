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


def test_a_model_without_the_record_does_not_split_and_says_so(h5nmt):
    command, line = ("translate", RELEASED, "--max-length", 4), "We go. You stay."
    result = h5nmt(*command, stdin=line)
    assert "--split sentences" in result.err
    assert result.out == h5nmt(*command, "--split", "never", stdin=line).out


def test_one_closing_warning_counts_what_is_lost(h5nmt, trained, lines):
    result = h5nmt("translate", trained, stdin=f"{lines[0]}\nWe buy {{x}}.\nThey sell 48213 cars.")
    assert (
        result.err.count("--protect") == 1
        and "2 lines where" in result.err
        and "the first is at line 2" in result.err
    )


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
