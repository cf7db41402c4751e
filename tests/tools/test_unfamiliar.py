"""Input that a model cannot know, and arguments that would be ignored or misread."""

from pathlib import Path

import pytest

from tests.helpers import write_lines
from transformer import InputError, Translator
from transformer.corpus import streams


def test_tags_are_checked_against_the_training_data(h5nmt, fit, trained, text, tmp_path):
    corpora = [word for tag in ("<a>", "<b>") for word in ("--train", *text["train"], "--tag", tag)]
    flags = ["--dev", *text["dev"], "--vocab-size", 500, "--out", tmp_path / "data"]
    assert "the dev set: 12 line(s) have no tag" in h5nmt("prepare", *corpora, *flags).err
    run = fit({"train.max_updates": 1}, data=tmp_path / "data").run

    def said(*flags, model=run, stdin="\nWe will.\n"):
        return h5nmt("translate", model, "--max-length", 3, *flags, stdin=stdin).err

    assert said("--tag", "<a>") == said(stdin="<b> We\n") == said("--source-prefix", "<b> ") == ""
    assert (
        said("--tag", "<c>").count("'<c>' is not in the training data, which has '<a>', '<b>'") == 1
    )
    assert "1 line(s) have no tag (the first is line 2)" in said()
    assert "which has no tags" in said("--tag", "<a>", model=trained)
    for command, flag in (("score", "--target"), ("evaluate", "--ref")):
        assert "have no tag" in h5nmt(command, run, "-i", text["dev"][0], flag, text["dev"][1]).err


def test_a_model_that_records_no_tags_goes_by_its_vocabulary(h5nmt):
    model = next((Path(__file__).parents[1] / "fixtures" / "v1").rglob("best.h5"))
    assert "never seen it" in h5nmt("translate", model, "--tag", "<c>", stdin="We\n").err


def test_unknown_words_are_named_once(h5nmt, fit, text, tmp_path, monkeypatch):
    dev = write_lines(tmp_path / "dev.tsv", ["We will\tWir", "We yodel\tWir"])
    flags = ["--train", *text["train"], "--dev", dev, "--tokenizer", "words"]
    assert (
        "the dev set: the vocabulary lacks 'yodel'"
        in h5nmt("prepare", *flags, "--out", tmp_path / "d").err
    )
    run = fit({"train.max_updates": 1}, data=tmp_path / "d").run
    said = h5nmt("score", run, "-i", dev, "--columns", "2,1").err
    assert "'yodel', so 1 line(s) lose some of their target (the first is line 2)" in said

    borrowed = ["--train", dev, "--dev", *text["dev"], "--vocab-from", run, "--out", tmp_path / "e"]
    said = h5nmt("prepare", *borrowed, "--no-grow-vocab").err
    assert "1 of 4 source 1 tokens are unknown to the vocabulary (the first is in line 2)" in said

    monkeypatch.setattr(streams, "CHUNK_BYTES", 9)
    lines = "We <unk>\n" + "We yodel\n" * 5
    assert h5nmt("translate", run, "--max-length", 2, stdin=lines).err.splitlines() == [
        "warning: the vocabulary lacks 'yodel', so 1 line(s) lose some of their source "
        "(the first is line 2)",
        "warning: 4 more lines with text that the vocabulary lacks in the source",
    ]


@pytest.mark.parametrize(
    "flags", [["--seed", 3], ["--beam", 2, "--sample"], ["--max-length-ratio", 3]]
)
def test_flags_without_effect_are_named(h5nmt, trained, flags):
    said = h5nmt("translate", trained, "--max-length", 4, *flags, stdin="We\n").err
    assert said.count(f"{flags[0]} has no effect") == 1


def test_an_unknown_precision_is_named(trained, capsys):
    translator = Translator.load(trained, precision="bf61")
    assert "unknown precision 'bf61'; using fp32" in capsys.readouterr().err
    assert translator.search(["We will."]) == Translator.load(trained).search(["We will."])


@pytest.mark.parametrize("line", [{"en": "We"}, {"We"}, b"We", None, float("nan"), [None]])
def test_a_line_that_is_not_text_is_refused(trained, line):
    translator = Translator.load(trained)
    with pytest.raises(InputError, match="number 2 of the lines is"):
        translator.translate(["We", line])
    with pytest.raises(InputError, match="number 1 of the targets is"):
        translator.score(["We"], [line])


def test_lines_come_in_a_list_or_the_like(trained, capsys):
    translator = Translator.load(trained)
    expected = translator.translate(["We will."])
    assert translator.translate(iter([["We will."]])) == expected
    assert translator.translate({"We will.": "Wir"}) == expected
    assert "only the keys are read" in capsys.readouterr().err
    with pytest.raises(InputError, match="list of prefixes, not one string"):
        translator.translate(["We", "She"], prefixes="Er")
