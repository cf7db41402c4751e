"""Classification, regression, tagging and extraction, against the library's own results."""

import json

import peft
import pytest
import torch
import transformers as hf

from tests.helpers import read_lines, rows, write_lines
from tests.interop.tiny_models import HEADS, LABELS, tags_of, write_task
from transformer import Labeller, prepare
from transformer.data.dataset import DataSet
from transformer.model.file import Model, load_model
from transformer.tasks.labelling.entities import TagGrammar
from transformer.tasks.labelling.examples import Example, ExampleWarnings
from transformer.tasks.labelling.windows import stored_sides

FLAGS = {
    "classify": ["--task", "classify", "--columns", "1,2,3"],
    "regress": ["--task", "classify", "--columns", "1,2,3"],
    "tag": ["--task", "tag"],
    "extract": ["--task", "extract", "--max-length", 48],
}


@pytest.fixture
def tuned(h5nmt, hub, text, tmp_path):
    """Prepare and train for a task. The result's `dev` is the dev file."""

    def run(task, *settings, start=None):
        train, dev = (write_task(tmp_path / s, task, text[s], 40) for s in ("train", "dev"))
        start, data = f"hf:{start or hub()}", tmp_path / "data"
        h5nmt(
            "prepare",
            "--train",
            train,
            "--dev",
            dev,
            *FLAGS[task],
            "--vocab-from",
            start,
            "--out",
            data,
        )
        settings = f"train.init_from={start}", "train.max_updates=3", "device=cpu", *settings
        result = h5nmt("train", data, "--out", tmp_path / "run", "--set", *settings)
        result.run, result.dev = tmp_path / "run", dev
        return result

    return run


def their_result(folder, task, example):
    """The loss and the prediction, by the library alone."""
    tokenizer, model = hf.AutoTokenizer.from_pretrained(folder), HEADS[task].from_pretrained(folder)
    inputs, (answer,) = tokenizer(*example.texts, return_tensors="pt"), example.answers
    if task == "extract":
        ends = [inputs.char_to_token(0, at, 1) for at in (0, len(answer) - 1)]
        found = model(
            **inputs, start_positions=torch.tensor(ends[:1]), end_positions=torch.tensor(ends[1:])
        )
        inside = [at for at, owner in enumerate(inputs.sequence_ids()) if owner == 1]
        spans = [(a, b) for a in inside for b in inside if 0 <= b - a < 30]
        a, b = max(spans, key=lambda s: found.start_logits[0, s[0]] + found.end_logits[0, s[1]])
        return found.loss, example.texts[1][
            inputs.token_to_chars(a).start : inputs.token_to_chars(b).end
        ].strip()
    if task == "tag":
        starts = [at for at, each in enumerate(f" {example.texts[0]}") if each == " "]
        firsts, labels = (
            [inputs.char_to_token(at) for at in starts],
            torch.full_like(inputs.input_ids, -100),
        )
        labels[0, firsts] = torch.tensor(list(map(LABELS[task].index, answer.split())))
        found = model(**inputs, labels=labels)
        return found.loss * len(firsts), " ".join(
            LABELS[task][i] for i in found.logits[0, firsts].argmax(1)
        )
    label = float(answer) if task == "regress" else LABELS[task].index(answer)
    found = model(**inputs, labels=torch.tensor([label]))
    return found.loss, found.logits.item() if task == "regress" else LABELS[task][
        found.logits.argmax()
    ]


@pytest.mark.parametrize(
    ("task", "family"),
    [*((task, "bert") for task in HEADS), ("extract", "roberta"), ("classify", "gpt2")],
)
@torch.no_grad()
def test_a_hub_models_losses_and_predictions_are_the_librarys(hub, text, task, family):
    folder, examples = hub(task, family), []
    for a, b in list(zip(*map(read_lines, text["dev"]), strict=True))[:4]:
        answers = {"classify": LABELS["classify"][len(a) % 2], "regress": str(-len(a) / 7)}
        answers |= {"tag": " ".join(tags_of(a)), "extract": " ".join(b.split()[:2])}
        examples.append(Example(1, (a,) if task == "tag" else (a[:20], b), (answers[task],)))
    losses, expected = zip(*(their_result(folder, task, each) for each in examples), strict=True)

    labeller, network = Labeller.load(f"hf:{folder}"), load_model(f"hf:{folder}").network
    windows = labeller.scheme.windows(examples, ExampleWarnings.silent())
    batch = labeller.scheme.collate(stored_sides([window for (window,) in windows]))
    loss = labeller.scheme.loss(network(batch), batch)
    assert float(loss) == pytest.approx(float(sum(losses)), rel=1e-5)
    found = labeller.predict([each.texts for each in examples])
    assert_same_predictions(task, found, list(expected))


def assert_same_predictions(task, found, expected):
    """A number's last digit depends on the shapes of the products, and on the processor."""
    if task == "regress":
        found = list(map(float, found))
        expected = pytest.approx(list(map(float, expected)), abs=1e-4)
    assert found == expected


@pytest.mark.parametrize(
    ("task", "metrics"),
    [
        ("classify", ["accuracy", "f1", "matthews"]),
        ("regress", ["pearson", "spearman"]),
        ("tag", ["f1", "accuracy"]),
        ("extract", ["f1", "exact_match"]),
    ],
)
def test_a_run_predicts_evaluates_and_exports_as_it_validated(
    h5nmt, tuned, hub, tmp_path, task, metrics
):
    result = tuned(task, "lora.rank=2", "optim.lr=0.02")
    reading = ["-i", result.dev, *FLAGS[task][2:4] * ("--columns" in FLAGS[task])]
    validated = rows(result.run, "validation")[-1]
    last = result.run / "last.h5"
    predicted = h5nmt("predict", last, *reading).lines
    assert len(predicted) == 12
    assert_same_predictions(task, predicted, read_lines(result.run / "dev.hyp"))
    report = json.loads(h5nmt("evaluate", last, *reading, "--json").out)
    assert list(report) == [*metrics, "signatures"]
    for key in metrics:
        assert report[key] == pytest.approx(validated[key], abs=0.01)

    for kind in ("huggingface", "adapter"):
        h5nmt("export", last, "--format", kind, "--out", tmp_path / kind)
    again = h5nmt("predict", f"hf:{tmp_path / 'huggingface'}", *reading).lines
    assert_same_predictions(task, again, predicted)
    merged = HEADS[task].from_pretrained(tmp_path / "huggingface")
    base = HEADS[task].from_pretrained(hub(), num_labels=merged.config.num_labels)
    adapted, ids = (
        peft.PeftModel.from_pretrained(base, tmp_path / "adapter"),
        torch.arange(5, 15)[None],
    )
    torch.testing.assert_close(
        adapted(input_ids=ids)[0], merged(input_ids=ids)[0], atol=1e-4, rtol=1e-4
    )


def test_a_head_keeps_the_rows_of_labels_that_it_knows(tuned, hub):
    start = hub("tag")
    result = tuned("tag", "optim.lr=1e-12", start=start)
    before, after = (load_model(name).network for name in (f"hf:{start}", result.run))
    assert after.vocabularies.target.pieces == ["B-X", "I-X", "O"]
    torch.testing.assert_close(after.output_layer().weight, before.output_layer().weight[[1, 2, 0]])


def test_tags_keep_to_their_scheme_if_those_in_training_did(h5nmt, tuned):
    result = tuned("tag", "optim.lr=1e-12")  # the head stays random
    lines, model = h5nmt("predict", result.run, "-i", result.dev).lines, load_model(result.run)
    grammar = TagGrammar(model.network.vocabularies.target.pieces)
    assert grammar.holds_for(lines)
    free = model.info.labelling | {"well_formed": False}
    Model(model.network, model.info.model_copy(update={"labelling": free})).save(result.run / "m")
    assert not grammar.holds_for(h5nmt("predict", result.run / "m", "-i", result.dev).lines)


def test_windows_overlap_and_point_to_the_answer(h5nmt, hub, text, tmp_path):
    file = write_task(tmp_path / "squad.json", "extract", text["train"], 40)
    prepare(file, file, tmp_path / "data", task="extract", vocab_from=f"hf:{hub()}", max_length=32)
    paragraphs = json.loads(file.read_text())["data"][0]["paragraphs"]
    wanted = {n: a["text"] for n, p in enumerate(paragraphs, 1) for a in p["qas"][0]["answers"]}
    with DataSet(tmp_path / "data") as data:
        split, found = data.train, {}
        assert split.longest[0] == 32 and split.meta["examples"] > 80
        assert split.meta["labelling"]["unanswerable"]
        for index in range(len(split)):
            ids, _, targets = (side.to_lists() for side in split.batch(index))
            numbers = split.file.read("lines")[split.rows(index)]
            for number, own, (first, last) in zip(numbers, ids, targets, strict=True):
                if first:
                    found[number] = data.vocabularies.sides[0].decode([own[first : last + 1]])[0]
    assert found == wanted


def test_every_word_gets_one_tag_however_long_or_odd(h5nmt, hub, tmp_path):
    lines = ["We \u200d will \u4e2d\u6587 [SEP] .", "", "We will go . " * 60, "x" * 99 + "-y" * 99]
    result = h5nmt("predict", f"hf:{hub('tag')}", stdin="\n".join(lines) + "\n")
    assert [len(line.split()) for line in result.lines] == [len(line.split()) for line in lines]
    assert "2 examples of over 96 tokens read in parts (the first is at line 3)" in result.err
    assert "text that the vocabulary lacks" in result.err


@pytest.mark.parametrize(
    ("name", "content", "flags"),
    [
        ("a.txt", "We\tO\r\nwill\tB-X\r\n\t\r\n\r\n#\tO\r\n", []),
        ("a.conll", "\ufeff-DOCSTART- -X- O\n\nWe NN O\nwill VB B-X\n\n# SYM O", []),
        (
            "a.conllu",
            "# text = We will\n1-2\tWell{0}\n"
            "1\tWe\t_\tO{1}\n2\twill\t_\tB-X{1}\n\n1\t#\t_\tO{1}\n".format("\t_" * 8, "\t_" * 6),
            [],
        ),
        ("a.iob", "O We\nB-X will\n\nO #\n", ["--columns", "2,1"]),
    ],
)
def test_conll_as_it_is_written(h5nmt, hub, tmp_path, name, content, flags):
    (tmp_path / name).write_bytes(content.encode())
    model, reading = f"hf:{hub('tag')}", ["-i", tmp_path / name, *flags]
    words, tags = (
        write_lines(tmp_path / "w", ["We will", "#"]),
        write_lines(tmp_path / "t", ["O B-X", "O"]),
    )
    assert h5nmt("predict", model, *reading).out == h5nmt("predict", model, "-i", words).out
    assert (
        h5nmt("evaluate", model, *reading).out
        == h5nmt("evaluate", model, "-i", words, "--ref", tags).out
    )


def test_a_long_text_is_cut_with_a_warning_and_a_blank_one_keeps_its_line(h5nmt, hub):
    result = h5nmt("predict", f"hf:{hub('classify')}", "--json", stdin="We\n\n" + "We will " * 99)
    first, blank, long = map(json.loads, result.lines)
    assert {first["text"], long["text"]} <= {"long", "short"} and 0.5 <= first["score"] <= 1
    assert blank == {"text": "", "score": None}
    assert "1 example of over 96 tokens cut off at the end (the first is at line 3)" in result.err


def test_messages(h5nmt, hub, trained, data, tmp_path):
    def refusal(*arguments):
        return h5nmt(*arguments, stdin="We\n", status=2).err

    classifier, bare = f"hf:{hub('classify')}", f"hf:{hub()}"
    table = write_lines(tmp_path / "t.tsv", ["We\tlong", "We will\tshort", "We go\tlong"])
    other = write_lines(tmp_path / "o.tsv", ["You\tlong", "You will\tmedium"])
    unseen = "line 2 has the label 'medium', which training never saw; the known ones are 'long'"
    assert unseen in refusal("evaluate", classifier, "-i", other)
    assert "does not suit this task" in refusal(
        "evaluate", classifier, "-i", table, "--metrics", "bleu"
    )
    assert "--beam has no effect" in refusal("evaluate", classifier, "-i", table, "--beam", 2)
    assert "'h5nmt predict'" in refusal("translate", classifier)
    assert "it is for 'h5nmt translate'" in refusal("predict", trained)
    assert "with no head" in refusal("predict", bare)

    out = tmp_path / "data"
    command = "prepare", "--task", "classify", "--train", table, "--out", out, "--dev"
    assert "--vocab-from hf:" in refusal(*command, table)
    assert unseen in refusal(*command, other, "--vocab-from", bare)
    assert "--max-ratio does not go" in refusal(
        *command, table, "--vocab-from", bare, "--max-ratio", 2
    )
    assert "needs a number" in refusal(*command, table, "--vocab-from", bare, "--regression")
    h5nmt(*command, table, "--vocab-from", bare)
    assert "up to date" in h5nmt(*command, table, "--vocab-from", bare).err
    assert "train.init_from is not set" in refusal("train", out, "--out", tmp_path / "a")
    start = ["--set", f"train.init_from={classifier}"]
    assert "is a model for classify" in refusal("train", data, "--out", tmp_path / "b", *start)

    ragged = write_lines(tmp_path / "r.conll", ["We\tO", "will"])
    assert "line 2: 1 column(s), not 2" in refusal("evaluate", f"hf:{hub('tag')}", "-i", ragged)
