"""`prepare --drop-overlap`."""

import pytest

from tests.helpers import read_lines, write_lines

LONG = "a reference that is long enough"


@pytest.fixture
def prepare(h5nmt, tmp_path):
    """Prepare tables, and return the result with the rows of `dropped.tsv`."""

    def run(*flags, status=0, **tables):
        for name, rows in tables.items():
            flags += (f"--{name.rstrip('2')}", write_lines(tmp_path / f"{name}.tsv", rows))
        out = tmp_path / "data"
        flags += ("--tokenizer", "words", "--out", out, "--force")
        result = h5nmt("prepare", *flags, status=status)
        result.dropped = [] if status else read_lines(out / "dropped.tsv")[1:]
        return result

    return run


def test_matches_leave_every_corpus_in_either_direction(prepare, h5nmt, tmp_path):
    tables = {
        "train": ["one\teins", "why ?\tanders", "sure\tja", f"reworded\t{LONG}", f"again\t{LONG}"],
        "train2": ["warum ?\twhy\xa0?", "wieso\twhy\xa0?", "ja\tyeah", "zwei\ttwo"],
        "dev": ["why ?\twarum\xa0?", "yes\tja"],
        "test": [f"a source\t{LONG}"],
    }
    assert "--drop-overlap removes them" in prepare(**tables).err
    result = prepare("--drop-overlap", **tables)
    lines = ["1\t2", "1\t4", "1\t5", "2\t1", "2\t2", "2\t3"]
    assert result.dropped == [f"{line}\toverlap" for line in lines]
    assert "6 overlap" in result.out and "also occur" not in result.err
    assert h5nmt("inspect", tmp_path / "data", "--text", "dev").lines == tables["dev"]


def test_a_label_is_no_match(prepare):
    train = [f"text {number}\t{label}" for number, label in enumerate([LONG, "good"] * 5)]
    result = prepare("--drop-overlap", train=train, dev=[f"good\t{LONG}", "text 3\tgood"])
    assert result.dropped == ["1\t4\toverlap"]


def test_all_of_several_sources_must_match(prepare):
    train = ["walk\tpast\twalked", "walk\tgerund\twalking"]
    result = prepare("--drop-overlap", "--columns", "1,2,3", train=train, dev=train[1:])
    assert result.dropped == ["1\t2\toverlap"]


def test_a_dev_set_that_is_the_training_text_is_refused(prepare):
    rows = ["a\tb", "c\td"]
    said = prepare("--drop-overlap", train=rows, dev=rows, status=2).err
    assert "every pair is dropped (overlap)" in said
