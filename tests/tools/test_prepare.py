import json
import os
import pkgutil
import random
import signal
import subprocess
import sys

import pytest
import sentencepiece

from tests.helpers import finish, read_lines, spawn, wait_for, write_lines
from transformer.data.dataset import DataSet

SOURCES = ["The café opens.", "It has 12 m².", "She said “no” ▁ </s>", "你好，世界！"]
TARGETS = ["Das Café öffnet.", "Es hat 12 m².", "Sie sagte „nein“ 👩\u200d🔬", "می\u200cخواهم"]
PAIRS = ["\t".join(pair) for pair in zip(SOURCES, TARGETS, strict=True)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def files(tmp_path):
    return [write_lines(tmp_path / "a.en", SOURCES), write_lines(tmp_path / "a.de", TARGETS)]


@pytest.fixture
def prepare(h5nmt, text, out):
    def run(train, *flags, dev=text["dev"], **options):
        return h5nmt("prepare", "--train", *train, "--dev", *dev, "--out", out, *flags, **options)

    return run


@pytest.fixture
def stored(h5nmt, out):
    return lambda split="train": h5nmt("inspect", out, "--text", split).lines


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "flags", [[], ["--tokenizer", "unigram"], ["--tokenizer", "words"], ["--separate-vocabs"]]
)
def test_text_comes_back_as_it_went_in(prepare, files, stored, flags):
    report = prepare(files, *flags).out
    assert stored() == PAIRS
    assert all(word in report for word in ("4 kept, 0 dropped", "vocabulary", "batches", "padding"))


def test_a_table_from_standard_input(prepare, stored):
    prepare(
        ["-"],
        "--columns",
        "3,1",
        stdin="".join(f"{t}\tx\t{s}\n" for s, t in zip(SOURCES, TARGETS, strict=True)),
    )
    assert stored() == PAIRS


def test_pipes_in_an_ascii_locale(files, out):
    script = 'h="$1 -m transformer"; $h prepare --train <(gzip <"$2") - --dev "$2" "$3" --out "$4"'
    script += ' <"$3" >&2 && $h inspect "$4" --text train'
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    output = subprocess.check_output(
        ["bash", "-c", script, "-", sys.executable, *files, out], env=env
    )
    assert output.decode().splitlines() == PAIRS


def test_refusals_write_nothing(prepare, files, out, tmp_path):
    short, empty = write_lines(tmp_path / "short", TARGETS[:3]), write_lines(tmp_path / "empty", [])
    cases = [
        ([files[0], short], [], f"{files[0]} has 4 lines but {short} has 3"),
        ([files[0], tmp_path / "absent"], [], "cannot read"),
        ([files[0], tmp_path], [], "Is a directory"),
        ([empty, empty], [], "there are no lines"),
        (["-", "-"], [], "only once"),
        (files[:1], [], "--columns"),
        ([*files, files[0]], [], "has 2 sides"),
        (files, ["--max-length", "1"], "every pair is dropped"),
        (files, ["--vocab-size", "50"], "too small"),
        (files, ["--encoding", "klingon"], "unknown --encoding"),
        (files, ["--vocab-from", short], "SentencePiece model"),
        (files, ["--tag", "a", "--tag", "b"], "each --tag"),
    ]
    for train, flags, message in cases:
        assert message in prepare(train, *flags, status=2).err
        assert not out.exists()


def test_filters_count_and_list_their_lines_and_spare_dev_sets(prepare, stored, out, tmp_path):
    rows = [
        "a b\tc d",
        "\tx",
        "a b\tc d",
        "same\tsame",
        "a\tb c d e",
        "a " * 9 + "\t" + "b " * 9,
        "e\tf",
    ]
    table = write_lines(tmp_path / "pairs.tsv", rows)
    flags = ["--max-length", 8, "--max-ratio", 3, "--drop-duplicates", "--drop-copies"]
    result = prepare([table], "--tokenizer", "words", *flags, dev=[table])
    assert stored() == [rows[0], rows[-1]] and len(stored("dev")) == 7
    reasons = ["empty", "duplicate", "copy", "ratio", "too-long"]
    assert read_lines(out / "dropped.tsv")[1:] == [
        f"1\t{n}\t{why}" for n, why in enumerate(reasons, 2)
    ]
    assert all(f"1 {why}" in result.out for why in reasons)
    assert (
        "most pairs are dropped" in result.err and "also occur in the training data" in result.err
    )


@pytest.mark.parametrize("slip", [None, 1000])
def test_a_shifted_file_is_noticed(prepare, tmp_path, slip):
    rng = random.Random(0)
    sizes = [rng.randint(2, 30) for _ in range(2001)]
    targets = sizes[:-1] if slip is None else sizes[:slip] + sizes[slip + 1 :]
    files = [
        write_lines(tmp_path / name, ["word " * (size + rng.randrange(3)) for size in side])
        for name, side in (("a", sizes[:-1]), ("b", targets))
    ]
    warnings = prepare(files, "--tokenizer", "words").err
    assert ("stop correlating near line 1,001" in warnings) if slip else "correl" not in warnings


def test_corpora_keep_their_order_and_tags(prepare, files, stored):
    prepare(files, "--train", *files, "--tag", "<bt>", "--source-prefix", "to de: ")
    assert stored() == [f"to de: {tag}{pair}" for tag in ("", "<bt> ") for pair in PAIRS]


def test_a_users_own_sentencepiece_model(prepare, fit, text, stored, out, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        input=[str(path) for path in text["train"]],
        model_prefix=tmp_path / "own",
        vocab_size=150,
        character_coverage=1,
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    prepare(text["train"], "--vocab-from", tmp_path / "own.model")
    assert [row.split("\t")[1] for row in stored()] == read_lines(text["train"][1])
    assert all(read_lines(fit(data=out).run / "dev.hyp"))


def test_bpe_pieces_are_joined_for_output_and_bleu(prepare, fit, h5nmt, out, tmp_path):
    table = write_lines(tmp_path / "t.tsv", ["a b\tein gro@@ ßes Ha@@ us hier"] * 40)
    prepare([table], "--tokenizer", "words", "--separate-vocabs", dev=[table])
    result = fit({"train.max_updates": 40, "train.validate_every": 20, "optim.lr": 0.03}, data=out)
    assert h5nmt("translate", result.run, stdin="a b\n").lines == ["ein großes Haus hier"]
    assert "BLEU 100.00" in result.err


@pytest.mark.parametrize("tokenizer", ["bpe", "unigram"])
def test_the_same_input_gives_the_same_bytes_on_any_core_count(
    prepare, text, out, monkeypatch, tokenizer
):
    monkeypatch.setattr("transformer.data.preparation.learning.SAMPLE_BYTES", 20_000)
    prepare(text["train"], "--tokenizer", tokenizer, "--threads", 1)
    first = snapshot(out)
    monkeypatch.setattr("transformer.data.preparation.spool.BLOCK_LINES", 70)
    prepare(text["train"], "--tokenizer", tokenizer, "--threads", 3, "--force")
    assert snapshot(out) == first


def test_other_data_is_replaced_only_by_force(prepare, files, text, out, h5nmt):
    prepare(files, "--test", *files)
    (out / "notes.txt").write_text("mine")
    before = snapshot(out)
    assert "up to date" in prepare(files, "--test", *files).err
    assert "--force" in prepare(files, "--test", *files, "--batch-tokens", 9, status=2).err
    assert "--force" in prepare(text["train"], "--test", *files, status=2).err
    assert snapshot(out) == before
    prepare(text["train"], "--force")
    assert snapshot(out).keys() == {"train.h5", "dev.h5", "dropped.tsv", "notes.txt"}
    assert json.loads(h5nmt("inspect", out, "--json").out)["splits"]["train"]["examples"] == 600
    (out / "dev.h5").write_bytes(before["dev.h5"])
    assert "another data set" in h5nmt("inspect", out, status=2).err


@pytest.mark.parametrize(
    "place", ["storage.hdf5._ErrorDeferringFile.write", "data.preparation.spool.TextSpool.lines"]
)
def test_a_signal_inside_a_library_call_stops_cleanly(prepare, files, out, monkeypatch, place):
    original = pkgutil.resolve_name(f"transformer.{place}")

    def signalled(*arguments):
        signal.raise_signal(signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(f"transformer.{place}", signalled)
    assert prepare(files, status=143).err.endswith("stopped by SIGTERM\n") and not out.exists()


def test_a_kill_or_a_full_disk_harms_no_earlier_output(prepare, files, text, out):
    prepare(files)
    before = snapshot(out)
    flags = ["--dev", *files, "--out", out, "--force"]
    process = spawn("prepare", "--train", files[0], "-", *flags, stdin=subprocess.PIPE)
    wait_for((out / ".stage.partial").exists, process)
    process.send_signal(signal.SIGKILL)
    finish(process)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))"
    for train in (files, text["train"]):  # too large for the data file, and for the scratch files
        status, error = finish(
            spawn("prepare", "--train", *train, *flags, "--seed", 2, prelude=limit)
        )
        assert status == 1 and "File too large" in error and "Traceback" not in error
    assert snapshot(out) == before and not list(out.glob(".*"))
    with DataSet(out) as data:
        assert data.train.meta["examples"] == 4
