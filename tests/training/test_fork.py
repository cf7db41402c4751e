"""A fork goes on from another run's whole state, and leaves that run alone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import (
    MICRO,
    assert_same_run,
    contents,
    interrupt,
    micro,
    rows,
    same_weights,
    weights,
)
from transformer import Stopped, prepare, train
from transformer.model.file import load_model
from transformer.runs.folder import RunFolder
from transformer.runs.snapshot import Snapshot
from transformer.training.trainer import Trainer
from transformer.training.update.accumulator import Accumulator

VERSION_ONE = Path(__file__).parents[1] / "fixtures" / "v1"
SETTINGS = {"train.max_updates": 8, "train.validate_every": 4, "train.keep_last": 2}
STOPPED_AT = 5


@pytest.fixture(scope="module")
def runs(data, tmp_path_factory):
    """A folder with a run that `stopped` after a validation, and its `unbroken` twin."""
    folder = tmp_path_factory.mktemp("runs")
    train(data, folder / "unbroken", "tiny", MICRO | SETTINGS)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
        interrupt(patch, Accumulator, "accumulate", call=STOPPED_AT + 1)
        train(data, folder / "stopped", "tiny", MICRO | SETTINGS)
    return folder


@pytest.fixture
def origin(runs, tmp_path):
    return shutil.copytree(runs / "stopped", tmp_path / "origin")


@pytest.fixture
def fork(h5nmt, data, origin, tmp_path):
    """Fork `origin`. The result's `run` is the fork's folder."""

    def run(*settings, flags=(), name="fork", status=0, source=origin, data=data):
        arguments = ["--out", tmp_path / name, *flags, "--set", f"train.fork_from={source}"]
        result = h5nmt("train", data, *arguments, *settings, status=status)
        result.run = tmp_path / name
        return result

    return run


@pytest.mark.parametrize("flags", [[], ["--config", "tiny"], micro(SETTINGS)])
def test_with_no_change_it_gives_the_bits_of_the_original(fork, origin, runs, flags):
    before = contents(origin)
    result = fork(flags=flags)
    assert f"at update {STOPPED_AT}" in result.err and "auto:" not in result.err
    assert_same_run(result.run, runs / "unbroken")
    assert contents(origin) == before
    kept = "models/update-000000004.h5"
    assert same_weights(result.run / kept, runs / "unbroken" / kept)
    assert not (result.run / "states" / "origin.h5").exists()


def test_a_fork_of_a_finished_run_is_finished_until_its_limit_is_raised(fork, runs):
    result = fork(source=runs / "unbroken")
    assert "already finished" in result.err
    assert_same_run(result.run, runs / "unbroken")
    assert len(rows(fork("train.max_updates=9", source=runs / "unbroken").run)) == 9


@pytest.mark.parametrize(
    "change",
    [
        "optim.lr=0.001",
        "optim.schedule=constant",
        "model.dropout=0.4",
        "seed=2",
        "gate.enabled=true",
        "train.ema_decay=0",
        "train.update_tokens=600",
    ],
)
def test_a_change_takes_effect_from_the_fork_on(fork, runs, change):
    pair = (fork(change).run, runs / "unbroken")
    ours, theirs = ([row | {"seconds": 0} for row in rows(run, None)] for run in pair)
    assert ours[: STOPPED_AT + 1] == theirs[: STOPPED_AT + 1] and ours != theirs
    assert ours[-1]["update"] == 8


def test_a_fork_may_freeze_weights_start_an_average_and_select_batches(fork, origin):
    plain = fork("train.ema_decay=0", "train.max_updates=6", name="plain").run
    changes = ["train.ema_decay=0.5", "train.select_batches=0.5", "train.max_updates=8"]
    assert len(rows(fork(*changes, source=plain, name="averaged").run)) == 8

    before = weights(RunFolder(origin).states()[-1])
    after = weights(fork("optim.freeze=[encoders.*]").run / "last.h5")
    for name in before:
        assert np.array_equal(before[name], after[name]) == name.startswith("encoders.")


def test_other_scoring_starts_the_ranking_anew(fork, runs):
    changes = ["validation.metric=loss", "decode.beam=2", "validation.tokenize=char"]
    info = load_model(fork(*changes, source=runs / "unbroken").run).info
    assert (info.update, info.decode.beam, info.decode.max_length) == (8, 2, 6)
    assert info.tokenize == "char" and info.merit < 0


@pytest.mark.parametrize(
    "change",
    [
        "model.dim=32",
        "model.kind=decoder-only",
        "optim.name=sgd",
        "optim.warmup=6",
        "train.batch_tokens=64",
        "train.init_from=elsewhere",
        "memory.matches=1",
    ],
)
def test_a_change_that_cannot_apply_is_refused_by_name(fork, change):
    result = fork(change, status=2)
    assert f"{change.partition('=')[0]} was" in result.err
    assert not list(result.run.rglob("*.h5"))


def test_what_cannot_be_forked_is_refused(fork, origin, drafted_data, runs):
    assert "set train.init_from" in fork(source=origin / "best.h5", status=2).err
    assert "other data" in fork(data=drafted_data, status=2).err
    assert "no parameter matches" in fork("optim.freeze=[nothing]", status=2).err
    assert_same_run(fork().run, runs / "unbroken")  # the refusals left nothing in the way

    (origin / "best.h5").unlink()
    assert "best.h5 is missing" in fork(name="second", status=2).err
    newest = RunFolder(origin).states()[-1]
    newest.write_bytes(newest.read_bytes()[:-99])
    assert f"{newest} is damaged" in fork(name="second", status=2).err


def test_a_fork_resumes_without_its_origin(fork, origin, monkeypatch):
    unbroken = fork("optim.lr=0.001", name="unbroken").run
    interrupt(monkeypatch, Accumulator, "accumulate", call=2)
    fork("optim.lr=0.001", status=143)
    shutil.rmtree(origin)
    assert "optim.lr was 0.001" in fork("optim.lr=0.002", status=2).err
    assert_same_run(fork("optim.lr=0.001").run, unbroken)


@pytest.mark.parametrize("method", ["_write_state", "publish"])
def test_a_kill_while_forking_loses_nothing(fork, runs, tmp_path, monkeypatch, method):
    """The folder is copied as it stands just before, or just after, the fork's first state."""
    original = getattr(Trainer, method)

    def leave_a_copy(trainer):
        is_moment = method == "_write_state" or trainer.folder.states()
        if is_moment and not (tmp_path / "killed").exists():
            shutil.copytree(trainer.folder.path, tmp_path / "killed")
        original(trainer)

    monkeypatch.setattr(Trainer, method, leave_a_copy)
    fork()
    assert (tmp_path / "killed" / "states" / "origin.h5").exists()
    assert_same_run(fork(name="killed").run, runs / "unbroken")


def test_the_origin_may_train_on_meanwhile(fork, origin, runs, monkeypatch):
    copy = Snapshot.copy

    def copy_after_the_origin_moved_on(snapshot, path, destination):
        if path == snapshot.state:
            for later in (runs / "unbroken").rglob("*.h5"):
                replaced = origin / later.relative_to(runs / "unbroken")
                replaced.unlink(missing_ok=True)
                shutil.copy(later, replaced)
            path.unlink()
            with (origin / "metrics.jsonl").open("a") as file:
                file.write('{"event": "upd')
        copy(snapshot, path, destination)

    monkeypatch.setattr(Snapshot, "copy", copy_after_the_origin_moved_on)
    with RunFolder(origin).holding():
        run = fork(f"train.max_updates={STOPPED_AT}", "train.keep_last=0").run
    assert [row["update"] for row in rows(run, None)] == [1, 2, 3, 4, 4, 5, 5]
    assert load_model(run).info.update <= STOPPED_AT


def test_a_run_under_auto_keeps_its_choices(fork, text, tmp_path):
    prepare(text["test"], text["dev"], tmp_path / "data", vocab_size=400)
    shape = {key: value for key, value in MICRO.items() if key.startswith(("model", "decode"))}
    settings = shape | {"optim.schedule": "constant", "optim.warmup": 1, "train.validate_every": 2}
    train(tmp_path / "data", tmp_path / "short", None, settings | {"train.max_updates": 2})
    run = fork("train.max_updates=4", source=tmp_path / "short", data=tmp_path / "data").run
    train(tmp_path / "data", tmp_path / "short", None, settings | {"train.max_updates": 4})
    assert_same_run(run, tmp_path / "short")


@pytest.mark.parametrize("kind", ["lora", "learned-memory"])
def test_a_released_run_forks_as_it_resumes(h5nmt, fork, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_ONE / kind, tmp_path / kind))
    shutil.copy("model.h5", "run/best.h5")
    run = fork(source="run", data="data").run
    flags = json.loads(Path("expected.json").read_text(encoding="utf-8"))["flags"]
    h5nmt("train", "data", "--out", "run", *flags)
    assert_same_run(run, Path("run"))
    shutil.rmtree("run")
    assert "already finished" in fork(source="run", data="data").err
