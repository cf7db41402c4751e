"""What `prepare` drops and warns of must be so, and its advice must help."""

import random

import pytest

from tests.helpers import read_lines, write_lines

WORDS = ["--tokenizer", "words"]


@pytest.fixture
def prepare(h5nmt, tmp_path):
    """Prepare rows of tab-separated sides, with a dev set of further rows if there are any."""

    def run(rows, *flags, dev=None, status=0):
        train = write_lines(tmp_path / "train.tsv", rows)
        held_out = ["--dev", write_lines(tmp_path / "dev.tsv", dev)] if dev else ["--dev-size", 0]
        flags = [*held_out, *WORDS, *flags, "--out", tmp_path / "data", "--force"]
        return h5nmt("prepare", "--train", train, *flags, status=status)

    return run


def test_one_of_several_sources_may_be_empty(h5nmt, prepare, fit, tmp_path):
    rows = ["a b c\t\tx y z", "\td e f\tu v w", "\t\tnothing", "a\td\t", "a b\td e\tx y"]
    prepare(rows, "--columns", "1,2,3", "--max-ratio", 2, "--memory", dev=rows[:2])
    data = tmp_path / "data"
    assert h5nmt("inspect", data, "--text", "train").lines == [*rows[:2], rows[4]]
    assert read_lines(data / "dropped.tsv")[1:] == ["1\t3\tempty", "1\t4\tempty"]
    hypotheses = read_lines(fit({"train.max_updates": 2}, data=data).run / "dev.hyp")
    assert len(hypotheses) == 2 and all(hypotheses)


def rows_of(source_sizes, target_sizes):
    sizes = zip(source_sizes, target_sizes, strict=True)
    return [f"{'word ' * source}\t{'Wort ' * target}" for source, target in sizes]


def sizes(count, seed):
    return random.Random(seed).choices(range(2, 30), k=count)


@pytest.mark.parametrize("count", [120, 300, 3000])
def test_unrelated_lengths_are_no_shift(prepare, count):
    assert "warning" not in prepare(rows_of(sizes(count, 1), sizes(count, 2))).err


def test_a_shift_is_measured_even_from_the_first_line(prepare):
    lengths = sizes(303, 1)
    said = prepare(rows_of(lengths[3:], lengths[:-3])).err
    assert "near line 1, where each source fits the target 3 example(s) later" in said


def test_pairs_that_stop_belonging_together_are_noticed(prepare):
    related = sizes(800, 1)
    said = prepare(rows_of(related + sizes(600, 2), related + sizes(600, 3))).err
    assert "stop correlating near line 801; check that the pairs" in said


def test_dropped_pairs_neither_overlap_nor_lose_text(prepare):
    rows = ["a\tb", "a a\tb b", "c d e f\tg"]
    flags = ["--vocab-size", 6]
    said = prepare(rows, *flags, dev=rows[2:]).err
    assert "also occur" in said and "their text is lost" in said
    said = prepare(rows, *flags, "--max-length", 3, dev=rows[2:]).err
    assert "also occur" not in said and "their text is lost" not in said


def test_a_dev_warning_names_the_line_of_the_file(prepare):
    said = prepare(["en\tde", "a\tb"], "--columns", "en,de", dev=["en\tde", "a a\tb", "c\tb"]).err
    assert "lacks 'c', so 1 line(s) lose some of their source (the first is line 3)" in said


def test_the_advice_on_dropped_pairs_names_their_filter(prepare):
    rows = ["a\tb", "a a a\tb", "a a a a\tb"]
    assert "raise --max-length" in prepare(rows, "--max-length", 2).err
    assert "a higher --max-ratio" in prepare(rows, "--max-ratio", 2).err
    assert "raise --max-length" in prepare(rows[1:], "--max-length", 2, status=2).err
