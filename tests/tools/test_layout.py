"""Line breaks and indentation, from a corpus to a model's output."""

import csv
import json
from xml.sax.saxutils import escape

import pytest
import sentencepiece

from tests.helpers import read_lines, write_lines
from transformer.data.dataset import DataSet
from transformer.model.file import load_model

PAIRS = [
    ["Double x.", "def double(x):\n    y = 2 * x\n\n\treturn y"],
    ["Sort:\n- b\n  - a", "a:\n  b: 1"],
    ["Finish it.", "    return x\n"],
    ["One line.", "Just one."],
]
COLUMNS = ["--columns", "en,de"]
LANGUAGES = ["--source-lang", "en", "--target-lang", "de"]


def save_jsonl(path, pairs):
    write_lines(path, [json.dumps({"en": source, "de": target}) for source, target in pairs])
    return [path, *COLUMNS]


def save_csv(path, pairs):
    with path.open("w", newline="") as file:  # as Windows has it, with CRLF inside the fields too
        rows = [[text.replace("\n", "\r\n") for text in pair] for pair in pairs]
        csv.writer(file).writerows([["en", "de"], *rows])
    return [path, *COLUMNS]


def save_parquet(path, pairs):
    import pyarrow.parquet

    sources, targets = zip(*pairs, strict=True)
    pyarrow.parquet.write_table(pyarrow.table({"en": sources, "de": targets}), path)
    return [path, *COLUMNS]


def save_tmx(path, pairs):
    unit = '<tu><tuv xml:lang="en"><seg>{}</seg></tuv><tuv xml:lang="de"><seg>{}</seg></tuv></tu>'
    units = [unit.format(*map(escape, pair)) for pair in pairs]
    write_lines(path, ['<tmx version="1.4"><body>', *units, "</body></tmx>"])
    return [path, *LANGUAGES]


def save_xlf(path, pairs):
    unit = '<trans-unit id="{}" xml:space="preserve"><source>{}</source><target>{}</target>'
    units = [unit.format(n, *map(escape, pair)) + "</trans-unit>" for n, pair in enumerate(pairs)]
    start = '<xliff version="1.2"><file source-language="en" target-language="de"><body>'
    write_lines(path, [start, *units, "</body></file></xliff>"])
    return [path, *LANGUAGES]


def save_po(path, pairs):
    write_lines(path, ["msgid {}\nmsgstr {}\n".format(*map(json.dumps, pair)) for pair in pairs])
    return [path, *LANGUAGES]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def prepare(h5nmt, out):
    """Prepare a corpus that is its own dev set."""

    def run(corpus, *flags):
        path, *reading = corpus
        return h5nmt("prepare", "--train", path, "--dev", path, *reading, *flags, "--out", out)

    return run


@pytest.fixture
def stored(h5nmt, out):
    def read(split="train"):
        return [json.loads(line) for line in h5nmt("inspect", out, "--text", split, "--json").lines]

    return read


@pytest.mark.parametrize("save", [save_jsonl, save_csv, save_parquet, save_tmx, save_xlf, save_po])
def test_each_format_keeps_layout(prepare, stored, out, tmp_path, save):
    prepare(save(tmp_path / save.__name__.replace("_", "."), PAIRS), "--memory")
    assert stored() == stored("dev") == PAIRS
    with DataSet(out) as data:
        assert [*map(list, zip(data.memory.sources, data.memory.targets, strict=True))] == PAIRS


@pytest.mark.parametrize(
    "flags", [["--tokenizer", "char"], ["--tokenizer", "words"], ["--separate-vocabs", "--protect"]]
)
def test_each_vocabulary_keeps_layout(prepare, stored, tmp_path, flags):
    prepare(save_jsonl(tmp_path / "a.jsonl", PAIRS), "--source-prefix", "Do: ", *flags)
    assert stored() == [[f"Do: {source}", target] for source, target in PAIRS]


def test_a_drawn_dev_set_and_a_language_model_keep_layout(h5nmt, stored, out, tmp_path):
    corpus = save_jsonl(tmp_path / "a.jsonl", PAIRS)
    h5nmt("prepare", "--train", *corpus, "--dev-size", 2, "--out", out)
    assert sorted(stored() + stored("dev")) == sorted(PAIRS)
    flags = ["--columns", "de", "--task", "language", "--dev-size", 0, "--force"]
    h5nmt("prepare", "--train", corpus[0], *flags, "--out", out)
    assert stored() == [["", target] for _, target in PAIRS]


def test_vocabularies_of_single_lines_learn_layout(prepare, stored, data, text, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        input=[str(path) for path in text["train"]],
        model_prefix=tmp_path / "own",
        vocab_size=150,
        minloglevel=2,
    )
    corpus = save_jsonl(tmp_path / "a.jsonl", PAIRS)
    for borrowed in ([data], [data, "--no-grow-vocab"], [tmp_path / "own.model"]):
        assert "loses" not in prepare(corpus, "--force", "--vocab-from", *borrowed).err
        assert stored() == PAIRS
    said = prepare(corpus, "--force", "--vocab-from", tmp_path / "own.model", "--no-grow-vocab").err
    assert "loses some of the text's line breaks or indentation; leave out --no-grow-vocab" in said


def test_layout_can_be_flattened_and_is_escaped_in_tables(h5nmt, prepare, stored, out, tmp_path):
    corpus = save_jsonl(tmp_path / "a.jsonl", PAIRS)
    prepare(corpus)
    assert h5nmt("inspect", out, "--text", "dev").lines[1] == "Sort:\\n- b\\n  - a\ta:\\n  b: 1"
    prepare(corpus, "--no-keep-layout", "--force")
    flat = [[" ".join(text.split()) for text in pair] for pair in PAIRS]
    assert stored() == stored("dev") == flat


def test_a_model_of_single_lines_gets_its_dev_set_flat(h5nmt, stored, text, out, tmp_path):
    dev = save_jsonl(tmp_path / "a.jsonl", PAIRS)
    h5nmt("prepare", "--train", *text["test"], "--dev", *dev, "--out", out)
    assert stored("dev")[1] == ["Sort: - b - a", "a: b: 1"]


def test_a_model_writes_layout(h5nmt, fit, out, tmp_path):
    pair = ["a\n b", "if a:\n    b\n\tc"]
    train = save_jsonl(tmp_path / "a.jsonl", [pair] * 300)
    dev, *_ = save_jsonl(tmp_path / "dev.jsonl", [pair])
    h5nmt("prepare", "--train", *train, "--dev", dev, "--memory", "--out", out)
    limits = {"train.max_updates": 60, "train.validate_every": 60, "train.update_tokens": 100}
    run = fit(limits | {"optim.lr": 0.03, "decode.max_length": 14}, data=out).run
    assert read_lines(run / "dev.hyp") == ["if a: b c"]
    assert [json.loads(line) for line in read_lines(run / "dev.hyp.jsonl")] == [{"text": pair[1]}]
    assert load_model(run).memory.targets[0] == pair[1]
    printed = h5nmt("translate", run, "-i", dev, "--columns", "en", "--json").out
    assert json.loads(printed)["text"] == pair[1]
