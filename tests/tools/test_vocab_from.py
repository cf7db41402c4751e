"""When a borrowed vocabulary grows, and what a pretrained model's limits mean for `prepare`."""

import json

import pytest

from tests.helpers import read_lines, write_lines
from tests.interop.test_growing import GENTLE, hub_model
from tests.interop.tiny_models import save_model
from transformer import train
from transformer.data.dataset import DataSet

NEW = "We Łódź will.\tWir źŁ."


@pytest.fixture
def prepare(h5nmt, tmp_path):
    """Prepare into a folder of that name. The result has the vocabularies' `fingerprint`."""

    def run(name, *arguments, status=0):
        out = tmp_path / name
        dev = [] if {"--dev", "--dev-size"} & set(arguments) else ["--dev-size", 0]
        result = h5nmt("prepare", "--train", *arguments, *dev, "--out", out, status=status)
        result.folder = out
        if status == 0:
            with DataSet(out) as data:
                result.fingerprint = data.vocabularies.fingerprint
        return result

    return run


@pytest.mark.parametrize("family", ["words", "t5"])
def test_new_text_is_not_lost_unless_the_user_says_so(h5nmt, prepare, text, tmp_path, family):
    if family == "words":
        start = prepare("start", *text["test"], "--tokenizer", "words").folder
    else:
        start = hub_model(family, text, tmp_path / "start")
    command = [write_lines(tmp_path / "new.tsv", [NEW]), "--vocab-from", start]
    grown = prepare("grown", *command)
    assert h5nmt("inspect", grown.folder, "--text", "train").lines == [NEW]
    assert "the vocabulary grows by" in grown.err and "warning" not in grown.err
    assert "up to date" in prepare("grown", *command).err
    assert "--force" in prepare("grown", *command, "--no-grow-vocab", status=2).err
    same = prepare("same", *command, "--no-grow-vocab")
    assert "their text is lost; --grow-vocab in place of" in same.err
    assert same.fingerprint != grown.fingerprint


@pytest.mark.parametrize("flags", [[], ["--tokenizer", "words", "--vocab-size", 50]])
def test_the_same_text_keeps_the_vocabulary_for_an_ensemble(prepare, text, flags):
    first = prepare("first", *text["train"], *flags)
    second = prepare("second", *text["train"], "--vocab-from", first.folder)
    assert second.fingerprint == first.fingerprint
    tagged = prepare("tagged", *text["train"], "--tag", "<bt>", "--vocab-from", first.folder)
    assert ("grows by 1 piece(s): '<bt>'" in tagged.err) == bool(flags)  # subwords can spell it
    if flags:
        assert "a higher --vocab-size" in first.err and "; --grow-vocab adds" in second.err
        third = prepare("third", *text["train"], "--vocab-from", first.folder, "--grow-vocab")
        assert "unknown" not in third.err


def test_bytes_serve_for_a_stray_character_but_not_for_a_new_script(prepare, text, data, tmp_path):
    stray = write_lines(tmp_path / "stray.tsv", [NEW])
    script = write_lines(tmp_path / "script.tsv", ["We will.\tМы будем."] * 20)
    with DataSet(data) as parent:
        fingerprint = parent.vocabularies.fingerprint
    assert prepare("a", stray, "--vocab-from", data).fingerprint == fingerprint
    assert "grows by 7 piece(s)" in prepare("b", script, "--vocab-from", data).err


def test_an_unknown_language_code_is_added_only_on_request(prepare, text, tmp_path):
    start = hub_model("nllb", text, tmp_path / "start")
    codes = ["--source-lang", "eng_Latn", "--target-lang", "deu"]
    assert (
        "no language code"
        in prepare("a", *text["dev"], "--vocab-from", start, *codes, status=2).err
    )


def test_examples_must_fit_a_pretrained_models_positions(prepare, text, tmp_path):
    start = f"hf:{save_model(tmp_path / 'start', 'gpt2', text['train'])}"  # of 128 positions
    pairs = [("a", "b"), ("z" * 70, "z" * 70), ("c", "d")]
    rows = [json.dumps({"p": source, "c": target}) for source, target in pairs]
    corpus = write_lines(tmp_path / "a.jsonl", rows)
    short = write_lines(tmp_path / "short.jsonl", rows[:1])
    flags = ["--columns", "p,c", "--max-length", 100, "--vocab-from"]

    fitting = prepare("fitting", corpus, "--dev", short, *flags, start)
    assert read_lines(fitting.folder / "dropped.tsv")[1:] == ["1\t2\ttoo-long"]
    tuned = train(fitting.folder, tmp_path / "run", None, GENTLE | {"train.init_from": start})
    for model in (start, tuned):
        for flag in ("--dev", "--test"):
            refused = prepare("refused", corpus, flag, corpus, *flags, model, status=2)
            assert f"{corpus}, line 2: this {flag[2:]} example has 142 tokens" in refused.err
            assert "takes only 128" in refused.err and not refused.folder.exists()

    many = write_lines(tmp_path / "many.tsv", [f"{n}\t{'z' * 200 * (n % 2)}b" for n in range(20)])
    drawn = prepare("drawn", many, "--dev-size", 12, "--vocab-from", start)
    assert "they are left out of the dev set" in drawn.err
    with DataSet(drawn.folder) as data:
        assert set(data.splits["dev"].text()[1]) == {"b"}
