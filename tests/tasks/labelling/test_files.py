"""Labelled files as they are published: each gives the examples that it means."""

import json
import sys
from collections import Counter
from types import SimpleNamespace

import pyarrow
import pyarrow.parquet
import pytest

from tests.helpers import read_lines, write_lines
from tests.tasks.test_auto_rules import run_auto
from transformer import InputError, Labeller
from transformer.corpus.options import ReadOptions
from transformer.data.dataset import DataSet
from transformer.model.file import load_model
from transformer.tasks.choosing import make_task
from transformer.tasks.labelling.examples import Example, ExampleWarnings
from transformer.tasks.labelling.labels import are_amounts, placeholders_among
from transformer.tasks.labelling.readers import open_examples
from transformer.tasks.labelling.schemes.spans import locate_answer

SENTENCES = [("Ana sees Oslo", "B-PER O B-LOC"), ("# rains", "O O")]
CONTEXT = "We see the boat.\nWe paint the boat at noon."


def read(path, task, columns=(), texts=1, known=()):
    file = open_examples(task, [str(path)], ReadOptions(columns), texts, True, known)
    return file.read()


def write_records(path, records):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
        return path
    lines = [json.dumps(records, indent=1)] if path.suffix == ".json" else map(json.dumps, records)
    return write_lines(path, list(lines))


@pytest.fixture
def prepared(h5nmt, hub, tmp_path):
    def run(task, path, *flags, status=0):
        out = tmp_path / "data"
        flags = [*flags, *([] if "--dev" in flags else ["--dev-size", 0])]
        command = "prepare", "--task", task, "--train", path, "--vocab-from", f"hf:{hub()}"
        log = h5nmt(*command, "--no-grow-vocab", "--force", "--out", out, *flags, status=status).err
        if status:
            return log
        with DataSet(out) as data:
            return SimpleNamespace(
                log=log,
                examples={name: split.meta["examples"] for name, split in data.splits.items()},
                target=data.vocabularies.target,
                dropped=read_lines(out / "dropped.tsv")[1:],
            )

    return run


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet"])
@pytest.mark.parametrize("columns", [(), ("tokens", "ner_tags")])
def test_tags_may_be_lists(tmp_path, name, columns):
    records = [{"id": 7, "tokens": a.split(), "ner_tags": b.split()} for a, b in SENTENCES]
    examples = read(write_records(tmp_path / name, records), "tag", columns)
    assert [example.texts + example.answers for example in examples] == SENTENCES


def test_lists_of_tags_go_through_the_commands(h5nmt, hub, prepared, tmp_path):
    records = [{"tokens": ["We", "New York", ""], "pos": [1, 2, 2], "ner": ["O", "B-X", "O"]}] * 2
    path = write_records(tmp_path / "tags.jsonl", records)
    assert "choose those of the words and of the tags" in prepared("tag", path, status=2)
    result = prepared("tag", path, "--columns", "tokens,ner")
    assert result.examples == {"train": 2} and result.target.pieces == ["B-X", "O"]
    assert "give names such as B-PER" in prepared("tag", path, "--columns", "tokens,pos").log
    for flags in ([], ["--columns", "tokens,ner"]):
        lines = h5nmt("predict", f"hf:{hub('tag')}", "-i", path, *flags).lines
        assert [len(line.split()) for line in lines] == [3, 3]
    write_records(path, [*records, {"tokens": ["We"], "ner": ["O", "O"]}])
    said = prepared("tag", path, "--columns", "tokens,ner", status=2)
    assert "line 3 has 1 words but 2 tags" in said


def conllu(sentence):
    pairs = enumerate(zip(*map(str.split, sentence), strict=True), 1)
    return [f"{number}\t{word}\t_\t{tag}" + "\t_" * 6 for number, (word, tag) in pairs]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        *(
            (name, ["# free text", "#\ttab", *conllu(SENTENCES[0]), "", *conllu(SENTENCES[1])])
            for name in ("a.conllu", "a.conll", "a.txt")
        ),
        ("a.conll", ["# one", "Ana\tB-PER", "sees\tO", "Oslo\tB-LOC", "", "#\tO", "rains\tO"]),
        ("a.conll", ["# a note", "Ana B-PER", "sees O", "Oslo B-LOC", "", "# O", "rains O"]),
    ],
)
def test_comments_are_no_words_but_a_hash_may_be(tmp_path, name, lines):
    examples = read(write_lines(tmp_path / name, lines), "tag")
    assert [example.texts + example.answers for example in examples] == SENTENCES


def test_tags_may_come_in_a_table_with_named_columns(tmp_path):
    path = write_lines(tmp_path / "a.csv", ["words,tags", *map(",".join, SENTENCES)])
    examples = read(path, "tag", ("words", "tags"))
    assert [example.texts + example.answers for example in examples] == SENTENCES


@pytest.mark.parametrize(
    ("answers", "expected", "start"),
    [
        ("boat", ("boat",), None),
        (["boat", "the boat"], ("boat", "the boat"), None),
        ({"text": ["boat", "noon"], "answer_start": [30, 38]}, ("boat", "noon"), 30),
        ([{"text": "boat", "answer_start": 30}], ("boat",), 30),
        ({"text": [], "answer_start": []}, (), None),
        (None, (), None),
    ],
)
def test_answers_may_be_lists(tmp_path, answers, expected, start):
    record = {"question": "What?", "context": CONTEXT, "answers": answers}
    path = write_records(tmp_path / "a.jsonl", [record])
    for columns in ((), ("question", "context", "answers")):
        (example,) = read(path, "extract", columns, texts=2)
        assert example == Example(1, ("What?", CONTEXT.replace("\n", " ")), expected, start)


def test_a_list_of_classes_is_refused(prepared, tmp_path):
    path = write_records(tmp_path / "a.jsonl", [{"text": "We go", "label": ["a", "b"]}])
    assert "holds a list" in prepared("classify", path, "--columns", "text,label", status=2)


@pytest.mark.parametrize(
    ("answers", "given", "start", "is_mended"),
    [
        (["boat"], 30, 30, False),
        ([" boat "], 29, 30, False),
        (["boat"], None, 11, False),
        (["boat"], 28, 30, True),
        (["boat"], 13, 11, True),
        (["boat"], 999, 30, True),
        (["boat"], -1, 11, True),
        (["ship", "noon"], 30, 38, True),
    ],
)
def test_an_answer_is_the_occurrence_nearest_to_its_offset(answers, given, start, is_mended):
    located = locate_answer(Example(1, ("?", CONTEXT), tuple(answers), given))
    assert located == (start, start + 4, is_mended)


def test_wrong_offsets_are_all_counted_and_mended_or_left_out(h5nmt, hub, prepared, tmp_path):
    answers = [("boat", 30), ("boat", 31), ("ship", 11), ("noon", 0)]
    questions = [
        {"question": f"What {number}?", "answers": [{"text": text, "answer_start": start}]}
        for number, (text, start) in enumerate(answers)
    ]
    path = tmp_path / "squad.json"
    path.write_text(
        json.dumps({"data": [{"paragraphs": [{"context": CONTEXT, "qas": questions}]}]})
    )
    result = prepared("extract", path)
    assert result.examples == {"train": 3} and result.dropped == ["1\t3\tanswer-not-found"]
    mended = "2 examples with a wrong answer_start, moved to where the answer is (the first is at q"
    assert mended in result.log and "not in its context left out" in result.log
    assert mended in h5nmt("evaluate", f"hf:{hub('extract')}", "-i", path).err


def test_a_single_sentence_is_trained_on_and_not_held_out(h5nmt, hub, tmp_path):
    path = write_lines(tmp_path / "a.conllu", ["# a comment", *conllu(SENTENCES[0])])
    flags = "--task", "tag", "--vocab-from", f"hf:{hub()}", "--out", tmp_path / "data"
    result = h5nmt("prepare", "--train", path, *flags)
    assert "none is held out" in result.err and "examples: 1 kept" in result.out


@pytest.mark.parametrize("lora", [0, 2])
@pytest.mark.parametrize("labels", [["a", "b"], ["0.5", "1.75"]])
def test_auto_prints_only_what_acts_and_draws_no_warning(hub, prepared, tmp_path, labels, lora):
    prepared("classify", write_lines(tmp_path / "a.tsv", table(labels * 3)))
    settings = {"train.init_from": f"hf:{hub()}", "lora.rank": lora, "train.max_updates": 5}
    config, printed = run_auto(tmp_path / "data", settings)
    assert not {"validation.metric", "train.default_epochs"} & printed  # there is no dev set
    assert ("train.label_smoothing" in printed) == (labels == ["a", "b"])
    assert ("optim.layer_decay" in printed) == (not lora)
    with DataSet(tmp_path / "data") as data:
        start = load_model(config.train.init_from, data.task)
        task = make_task(config, data, start)
        assert list(task.warnings(task.new_model(start))) == []


def table(labels, header=None):
    rows = [f"We paint {number} boats.\t{label}" for number, label in enumerate(labels)]
    return [header, *rows] if header else rows


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["yes", "no", "-", "NaN"], {"-", "NaN"}),
        (["+", "-"], set()),
        ([".", "?", "!"], set()),
        (["-1", "0", "1"], set()),
        (["-1", "0", "1", "2"], {"-1"}),
        (["-2", "-1", "0", "1", "2"], set()),
        (["none", "hate"], set()),
    ],
)
def test_a_placeholder_is_told_from_a_class(labels, expected):
    assert placeholders_among(labels, regression=None) == expected


def test_unlabelled_rows_are_counted_and_left_out(h5nmt, hub, prepared, tmp_path):
    train = write_lines(tmp_path / "train.tsv", table(["long", "short", "-", "long", "short"]))
    dev = write_lines(tmp_path / "dev.tsv", ["We go.\tlong", "We stay.\t-", "We come.\t-1"])
    result = prepared("classify", train, "--dev", dev)
    assert result.target.pieces == ["long", "short"] and result.dropped == ["1\t3\tunlabelled"]
    assert result.examples == {"train": 4, "dev": 1}
    assert "1 example with '-' in place of a label left out" in result.log
    scored = h5nmt("evaluate", f"hf:{hub('classify')}", "-i", dev)
    assert "2 examples without a text or a label left out of the scores" in scored.err


@pytest.mark.parametrize(
    ("first", "labels", "is_header"),
    [
        ("text\tlabel", ["pos", "neg"], True),
        ('"text"\t"label"', ['"pos"', '"neg"'], True),
        ("Review Text\tgold_label", ["pos", "neg"], True),
        ("review\tstars", ["1.5", "4", "2"], True),
        ("tweet\temotion", ["joy", "anger"] * 5, True),
        ("Hello\tjoy", ["joy", "anger"] * 5, False),
        ("Hello\tknown", ["joy", "anger"] * 5, False),
        ("Hello\t3.7", ["1.5", "4", "2"], False),
        ("We are glad today.\trelief", ["joy", "anger"] * 5, False),
        ("Thanks\tgratitude", ["joy", "anger", "fear"], False),
    ],
)
def test_a_header_is_no_example(tmp_path, first, labels, is_header):
    path = write_lines(tmp_path / "a.tsv", table(labels, first))
    assert read(path, "classify", known=["known"])[0].line == (2 if is_header else 1)


def test_a_table_gets_no_false_word_about_a_header(prepared, tmp_path):
    titled = write_lines(tmp_path / "a.tsv", table(["pos", "neg"] * 2, "text\tlabel"))
    result = prepared("classify", titled)
    assert result.target.pieces == ["neg", "pos"] and result.examples == {"train": 4}
    assert "line 1 is a header" in result.log and "read as an example" not in result.log
    rows = [f'"{number % 2}","We go","We will go, at {number}."' for number in range(4)]
    result = prepared("classify", write_lines(tmp_path / "a.csv", rows), "--columns", "2,3,1")
    assert result.examples == {"train": 4} and "header" not in result.log


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1", "2", "30"], False),
        (["a", "b", "1.5"], False),
        (["0.5", "1", "1.5", "2"] * 9, True),
        (["3", "3.0", "2.75", "0.4"], True),
        (["1.1", "1.10", "2.3"], "would be the same number"),
        (["01.5", "12.5"], "begins with a zero"),
        (["1.1", "1.2", "2.1", "2.1.1"], "is no number"),
        (["1.1", "1.2", "2.1"] * 9, "at uneven steps"),
    ],
)
def test_amounts_are_told_from_classes_or_the_user_is_asked(labels, expected):
    if isinstance(expected, bool):
        assert are_amounts(Counter(labels)) == expected
    else:
        with pytest.raises(InputError, match=expected):
            are_amounts(Counter(labels))


def test_each_flag_that_the_question_about_codes_names_answers_it(prepared, tmp_path):
    path = write_lines(tmp_path / "a.tsv", table(["1.1", "1.10", "2.3"] * 2))
    assert "--regression to predict a number, or --no-regression" in prepared(
        "classify", path, status=2
    )
    assert prepared("classify", path, "--no-regression").target.pieces == ["1.1", "1.10", "2.3"]
    assert prepared("classify", path, "--regression").target.kind == "numbers"


def steps_of(function):
    """Count the lines of Python that a call runs, which unlike its time is exact."""
    steps = 0

    def trace(frame, event, argument):
        nonlocal steps
        steps += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(before)
    return steps


@pytest.mark.parametrize("task", ["extract", "tag"])
def test_cutting_windows_takes_steps_in_proportion_to_the_text(hub, task):
    scheme = Labeller.load(f"hf:{hub(task)}").scheme

    def steps(sentences):
        text = "We will paint the boat . " * sentences
        example = Example(1, ("What?", text) if task == "extract" else (text,))
        return steps_of(lambda: scheme.windows([example], ExampleWarnings.silent()))

    assert steps(500) < 11 * steps(50)
