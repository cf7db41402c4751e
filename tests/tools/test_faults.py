"""Whatever happens, the same command again gives the model that an unbroken run gives."""

import errno
import json
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import pytest
import torch

from scripts import kill_test
from tests.forking import Forked
from tests.helpers import (
    COMMAND,
    assert_same_run,
    contents,
    finish,
    interrupt,
    micro,
    rows,
    wait_for,
    weights,
)
from transformer.backends.executor import Executor
from transformer.model.file import load_model
from transformer.model.transformer import Transformer
from transformer.storage import hdf5

LONG = {"train.max_updates": 150, "train.validate_every": 50}
DAMAGE = {
    "truncated": lambda data, at: data[:at],
    "flipped": lambda data, at: data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :],
    "zeroed": lambda data, at: data[:at] + bytes(64) + data[at + 64 :],
}


def damage(path, kind, dataset):
    with h5py.File(path) as file:
        at = file[dataset].id.get_offset() + 10
    path.write_bytes(DAMAGE[kind](path.read_bytes(), at))


def states(run):
    return sorted((run / "states").glob("*.h5"))


def test_random_kills(tmp_path, monkeypatch, capsys):
    def start(command, env, stderr):
        assert command[:3] == COMMAND
        return Forked(*command[3:], env=env)

    flags = ["--kills", "6", "--ranks", "1", "--seed", "1"]
    monkeypatch.setattr(sys, "argv", ["kill_test.py", str(tmp_path), *flags])
    monkeypatch.setattr(kill_test, "SETTINGS", f"{kill_test.SETTINGS} train.max_updates=24")
    monkeypatch.setattr(kill_test, "subprocess", SimpleNamespace(Popen=start))
    kill_test.main()
    assert "6 kills: every run ended identical" in capsys.readouterr().out


@pytest.mark.parametrize("victim", ["update-000000008.h5", "best.h5"])
def test_a_kill_in_the_middle_of_a_save(fit, data, tmp_path, victim):
    settings = {"train.validate_every": 4, "validation.metric": "loss"}
    prelude = f"""
import os, pathlib
replace, seen = pathlib.Path.replace, []
def dying(self, target):
    seen.append(target.name)
    if "update-000000008.h5" in seen and target.name == {victim!r}:
        os.kill(os.getpid(), 9)
    return replace(self, target)
pathlib.Path.replace = dying
"""
    process = Forked("train", data, "--out", tmp_path / "run", *micro(settings), prelude=prelude)
    assert finish(process)[0] == -9 and list(tmp_path.rglob("*.partial"))
    assert_same_run(fit(settings).run, fit(settings, "unbroken").run)
    assert not list(tmp_path.rglob("*.partial"))


def test_signals_save_a_second_trainer_is_refused_and_translating_works(fit, h5nmt, data, tmp_path):
    run, settings, done = tmp_path / "run", LONG | {"train.validate_every": 5}, 0
    settings |= {"optim.schedule": "constant"}
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP):
        process = Forked(
            "train", data, "--out", run, *micro(settings | {"train.max_updates": 10**6})
        )
        wait_for(
            lambda done=done: (run / "best.h5").exists() and len(rows(run)) > done + 2, process
        )
        process.send_signal(signal.SIGSTOP)  # or it might run far ahead meanwhile
        assert "in use" in fit(settings, status=2).err
        assert len(h5nmt("translate", run, stdin="We will.\n").lines) == 1
        process.send_signal(number)
        process.send_signal(signal.SIGCONT)
        status, error = finish(process)
        done = rows(run)[-1]["update"]
        assert status == 128 + number and "Traceback" not in error
        assert states(run)[-1].name == f"update-{done:09d}.h5"
    settings["train.max_updates"] = done + 3
    assert_same_run(fit(settings).run, fit(settings, "unbroken").run)


def test_a_hangup_is_ignored_under_nohup(fit, monkeypatch):
    interrupt(monkeypatch, Executor, "run", 5, signal.SIGHUP)
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert len(rows(fit().run)) == 12
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("settings", [{}, {"train.log_every": 100}])
def test_a_trainer_whose_folder_was_moved_leaves_its_successor_alone(
    fit, trained, tmp_path, monkeypatch, settings
):
    run, plain, before = tmp_path / "run", Executor.run, {}

    def moved_meanwhile(self, planned, scale):
        if planned.parts[0].position > 12 and not before:
            run.rename(tmp_path / "moved")
            shutil.copytree(trained, run)
            (run / ".lock").touch()
            before.update(contents(run))
        return plain(self, planned, scale)

    settings = settings | {"train.save_every": 2}
    monkeypatch.setattr(Executor, "run", moved_meanwhile)
    assert "was moved or deleted" in fit(settings, status=1).err
    assert contents(run) == before
    assert_same_run(fit(settings, "moved").run, fit(settings, "unbroken").run)


def test_states_are_saved_by_the_clock(fit):
    assert len(states(fit({"train.save_minutes": 1e-9, "train.keep_states": 99}).run)) == 13


def test_a_full_disk_keeps_the_states(fit, data):
    settings = {"optim.schedule": "constant", "train.validate_every": 6}
    run = fit(settings | {"train.max_updates": 6}).run
    before = {path: path.read_bytes() for path in states(run)}
    size = states(run)[-1].stat().st_size - 20_000
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"
    status, error = finish(Forked("train", data, "--out", run, *micro(settings), prelude=limit))
    assert status == 1 and "free some space" in error and "Traceback" not in error
    assert before == {path: path.read_bytes() for path in (run / "states").iterdir()}
    assert_same_run(fit(settings).run, fit(settings, "unbroken").run)


def test_an_unwritable_folder(fit, tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write" in fit(name="file/run", status=2).err


def test_a_file_system_without_locks(fit, h5nmt, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    original = h5py.File.__init__

    def without_locking(self, name, *arguments, **options):
        assert options.get("locking") is False or not isinstance(name, str | Path)
        original(self, name, *arguments, **options)

    monkeypatch.setattr("fcntl.flock", refuse)
    monkeypatch.setattr(h5py.File, "__init__", without_locking)
    result = fit()
    assert "cannot lock" in result.err and h5nmt("translate", result.run, stdin="We\n").lines


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_state_falls_back_and_other_damaged_files_are_errors(
    fit, h5nmt, data, tmp_path, kind
):
    settings = {"train.save_every": 5}
    run = fit(settings).run
    shutil.copytree(run, tmp_path / "unbroken")
    damage(states(run)[-1], kind, "optimizer/embeddings.0.weight/exp_avg")
    assert "damaged; falling back to update-000000010.h5" in fit(settings).err
    assert_same_run(run, tmp_path / "unbroken")

    for path in states(run):
        damage(path, kind, "weights/embeddings.0.weight")
    for _ in range(2):
        assert "every state in it is damaged" in fit(settings, status=2).err
    damage(run / "best.h5", kind, "weights/embeddings.0.weight")
    result = h5nmt("translate", run, stdin="We will.\n", status=2)
    assert "damaged" in result.err and not result.out
    shutil.copytree(data, tmp_path / "data")
    damage(tmp_path / "data" / "train.h5", kind, "tokens/1")
    assert "damaged" in fit(name="other", data=tmp_path / "data", status=2).err
    assert "damaged" in h5nmt("inspect", tmp_path / "data", status=2).err


def test_models_without_states_are_not_overwritten(fit):
    shutil.rmtree(fit().run / "states")
    assert "models but no state" in fit(status=2).err


def test_a_lost_best_model_is_written_again_or_reported(fit):
    settings = {"train.validate_every": 6, "validation.metric": "loss"}
    best = fit(settings).run / "best.h5"
    sound = best.read_bytes()
    best.unlink()
    assert "already finished" in fit(settings).err and best.read_bytes() == sound
    best.write_bytes(sound[:-9])
    assert "missing or damaged" in fit(settings, status=2).err


def test_a_users_own_files_in_the_folder_are_not_overwritten(fit, tmp_path):
    (tmp_path / "config.yaml").write_text("# mine")
    assert "would be overwritten" in fit(name=".", status=2).err
    assert (tmp_path / "config.yaml").read_text() == "# mine"


def poison(monkeypatch, positions):
    original = Executor.run

    def run(self, planned, scale):
        loss = original(self, planned, scale)
        if planned.parts[0].position in positions:
            self.gradients.views[-1].fill_(torch.nan)
        return loss

    monkeypatch.setattr(Executor, "run", run)


@pytest.mark.parametrize("gated", [False, True])
def test_a_non_finite_gradient_skips_its_update(fit, monkeypatch, gated):
    poison(monkeypatch, [7])
    result = fit({"gate.enabled": gated})
    assert "non-finite" in result.err and len(rows(result.run)) == 12
    assert [row["grad_norm"] for row in rows(result.run, "skip")] == [None]


@pytest.mark.parametrize(("precision", "skips"), [("fp32", 3), ("fp16", 15 + 3)])
def test_many_in_a_row_stop_the_run_with_a_good_state(fit, monkeypatch, precision, skips):
    settings = {"train.save_every": 1, "train.max_skips": 3, "precision": precision}
    with monkeypatch.context() as patch:
        poison(patch, range(7, 1000))
        result = fit(settings, status=1)
    assert "diverged" in result.err and len(rows(result.run, "skip")) == skips
    assert_same_run(fit(settings).run, fit(settings, "unbroken").run)


def test_a_run_that_ends_in_skips_has_failed_and_one_without_updates_may_start_over(
    fit, monkeypatch
):
    with monkeypatch.context() as patch:
        poison(patch, range(3, 1000))
        assert "diverged" in fit({"train.max_epochs": 1, "train.max_skips": 99}, "a", status=1).err
        fit({"train.update_tokens": 600}, status=1)
    assert len(rows(fit().run, None)) == 13


def test_out_of_memory_in_validation_halves_the_batches(fit, monkeypatch):
    expected, original = rows(fit(name="roomy").run, "validation")[0], Transformer.embed

    def embed(self, side, ids):
        if not self.training and len(ids) > 2:
            raise torch.OutOfMemoryError
        return original(self, side, ids)

    monkeypatch.setattr(Transformer, "embed", embed)
    (found,) = rows(fit().run, "validation")
    assert (found["chrf"], found["loss"]) == pytest.approx((expected["chrf"], expected["loss"]))


def test_a_real_divergence_saves_no_broken_weights(fit):
    result = fit({"optim.name": "sgd", "optim.lr": 1e30, "train.save_every": 1}, status=1)
    assert "diverged" in result.err
    assert all(torch.tensor(w).isfinite().all() for w in weights(states(result.run)[-1]).values())


@pytest.mark.parametrize("gated", [False, True])
def test_out_of_memory_splits_the_batch(fit, monkeypatch, gated):
    settings = {"model.dropout": 0, "optim.name": "adamw", "gate.enabled": gated}
    expected, original, room = rows(fit(settings, "roomy").run), Transformer.forward, 3

    def forward(self, batch):
        hidden = original(self, batch)
        if self.training and len(hidden) > room:  # half-way through the backward pass
            self.encoders[0].norm.weight.grad += 1000
            hidden.register_hook(lambda _: torch.empty(1 << 60, dtype=torch.uint8))
        return hidden

    monkeypatch.setattr(Transformer, "forward", forward)
    result = fit(settings)
    assert "out of memory" in result.err
    for key in ("tokens", "batches", "loss", "grad_norm"):
        assert [row[key] for row in rows(result.run)] == pytest.approx(
            [row[key] for row in expected], rel=1e-4
        )
    room = 0
    assert "even for a single example" in fit(settings, "none", status=1).err


def point_outside(file, name, secret, kind):
    if kind == "link":
        file[name] = h5py.ExternalLink(secret, name)
    elif kind == "storage":
        file.create_dataset(name, (32,), "f4", external=[(secret, 0, 128)])
    elif kind == "virtual":
        layout = h5py.VirtualLayout((32,), "f4")
        layout[:] = h5py.VirtualSource(secret, name, (32,))
        file.create_virtual_dataset(name, layout)
    else:
        file.create_dataset(name, (5 * 10**12,), "f4", chunks=(1024,))


@pytest.mark.parametrize(
    ("kind", "message"),
    [("link", "external"), ("storage", "external"), ("virtual", "external"), ("huge", "declares")],
)
def test_files_cannot_reach_outside_or_ask_for_terabytes(
    h5nmt, trained, data, tmp_path, kind, message
):
    shutil.copytree(data, tmp_path / "data")
    shutil.copy(trained / "best.h5", tmp_path)
    for path, name in (("best.h5", "weights/decoder.norm.weight"), ("data/train.h5", "lines")):
        with h5py.File(tmp_path / path, "r+") as file:
            del file[name]
            point_outside(file, name, str(trained / "best.h5"), kind)
    assert message in h5nmt("translate", tmp_path / "best.h5", status=2).err
    assert message in h5nmt("train", tmp_path / "data", "--out", tmp_path / "run", status=2).err


@pytest.mark.parametrize("change", [{"dim": 10**6}, {"decoder_layers": 10**9}])
def test_absurd_settings_in_a_well_formed_model_get_no_memory(h5nmt, trained, tmp_path, change):
    model = load_model(trained)
    model.network.settings = model.network.settings.model_copy(update=change)
    model.save(tmp_path / "model.h5")
    assert "damaged" in h5nmt("translate", tmp_path / "model.h5", status=2).err


def test_a_file_cannot_name_code_to_run(h5nmt, trained, tmp_path):
    model = load_model(trained)
    model.network.settings = model.network.settings.model_copy(update={"kind": "os:system"})
    model.save(tmp_path / "model.h5")
    assert "unknown kind" in h5nmt("translate", tmp_path / "model.h5", status=2).err
    with hdf5.create(tmp_path / "empty.h5", "model"):
        pass
    assert "damaged" in h5nmt("translate", tmp_path / "empty.h5", status=2).err
    assert json.loads(h5nmt("inspect", tmp_path / "empty.h5", "--json").out)["kind"] == "model"


def test_decoding_settings_beyond_their_limits_are_refused_before_training(fit):
    result = fit({"decode.length_penalty": 1000}, status=2)
    assert "the most is 50" in result.err and not result.run.exists()
