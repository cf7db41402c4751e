"""Corpora as they are published, and what `prepare` and the other commands say about them."""

import json
import shutil
import sys
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import pytest

import transformer
from tests.corpus.saving import TMX_UNIT, WRITERS, flags_for, save, tmx
from tests.helpers import read_lines, write_lines
from transformer.data import buckets
from transformer.data.dataset import DataSet
from transformer.data.preparation import options as prepare_options
from transformer.data.preparation import spool
from transformer.data.preparation.destination import Destination
from transformer.data.preparation.encoding import Encoder
from transformer.data.preparation.recipe import UNRECORDED_DEFAULTS

PAIRS = [
    ("The café opens.", "Das Café öffnet heute schon früh."),
    ('She said: "No, thanks."', "Sie sagte: „Nein, danke.“"),
    ("It has 12 m² & a <b>view</b>.", "Es hat 12 m² & einen <b>Blick</b>."),
]
ROWS = ["\t".join(pair) for pair in PAIRS]
WORDS = ["--tokenizer", "words"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "en", [source for source, _ in PAIRS])
    write_lines(tmp_path / "de", [target for _, target in PAIRS])


@pytest.fixture
def write(tmp_path):
    return lambda name, lines: write_lines(tmp_path / name, lines).name


@pytest.fixture
def prepare(h5nmt):
    def run(*arguments, **options):
        has_dev = {"--dev", "--dev-size"} & set(arguments)
        flags = ["--out", "data", "--force", *([] if has_dev else ["--dev-size", 0])]
        return h5nmt("prepare", "--train", *arguments, *flags, **options)

    return run


@pytest.fixture
def stored(h5nmt):
    return lambda split="train": h5nmt("inspect", "data", "--text", split).lines


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_serves_each_command(h5nmt, prepare, stored, trained, tmp_path, kind):
    paths, flags = save(tmp_path, kind, PAIRS), flags_for(kind)
    prepare(*paths, "--dev", *paths, "--test", *paths, *flags, *WORDS)
    assert stored() == stored("dev") == stored("test") == ROWS

    by_name = flags[0] == "--columns"
    source, target = (["--columns", code] if by_name else flags for code in ("en", "de"))
    quick = [trained, "--beam", 1, "--max-length", 4]
    assert (
        h5nmt("translate", *quick, "-i", paths[0], *source).out
        == h5nmt("translate", *quick, "-i", "en").out
    )
    expected = h5nmt("score", trained, "-i", "en", "--target", "de").out
    assert h5nmt("score", trained, "-i", "en", "--target", paths[-1], *target).out == expected
    expected = h5nmt("evaluate", *quick, "-i", "en", "--ref", "de").out
    assert h5nmt("evaluate", *quick, "-i", paths[0], "--ref", paths[-1], *flags).out == expected
    if len(paths) == 1:
        assert h5nmt("evaluate", *quick, "-i", *paths, *flags).out == expected


def test_units_without_a_target_shift_nothing(h5nmt, prepare, stored, trained, tmp_path):
    units = [TMX_UNIT.format(0, *pair) for pair in (("a", "b"), ("c", "d"), ("e", "f"), ("g", ""))]
    units[1] = units[1].replace("DE-AT", "fr")
    (tmp_path / "a.tmx").write_text(tmx("\n".join(units)))
    flags = flags_for("tmx")
    result = prepare("a.tmx", *flags, *WORDS)
    assert "1 unit without 'de' left out (the first is at line 5)" in result.err
    assert stored() == ["a\tb", "e\tf"]
    assert read_lines(tmp_path / "data" / "dropped.tsv")[1:] == ["1\t7\tempty"]
    assert len(h5nmt("translate", trained, "-i", "a.tmx", *flags).lines) == 4
    assert len(h5nmt("score", trained, "-i", "a.tmx", "--target", "a.tmx", *flags).lines) == 3
    assert "its languages are 'DE-AT', 'en'" in prepare("a.tmx", status=2).err


def test_formats_can_be_named(prepare, stored, tmp_path):
    (table,) = save(tmp_path, "flat.jsonl", PAIRS)
    flags = ["--columns", "en,de", *WORDS]
    prepare("-", "--format", "jsonl", "--dev", "en", "de", *flags, stdin=table.read_bytes())
    assert stored() == stored("dev") == ROWS
    table.rename("table")
    prepare("en", "table", "--format", "table=jsonl", "--columns", "de", *WORDS)
    assert stored() == ROWS
    assert "choose from text, tsv" in prepare("table", "--format", "xlsx", status=2).err
    assert "names no file" in prepare("table", "--format", "tabel=jsonl", status=2).err


def test_two_tables_are_not_taken_for_two_sides(prepare, tmp_path):
    for kind in ("a.csv", "a.tmx", "a.parquet"):
        (first,) = save(tmp_path, kind, PAIRS)
        second = shutil.copy(first, f"b{first.suffix}")
        assert "repeat --train" in prepare(first, second, *flags_for(kind), status=2).err


def test_what_is_not_read_is_named(prepare, tmp_path, monkeypatch):
    with tarfile.open("a.tgz", "w:gz") as archive:
        archive.add("en")
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        archive.write("en")
    assert "a.tgz is a tar archive" in prepare("a.tgz", status=2).err
    assert "spreadsheet (xlsx" in prepare("a.xlsx", "--columns", "en,de", status=2).err
    paths = save(tmp_path, "a.parquet", PAIRS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install '.[parquet]'" in prepare(*paths, "--columns", "en,de", status=2).err


def test_an_encoding_for_each_file(prepare, stored, tmp_path):
    (tmp_path / "zh").write_bytes("目录\n模式\n图片\n".encode("gbk"))
    assert "zh is read as gbk" in prepare("en", "zh", "--encoding", "gbk", *WORDS).err
    assert stored()[0] == "The café opens.\t目录"
    (tmp_path / "ru").write_bytes("да\nнет\nда\n".encode("koi8-r"))
    assert "ru, line 1: not valid utf-8" in prepare("ru", "zh", status=2).err
    prepare("ru", "zh", "--encoding", "ru=koi8-r", "--encoding", "./zh=gbk", *WORDS)
    assert stored()[1] == "нет\t模式"
    (tmp_path / "mixed").write_bytes(b"caf\xe9\n" + "schön\nGröße\n".encode())
    assert "2 of its 3 lines look like UTF-8" in prepare("en", "mixed", "--encoding", "cp1252").err


def test_the_python_interface(stored, tmp_path):
    (table,) = save(tmp_path, "a.csv", PAIRS)
    table.write_bytes(table.read_text("utf-8").encode("gb18030"))
    options = {"columns": ["en", "de"], "encoding": {table: "gb18030"}, "tokenizer": "words"}
    transformer.prepare(transformer.Corpus([table]), out="data", dev_size=1, **options)
    assert sorted(stored() + stored("dev")) == sorted(ROWS)


def test_a_dev_set_is_held_out(h5nmt, prepare, stored, write, tmp_path):
    rows = [f"source {n % 60}\ttarget {n}" for n in range(100)]
    corpora = [write("a.tsv", rows), "--train", write("b.tsv", rows[:60]), "--tag", "<bt>", *WORDS]
    result = prepare(*corpora, "--dev-size", 10)
    assert "10 source(s) of a.tsv are held out" in result.err and "0 dropped" in result.out
    dev = [row.split("\t") for row in stored("dev")]
    held = [f"{source}\t{target}" for source, *targets in dev for target in targets if target]
    kept = [row for row in stored() if "<bt>" not in row]
    assert len(dev) == 10 and sorted(held + kept) == sorted(rows)
    assert not {row[0] for row in dev} & {r.removeprefix("<bt> ").split("\t")[0] for r in stored()}
    assert (tmp_path / "data" / "dropped.tsv").read_text().count("held-out") == len(held) + 10

    first = stored("dev")
    for seed in (1, 2):
        prepare(*corpora, "--dev-size", 10, "--seed", seed)
        assert (stored("dev") == first) == (seed == 1)
    command = ["prepare", "--train", *corpora, "--out", "default"]
    assert "dev: 3 examples" in h5nmt(*command).out and "up to date" in h5nmt(*command).err
    assert "too few" in prepare(*corpora, "--dev-size", 60, status=2).err
    assert "only one" in prepare(*corpora, "--dev-size", 5, "--dev", "a.tsv", status=2).err
    single = ["--train", write("one.tsv", rows[:1]), *WORDS, "--out", "single"]
    assert "no dev set" in h5nmt("prepare", *single).err


def test_rows_with_one_source_become_references(h5nmt, prepare, stored, trained, write):
    table = write("a.csv", ["mr,ref", "a,one", "b,two", "a,three", "a,one", "b,four"])
    flags = ["--columns", "mr,ref"]
    assert "--merge-references" in prepare(table, "--dev", table, *flags, *WORDS).err
    prepare(table, "--dev", table, *flags, *WORDS, "--merge-references")
    assert stored("dev") == ["a\tone\tthree", "b\ttwo\tfour"] and len(stored()) == 5
    apart = [write("i", "ab"), "--ref", write("r", ["one", "two"]), write("s", ["three", "four"])]
    command = ["evaluate", trained, "--baseline-text", "r", "-i"]
    assert h5nmt(*command, table, *flags, "--merge-references").out == h5nmt(*command, *apart).out


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (ROWS, ["3 of its 3 lines hold a tab", "--columns", "repeat --train"]),
        ([json.dumps({"de": text}) for _, text in PAIRS], ["JSON", "--format jsonl"]),
        (["a", "<url>b</url>", "c"], ["markup", "line 2"]),
        (["<p>a</p>", "<p>b</p>", "c"], ["wrapped in tags"]),
        (['"a"', '"b"', '"c"'], ["in quotes"]),
        (["Ha@@ us", "b", "c"], ["'@@'", "--tokenizer words"]),
        (["▁Ha us", "▁b", "▁c"], ["'▁'", "--tokenizer words"]),
    ],
)
def test_structure_taken_for_text_is_noticed_by_each_command(
    h5nmt, prepare, trained, write, lines, words
):
    odd, quick = write("odd", lines), [trained, "--beam", 1, "--max-length", 2]
    for result in (
        prepare("en", odd),
        h5nmt("translate", *quick, "-i", odd),
        h5nmt("score", trained, "-i", "en", "--target", odd),
        h5nmt("evaluate", *quick, "-i", "en", "--ref", odd),
    ):
        assert result.err.count("warning: odd: ") >= 1 and all(w in result.err for w in words)


def test_clean_text_and_text_named_as_such_pass_in_silence(prepare, write):
    assert "warning" not in prepare("en", "de").err
    assert "warning" not in prepare("en", write("odd", ROWS), "--format", "text").err


def test_headers_are_noticed(prepare, write):
    for files in (
        [write("a.tsv", ["Source\tTarget", *ROWS])],
        [write("b.tsv", ["Satz\tKlasse", "a\t1", "b\t0", "c\t1"])],
        [write("a.csv", ["Satz,Klasse", "a,b"])],
        [write("a", ["en", "a"]), write("b", ["de", "b"])],
    ):
        assert "header" in prepare(*files, *WORDS).err


def test_the_columns_of_a_reference_table(h5nmt, trained, write):
    table = write("refs.tsv", [f"{source}\t{target}\t{target}" for source, target in PAIRS])
    command = ["evaluate", trained, "--beam", 1, "-i", "en", "--ref"]
    result = h5nmt(*command, table, "--columns", "1,2,3")
    assert result.out == h5nmt(*command, "de", "de").out and "the source itself" in result.err
    assert "none is known" in h5nmt(*command, "de", "--columns", "1,2", status=2).err


@pytest.mark.parametrize(
    ("target", "flags", "expected"),
    [
        ("▁ein ▁gro ßes ▁Ha us ▁hier", WORDS, "ein großes Haus hier"),
        ("il y a 2\u202f345 \xa0ans", [], "il y a 2\u202f345\xa0ans"),
        ("tu viens ce soir\xa0?", [*WORDS, "--keep-no-break-spaces"], "tu viens ce soir\xa0?"),
    ],
)
def test_a_model_prints_its_targets_as_text(h5nmt, prepare, fit, write, target, flags, expected):
    row = f"a\xa0b\t{target}"
    table, dev = write("t.tsv", [row] * 900), write("dev.tsv", [row])
    assert "warning: t.tsv" not in prepare(table, "--dev", dev, *flags).err
    limits = {"train.max_updates": 40, "train.validate_every": 40, "train.update_tokens": 100}
    result = fit(limits | {"optim.lr": 0.03, "decode.max_length": 12}, data="data")
    assert h5nmt("translate", result.run, stdin="a b\n").lines == [expected]
    assert "BLEU 100.00" in result.err


def test_targets_keep_their_no_break_spaces(prepare, stored, write):
    table = write("t.tsv", ["a\tb", "c\xa0d\te\xa0?", "f\xa0!\tf\xa0!"])
    prepare(table, "--no-keep-no-break-spaces")
    assert stored()[1] == "c d\te ?"
    shutil.move("data", "without")
    for flags in ([], ["--keep-no-break-spaces"], ["--vocab-from", "without"]):
        assert "warning" not in prepare(table, "--drop-copies", *flags).err
        assert stored() == ["a\tb", "c d\te\xa0?"]


def test_normalised_references_get_a_note(h5nmt, trained, write):
    decomposed = write("nfd", [unicodedata.normalize("NFD", target) for _, target in PAIRS])
    command = ["evaluate", trained, "--beam", 1, "-i", "en", "--ref"]
    result, clean = h5nmt(*command, decomposed), h5nmt(*command, "de")
    assert "nfd: 1 reference(s) were normalised" in result.err and "normalised" not in clean.err
    assert result.out == clean.out


@pytest.mark.parametrize("flags", [WORDS, ["--vocab-size", 400]])
def test_vocabularies_that_fit_the_other_way_round(prepare, text, flags):
    prepare(*text["train"], "--separate-vocabs", *flags)
    shutil.move("data", "first")
    assert "way round" not in prepare(*text["test"], "--vocab-from", "first").err
    assert "other way round" in prepare(*text["test"][::-1], "--vocab-from", "first").err


def test_repeated_labels_are_no_overlap(prepare, write):
    labels = ["no", "a label that is as long as a sentence"]
    train = write("a.tsv", [*(f"text {n}\t{labels[n % 2]}" for n in range(9)), ROWS[0]])
    dev = [f"new {n}\t{label}" for n, label in enumerate(labels)]
    assert "also occur" not in prepare(train, "--dev", write("b.tsv", dev), *WORDS).err
    leaky = write("c.tsv", [*dev, "text 1\tno", f"reworded\t{PAIRS[0][1]}"])
    assert "2 of the 4 dev sentences also occur" in prepare(train, "--dev", leaky, *WORDS).err


def test_blocks_are_bounded_by_size(prepare, write, tmp_path, monkeypatch):
    table = write("a.tsv", [f"{n} {'long ' * 100}\t{'lang ' * n}." for n in range(200)])
    prepare(table, *WORDS)
    whole, sizes, encode = (tmp_path / "data" / "train.h5").read_bytes(), [], Encoder._encode

    def watched(encoder, block, *more):
        sizes.append(sum(len(line) for side in block for line in side))
        return encode(encoder, block, *more)

    monkeypatch.setattr(Encoder, "_encode", watched)
    monkeypatch.setattr(spool, "BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr(buckets, "BLOCK_TOKENS", 150)
    prepare(table, *WORDS)
    assert max(sizes) < sum(sizes) / 5 and (tmp_path / "data" / "train.h5").read_bytes() == whole


# What h5nmt 0.1.0 wrote for the commands below.
@pytest.mark.parametrize(
    ("flags", "recipe"),
    [
        ([], "9eaae379308397c5"),
        (["--batch-tokens", 512, "--max-length", 99, "--drop-copies"], "c6ce9be9eb5a0194"),
    ],
)
def test_a_released_command_finds_its_data_after_defaults_change(
    h5nmt, write, monkeypatch, flags, recipe
):
    table = write("a.tsv", ["a b\tc\xa0d", "e\tf"])
    command = ["prepare", "--train", table, "--dev", table, *WORDS, *flags, "--out"]

    class Earlier(prepare_options.Options):
        keep_layout: bool = False
        keep_no_break_spaces: bool = False

    class Later(prepare_options.Options):
        batch_tokens: int = 1024

    monkeypatch.setattr(prepare_options, "Options", Earlier)
    h5nmt(*command, "old")
    with DataSet(Path("old")) as data:
        assert data.train.meta["recipe"].startswith(recipe)

    monkeypatch.setattr(prepare_options, "Options", Later)
    for is_recorded in (True, False):  # 0.1.0 did not record its defaults
        with monkeypatch.context() as patch:
            if not is_recorded:
                patch.setattr(Destination, "recorded_defaults", lambda _: UNRECORDED_DEFAULTS)
            assert "up to date" in h5nmt(*command, "old").err
            assert "up to date" in h5nmt(*command, "old", "--batch-tokens", 512).err
            for other in (["--batch-tokens", 1024], ["--keep-no-break-spaces"]):
                assert "--force" in h5nmt(*command, "old", *other, status=2).err
    h5nmt(*command, "new", "--batch-tokens", 1024)
    assert "up to date" in h5nmt(*command, "new", "--batch-tokens", 1024).err
    assert "--force" in h5nmt(*command, "new", "--batch-tokens", 512, status=2).err
