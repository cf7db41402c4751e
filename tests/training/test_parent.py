"""A child is its parent, until it learns something."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from transformers import BartConfig, BartForConditionalGeneration

from tests.helpers import assert_same_run, interrupt, read_lines, rows, same_weights, write_lines
from tests.interop.tiny_models import save_model, tokenizer_for
from transformer import prepare, train
from transformer.model.file import load_model
from transformer.training.update.accumulator import Accumulator
from transformer.training.validation import Validator

VERSION_ONE = Path(__file__).parents[1] / "fixtures" / "v1"
IDLE = ["optim.lr=1e-12", "train.max_updates=1", "device=cpu", "threads=1"]
PECULIAR = {
    "model.dropout": 0.25,
    "model.attention_dropout": 0.15,
    "model.source_word_dropout": 0.05,
    "decode.beam": 3,
    "decode.length_penalty": 0.4,
    "decode.min_length": 2,
    "decode.max_length": 5,
    "decode.no_repeat_ngram": 2,
    "validation.beam": 2,
}


def settings_of(run):
    tree = yaml.safe_load((run / "config.yaml").read_text())
    sections = {name: values for name, values in tree.items() if isinstance(values, dict)}
    return {f"{name}.{key}": values[key] for name, values in sections.items() for key in values}


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        assert_close(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list):
        for our_item, their_item in zip(ours, theirs, strict=True):
            assert_close(our_item, their_item)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-4) if isinstance(theirs, float) else theirs)


def assert_same_answers(h5nmt, child, parent, command, *flags):
    answers = [h5nmt(command, model, *flags).lines for model in (child, parent)]
    assert answers[1]
    assert_close(*([json.loads(line) for line in lines] for lines in answers))


@pytest.fixture(scope="module")
def parent(text, tmp_path_factory):
    """A run with many settings that are not the defaults. Its data is beside it."""
    folder = tmp_path_factory.mktemp("parent")
    prepare(text["test"], text["dev"], folder / "data", vocab_size=400, target_lang="de")
    shape = {"dim": 16, "ffn_dim": 16, "encoder_layers": 1, "decoder_layers": 1}
    settings = {"model": shape, "train.max_updates": 2, "optim.warmup": 1, "device": "cpu"}
    settings |= {"validation.tokenize": "char", "validation.metric": "chrf++"}
    train(folder / "data", folder / "run", "tiny", settings | PECULIAR)
    return folder / "run"


@pytest.fixture
def tune(h5nmt, parent, tmp_path):
    """Fine-tune `parent` on its own data. The result's `run` is the child's folder."""

    def run(*settings, preset="finetune", name="child", status=0, start=parent):
        flags = ["--config", preset, "--set", f"train.init_from={start}", *IDLE, *settings]
        out = tmp_path / name
        result = h5nmt("train", parent.parent / "data", "--out", out, *flags, status=status)
        result.run = out
        return result

    return run


@pytest.mark.parametrize("preset", ["auto", "finetune", "multi30k"])
def test_a_child_has_its_parents_settings_and_answers(h5nmt, tune, parent, text, preset):
    result = tune("precision=fp32", preset=preset)
    settings = settings_of(result.run)
    assert {key: settings[key] for key in PECULIAR} == PECULIAR
    assert settings["validation.metric"] == ("chrf" if preset == "auto" else "chrf++")
    assert "model.dropout=" not in result.err and "auto: decode" not in result.err

    first_row = rows(result.run, "validation")[0]
    best_update = load_model(parent).info.update
    (parent_row,) = (row for row in rows(parent, "validation") if row["update"] == best_update)
    assert first_row["update"] == 0 and "tok:char" in first_row["signature"]
    for key in ("loss", "chrf", "bleu"):
        assert first_row[key] == pytest.approx(parent_row[key])
    flags = ["-i", text["dev"][0], "--json"]
    assert_same_answers(h5nmt, result.run / "last.h5", parent / "best.h5", "translate", *flags)


def test_what_the_user_sets_wins_and_cannot_change_on_resuming(tune, parent, tmp_path):
    start = shutil.copy(parent / "best.h5", tmp_path)
    chosen = ["model.dropout=0", "decode.max_length_ratio=3", "validation.tokenize=none"]
    model = load_model(tune(*chosen, start=start).run / "last.h5")
    assert (model.network.settings.dropout, model.network.settings.attention_dropout) == (0, 0.15)
    assert (model.info.decode.beam, model.info.tokenize) == (3, "none")
    assert model.info.decode.max_length is None  # which would override the ratio

    Path(start).unlink()
    assert "resuming" in tune(*chosen, "train.max_updates=2", start=start).err
    refusal = tune(*chosen, "model.dropout=0.5", start=start, status=2).err
    assert "model.dropout was 0.0 and is now 0.5" in refusal


KINDS = ["gated", "decoder-only", "memory", "learned-memory", "language", "lora", "causal"]


@pytest.mark.parametrize("kind", [*KINDS, "classify", "regression", "tag", "extract"])
def test_each_kind_of_model_answers_as_its_parent(h5nmt, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_ONE / kind, tmp_path / kind))
    settings = ["train.init_from=model.h5", "train.update_tokens=1", *IDLE]
    if kind == "lora":
        settings.append("lora.rank=2")
    h5nmt("train", "data", "--out", "child", "--set", *settings)
    assert rows("child", "validation")[0]["update"] == 0
    child, original = load_model("child/last.h5"), load_model("model.h5")
    assert child.network.settings.dropout_rates() == original.network.settings.dropout_rates()
    assert child.info.decode == original.info.decode
    for case in json.loads(Path("expected.json").read_text(encoding="utf-8"))["outputs"]:
        command, _, *flags = case["command"]
        assert_same_answers(h5nmt, "child/last.h5", "model.h5", command, *flags)


def test_a_retriever_needs_no_word_of_its_kind(h5nmt, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_ONE / "retriever", tmp_path / "files"))
    settings = ["train.init_from=model.h5", "model.word_dropout=0.3", *IDLE]
    h5nmt("train", "data", "--out", "child", "--set", *settings)
    settings[0] = "train.init_from=child/last.h5"
    h5nmt("train", "data", "--out", "grandchild", "--config", "finetune", "--set", *settings)
    expected = rows("run", "validation")[-1]
    for row in rows("child", "validation") + rows("grandchild", "validation"):
        assert (row["accuracy"], row["loss"]) == pytest.approx(
            (expected["accuracy"], expected["loss"]), abs=1e-4
        )


def test_memory_settings_pass_down(h5nmt, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_ONE / "memory", tmp_path / "files"))
    settings = ["train.init_from=model.h5", "memory.dropout=0.6", *IDLE]
    h5nmt("train", "data", "--out", "child", "--set", *settings)
    h5nmt("train", "data", "--out", "grandchild", "--set", "train.init_from=child", *IDLE)
    assert settings_of(Path("grandchild"))["memory.dropout"] == 0.6


def save_bart(folder, files):
    tokenizer = tokenizer_for("roberta", files)
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": len(tokenizer)}
    sizes |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "max_position_embeddings": 96}
    torch.manual_seed(0)
    BartForConditionalGeneration(BartConfig(**sizes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.mark.parametrize("causal", [False, True])
def test_a_hub_model_keeps_its_dropout_and_answers(h5nmt, text, tmp_path, causal):
    if causal:
        save_model(tmp_path / "hub", "gpt2", text["train"])
        rates = {"resid_pdrop": 0.3, "embd_pdrop": 0.0, "attn_pdrop": 0.2}
    else:
        save_bart(tmp_path / "hub", text["train"])
        rates = {"dropout": 0.3, "attention_dropout": 0.2}
    config_file = tmp_path / "hub" / "config.json"
    config_file.write_text(json.dumps(json.loads(config_file.read_text()) | rates))
    name = f"hf:{tmp_path / 'hub'}"
    pairs = [write_lines(tmp_path / path.name, read_lines(path)[:2]) for path in text["dev"]]
    prompt = "{} " if causal else None  # as a model that was never taught to answer reads a line
    prepare(pairs, pairs, tmp_path / "data", vocab_from=name, prompt=prompt)
    settings = [f"train.init_from={name}", "model.source_word_dropout=0.1", *IDLE]
    result = h5nmt("train", tmp_path / "data", "--out", tmp_path / "run", "--set", *settings)
    assert "model.source_word_dropout has no effect" in result.err

    child = tmp_path / "run" / "last.h5"
    assert rates.items() <= load_model(child).network.settings.dropout_rates().items()
    assert_same_answers(h5nmt, child, name, "translate", "-i", pairs[0], "--json")


def test_auto_raises_the_length_limit_only_if_it_would_cut_the_targets(h5nmt, trained, tmp_path):
    def tuned_ratio(name, repeats):
        pairs = write_lines(tmp_path / f"{name}.tsv", [f"We\t{' '.join(['Wir'] * repeats)}"] * 9)
        prepare(pairs, pairs, tmp_path / name, vocab_from=trained)
        flags = ["--out", tmp_path / name / "run", "--set", f"train.init_from={trained}", *IDLE]
        announced = "decode.max_length_ratio=" in h5nmt("train", tmp_path / name, *flags).err
        return load_model(tmp_path / name / "run").info.decode.max_length_ratio, announced

    assert tuned_ratio("short", 8) == (2, False)
    ratio, announced = tuned_ratio("long", 40)
    assert ratio >= 10 and announced


@pytest.mark.parametrize(
    ("target", "splits"), [("Wir gehen jetzt. Sie bleiben.", True), ("a", False)]
)
def test_a_few_pairs_stop_the_splitting_only_for_another_task(parent, tmp_path, target, splits):
    pairs = write_lines(tmp_path / "pairs.tsv", [f"We will go now. They will stay.\t{target}"])
    prepare(pairs, out=tmp_path / "data", vocab_from=parent, dev_size=0)
    settings = {"train.init_from": parent, "train.max_updates": 1, "train.update_tokens": 1}
    child = train(tmp_path / "data", tmp_path / "run", "finetune", settings)
    assert load_model(child).info.single_sentences is splits


def test_the_start_stays_the_best_if_tuning_only_harms(h5nmt, trained, tmp_path):
    settings = [f"train.init_from={trained}", "train.max_updates=2", "optim.lr=0.5"]
    flags = ["--out", tmp_path, "--config", "finetune", "--set", *settings, "train.keep_best=1"]
    error = h5nmt("train", trained.parent / "data", *flags).err
    assert "did not improve the dev bleu" in error and "a lower optim.lr" in error
    assert same_weights(tmp_path / "best.h5", trained / "best.h5")
    assert [path.name for path in (tmp_path / "models").iterdir()] == ["update-000000000.h5"]
    assert [row["update"] for row in rows(tmp_path, "test")] == [0]
    report = json.loads(h5nmt("compare", tmp_path, "--json").out)
    assert report["runs"][0]["best_update"] == 0


@pytest.mark.parametrize(
    ("owner", "method", "call"),
    [(Validator, "evaluate", 1), (Accumulator, "accumulate", 1), (Accumulator, "accumulate", 2)],
)
def test_a_stop_around_the_first_validation_changes_nothing(tune, monkeypatch, owner, method, call):
    settings = ["optim.lr=0.001", "train.max_updates=2"]
    unbroken = tune(*settings, name="unbroken")
    interrupt(monkeypatch, owner, method, call)
    tune(*settings, status=143)
    assert_same_run(tune(*settings).run, unbroken.run)


def test_a_child_without_an_update_may_start_over_as_another_run(tune, fit, monkeypatch):
    interrupt(monkeypatch, Accumulator, "accumulate", call=1)
    run = tune(name="run", status=143).run
    assert (run / "best.h5").exists()
    interrupt(monkeypatch, Accumulator, "accumulate", call=2)
    fit(status=143)
    assert not (run / "best.h5").exists()
    assert_same_run(fit().run, fit(name="unbroken").run)
