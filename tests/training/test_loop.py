import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sacrebleu
import torch

from tests.helpers import (
    MICRO,
    assert_same_run,
    interrupt,
    read_lines,
    rows,
    same_weights,
    weights,
    write_lines,
)
from transformer import Corpus, Stopped, Translator, prepare, train
from transformer.backends.cpu import libraries
from transformer.backends.cpu.loss import ChunkedLoss
from transformer.backends.executor import Executor
from transformer.data.dataset import DataSet
from transformer.runs.progress import Progress
from transformer.training.optim.learner import Learner
from transformer.training.validation import Validator


def test_updates_pass_the_threshold_carry_over_epochs_and_use_every_token(fit, data):
    run = fit({"train.max_updates": None, "train.max_epochs": 2, "train.update_tokens": 1000}).run
    tokens = [row["tokens"] for row in rows(run)]
    with DataSet(data) as data_set:
        assert sum(tokens) == 2 * data_set.train.target_tokens.sum()
    assert all(1000 <= count < 1000 + 128 for count in tokens[:-1]) and tokens[-1] < 1000
    assert [row["update"] for row in rows(run, "validation")] == [
        next(row["update"] for row in rows(run) if row["epoch"] == 2),
        len(tokens),
    ]
    assert {"config.yaml", "train.log", "best.h5", "last.h5", "dev.hyp"} <= {
        p.name for p in run.iterdir()
    }


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"optim.name": "adamw", "train.ema_decay": 0, "precision": "fp16"},
        {"precision": "bf16", "threads": 2, "model.dropout": 0.3, "model.attention_dropout": 0.1},
        {"optim.name": "adam", "optim.amsgrad": True, "model.source_word_dropout": 0.2},
        {"optim.name": "rmsprop", "optim.schedule": "cosine", "optim.warmup": 0.3},
        {
            "optim.name": "adagrad",
            "optim.freeze": ["embeddings.*"],
            "optim.schedule": "inverse_sqrt",
        },
        {"optim.name": "sgd", "optim.lr_multipliers": {"decoder.*": 2}},
    ],
)
def test_stopping_mid_epoch_and_resuming_changes_no_bit(fit, monkeypatch, settings):
    unbroken = fit(settings, "unbroken").run
    interrupt(monkeypatch, Executor, "run", call=17)
    assert 0 < len(rows(fit(settings, status=143).run)) < 12
    assert_same_run(fit(settings).run, unbroken)


def test_lanes_make_the_same_updates_as_one_thread_and_resume_exactly(fit, monkeypatch):
    settings = {"model.attention_dropout": 0.1, "model.source_word_dropout": 0.1}
    settings |= {"optim.name": "adamw", "optim.freeze": ["decoder.norm.*"]}
    alone = fit(settings, "alone").run
    settings["threads"], lanes, run = 2, set(), Executor.run
    monkeypatch.setattr(Executor, "run", lambda *call: lanes.add(call[0]) or run(*call))
    unbroken = fit(settings, "unbroken").run
    assert len(lanes) == 2
    assert read_lines(unbroken / "dev.hyp") == read_lines(alone / "dev.hyp")
    for key in ("loss", "grad_norm"):
        expected = [row[key] for row in rows(alone)]
        assert [row[key] for row in rows(unbroken)] == pytest.approx(expected, abs=1e-4)
    interrupt(monkeypatch, Executor, "run", call=17)
    fit(settings, status=143)
    assert_same_run(fit(settings).run, unbroken)


def test_openblas_with_all_threads_makes_the_same_updates_and_resumes_exactly(fit, monkeypatch):
    with libraries.lend_openblas() as lent:
        if not lent:
            pytest.skip("this NumPy has no OpenBLAS")
    settings = {"optim.name": "adamw", "model.dim": 272, "train.max_updates": 6}
    alone = fit(settings, "alone").run
    settings["threads"], seen, backward = 2, set(), ChunkedLoss.loss

    def watched(*call, **named):
        seen.add((torch.get_num_threads(), lent.info()[0]["num_threads"]))
        return backward(*call, **named)

    monkeypatch.setattr("transformer.backends.cpu.mkl_leads", lambda: False)
    monkeypatch.setattr(libraries, "_most_openblas_threads", lambda _: 4)
    monkeypatch.setattr(ChunkedLoss, "loss", watched)
    unbroken = fit(settings, "unbroken").run
    assert seen == {(1, 2)}
    for key in ("loss", "grad_norm"):
        expected = [row[key] for row in rows(alone)]
        assert [row[key] for row in rows(unbroken)] == pytest.approx(expected, abs=1e-3)
    interrupt(monkeypatch, Executor, "run", call=7)
    fit(settings, status=143)
    assert_same_run(fit(settings).run, unbroken)

    seen.clear()
    fit(settings | {"optim.freeze": ["encoders.*"], "train.max_updates": 1}, "frozen")
    assert seen == {(2, 1)}


def test_lanes_that_run_ahead_of_the_gate_do_not_change_its_updates(fit):
    settings = {"gate.enabled": True, "train.update_tokens": 2000, "optim.name": "adamw"}
    settings["gate.rule"] = "published"  # whose sizes vary from the first update on
    alone, paired = (rows(fit(settings | {"threads": n}, f"threads-{n}").run) for n in (1, 2))
    assert {row["batches"] % 2 for row in alone} == {0, 1}
    for key in ("batches", "loss", "grad_norm", "angles"):
        for one, other in zip(alone, paired, strict=True):
            assert other[key] == pytest.approx(one[key], abs=2e-3)


def test_lanes_translate_as_one_thread_does(trained, text):
    lines = read_lines(text["test"][0])[:12]
    found = [Translator.load(trained, threads=n).search(lines, batch_tokens=100) for n in (1, 2)]
    assert found[0] == found[1]


def test_a_gated_mixed_two_source_run_resumes_exactly(fit, drafted_text, tmp_path, monkeypatch):
    corpora = [Corpus(drafted_text["train"]), Corpus(drafted_text["test"], "<bt>")]
    prepare(corpora, drafted_text["dev"], tmp_path / "data", tokenizer="words", batch_tokens=100)
    settings = {"gate.enabled": True, "gate.half_life": 1, "train.update_tokens": 2000}
    settings |= {"model.chain_sources": True, "train.corpus_weights": [2, 1]}
    unbroken = fit(settings, "unbroken", tmp_path / "data").run
    interrupt(monkeypatch, Executor, "run", call=12)
    fit(settings, data=tmp_path / "data", status=143)
    assert_same_run(fit(settings, data=tmp_path / "data").run, unbroken)


def test_a_stop_during_validation_keeps_patience_and_the_best_model(fit, monkeypatch):
    settings = {"train.validate_every": 2, "validation.patience": 3, "optim.lr": 1e-12}
    unbroken = fit(settings, "unbroken")
    assert [row["update"] for row in rows(unbroken.run, "validation")] == [2, 4, 6, 8]
    assert "validation.patience=3" in unbroken.err and "from update 2" in unbroken.err
    interrupt(monkeypatch, Validator, "evaluate", call=3)
    assert len(rows(fit(settings, status=143).run, "validation")) == 2
    assert_same_run(fit(settings).run, unbroken.run)


def test_the_python_function_raises_on_a_signal_and_returns_the_best_model(
    data, tmp_path, monkeypatch
):
    interrupt(monkeypatch, Executor, "run", call=5)
    with pytest.raises(Stopped):
        train(data, tmp_path, overrides=MICRO)
    assert train(data, tmp_path, overrides=MICRO) == tmp_path / "best.h5"


def test_a_finished_run_says_so_and_goes_on_with_a_higher_limit(fit):
    settings = {"optim.schedule": "inverse_sqrt"}
    run = fit(settings | {"train.max_updates": 6}).run
    before = (run / "metrics.jsonl").read_bytes()
    assert "already finished" in fit(settings | {"train.max_updates": 6}).err
    assert (run / "metrics.jsonl").read_bytes() == before
    fit(settings | {"train.log_every": 3, "train.save_every": 1, "threads": None})
    assert [row["update"] for row in rows(run)] == [1, 2, 3, 4, 5, 6, 9, 12]
    assert same_weights(run / "last.h5", fit(settings, "straight").run / "last.h5")
    assert len(list((run / "states").iterdir())) == 3


def test_another_setting_or_other_data_is_refused(fit, drafted_data, h5nmt, data):
    run = fit().run
    before = {path: path.read_bytes() for path in run.rglob("*.*") if path.name != "train.log"}
    assert "optim.lr was 0.008 and is now 0.5" in fit({"optim.lr": 0.5}, status=2).err
    assert "other data" in fit(data=drafted_data, status=2).err
    assert "finished" in h5nmt("train", data, "--out", run, "--config", run / "config.yaml").err
    assert before == {path: path.read_bytes() for path in before}


def test_logged_scores_equal_evaluate(trained, text, h5nmt):
    best = max(rows(trained, "validation"), key=lambda row: row["bleu"])
    (test,) = rows(trained, "test")
    assert 20 < best["bleu"] < 100 and test["update"] == best["update"]
    cases = ((best, text["dev"], ["--no-protect"]), (test, text["test"], []))
    for row, (source, reference), handling in cases:
        flags = ["-i", source, "--ref", reference, "--beam", row["beam"], "--json", *handling]
        report = json.loads(h5nmt("evaluate", trained, *flags).out)
        assert all(report[key] == row[key] for key in ("bleu", "chrf", "signature"))
    scored = h5nmt("score", trained, "-i", text["dev"][0], "--target", text["dev"][1], "--json")
    totals = np.sum([[s["logprob"], s["tokens"]] for s in map(json.loads, scored.lines)], axis=0)
    assert best["loss"] == pytest.approx(-totals[0] / totals[1], rel=1e-4)
    assert best["perplexity"] == pytest.approx(math.exp(best["loss"])) and 0 < best["error"] < 0.5


@pytest.mark.parametrize(("metric", "pick"), [("chrf", max), ("loss", min)])
def test_the_best_model_goes_by_the_mean_of_the_dev_sets(fit, h5nmt, text, tmp_path, metric, pick):
    other = write_lines(tmp_path / "other", [line[:9] for line in read_lines(text["test"][1])])
    dev = ["--dev", *text["dev"], "--dev", *text["test"], other]
    h5nmt(
        "prepare",
        "--train",
        *text["train"],
        *dev,
        "--target-lang",
        "zh-CN",
        "--out",
        tmp_path / "d",
    )
    run = fit({"train.validate_every": 3, "validation.metric": metric}, data=tmp_path / "d").run
    found = rows(run, "validation")
    assert [row["set"] for row in found] == ["dev", "dev2"] * 4
    assert "nrefs:2" in found[1]["signature"] and "tok:zh" in found[1]["signature"]
    by_loss = sorted(range(0, 8, 2), key=lambda at: found[at]["loss"] + found[at + 1]["loss"])
    best = pick(by_loss, key=lambda at: found[at][metric] + found[at + 1][metric])
    info = json.loads(h5nmt("inspect", run / "best.h5", "--json").out)["info"]
    assert info["update"] == found[best]["update"]
    references = [read_lines(text["test"][1]), read_lines(other)]
    assert (
        sacrebleu.corpus_chrf(read_lines(run / "dev2.hyp"), references).score == found[-1]["chrf"]
    )


def test_ties_go_by_loss_and_then_by_age():
    validations = [(1, 0, 3.0), (2, 0, 2.0), (3, 0, 2.0), (4, None, None)]
    progress = Progress(validations=validations)
    assert (progress.ranking(), progress.stale_validations) == ([2, 3, 1, 4], 2)


def test_fine_tuning(fit, trained, text, h5nmt, tmp_path):
    corpus = ["--train", *text["test"], "--dev", *text["dev"]]
    h5nmt("prepare", *corpus, "--out", tmp_path / "data", "--vocab-from", trained)
    h5nmt("average", trained, trained, "--out", tmp_path / "start.h5")
    flags = ["--config", "finetune", "--set", f"train.init_from={tmp_path / 'start.h5'}"]
    flags += ["optim.freeze=[encoders.*]", "train.max_updates=2"]

    def run(data, *more, status=0):
        return h5nmt(
            "train", tmp_path / data, "--out", tmp_path / "run", *flags, *more, status=status
        )

    assert "model.dim cannot be set" in run("data", "model.dim=64", status=2).err
    run("data")
    (tmp_path / "start.h5").unlink()
    run("data", "train.max_updates=3")
    assert [row["update"] for row in rows(tmp_path / "run")] == [1, 2, 3]
    assert [row["update"] for row in rows(tmp_path / "run", "validation")] == [0, 1, 2, 3]
    assert rows(tmp_path / "run")[0]["loss"] < rows(trained)[0]["loss"] / 2
    before, after = weights(trained / "best.h5"), weights(tmp_path / "run" / "last.h5")
    assert all(np.array_equal(before[k], after[k]) == k.startswith("encoders.") for k in before)


def test_tensorboard_and_plots(fit, h5nmt, trained, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = fit({"train.tensorboard": True, "gate.enabled": True}).run
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("update/loss")
    assert [event.value for event in logged] == pytest.approx([row["loss"] for row in rows(run)])
    h5nmt("plot", run, trained, "--out", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "no metrics" in h5nmt("plot", tmp_path, "--out", tmp_path / "x.png", status=2).err


def test_a_loss_that_is_not_finite_loses_a_tie():
    validations = [(1, 0.0, None), (2, 0.0, 7.5), (3, 0.0, None)]
    assert Progress(validations=validations).ranking() == [2, 1, 3]


def test_validation_says_when_the_length_limit_lowers_its_scores(fit):
    settings = {"train.max_updates": 2, "train.validate_every": 1, "decode.min_length": 2}
    error = fit(settings | {"decode.max_length": 2}).err
    assert error.count("cut 12 of 12 translations short") == 1
    assert "short of" not in fit(settings | {"decode.max_length": 40}, "roomy").err


def test_a_second_run_in_the_process_is_refused_and_the_process_is_left_as_it_was(
    fit, data, tmp_path, monkeypatch
):
    def process():
        modes = torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()
        return (*modes, threading.active_count(), torch.get_rng_state().tolist())

    settings = {"threads": 2, "deterministic": True}
    alone, before, step, refusals = fit(settings, "alone").run, process(), Learner.step, []

    def intruding(*arguments):
        with ThreadPoolExecutor(1) as pool:
            refusals.append(pool.submit(train, data, tmp_path / "other").exception())
        step(*arguments)

    monkeypatch.setattr(Learner, "step", intruding)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(train, data, tmp_path / "run", "tiny", MICRO | settings).result()
    assert process() == before
    assert len(refusals) == 12 and all("another train()" in str(each) for each in refusals)
    assert_same_run(tmp_path / "run", alone)
