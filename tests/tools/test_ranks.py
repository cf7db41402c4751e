"""Several processes, on loopback."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.data.test_augmentation import VARIED
from tests.forking import Forked
from tests.helpers import (
    assert_same_run,
    assert_same_updates,
    finish,
    micro,
    read_lines,
    rows,
    spawn,
    wait_for,
    write_lines,
)
from tests.training.update.test_selection import SELECTING
from transformer import RunError, prepare
from transformer.training.update.ranks import Ranks

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
ADAMW = {"optim.name": "adamw", "optim.schedule": "inverse_sqrt", "train.max_updates": 25}
# A thread of gloo's that outlives its group aborts the process now and then. Make that certain.
NO_THREAD_OUTLIVES = """
import atexit, contextlib, gc, glob, os, pathlib, time
gc.disable()
atexit.register(gc.freeze)  # collecting torch's objects at exit takes most of a second
import torch
destroy = torch.distributed.destroy_process_group
def destroy_and_check():
    destroy()
    for _ in range(1000):  # Linux lists a thread for a moment after it was joined
        with contextlib.suppress(OSError):
            names = [pathlib.Path(name).read_text() for name in glob.glob("/proc/self/task/*/comm")]
            if not any("gloo" in name for name in names):
                return
        time.sleep(0.01)
    os.abort()
torch.distributed.destroy_process_group = destroy_and_check
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def start_ranks(count, data, run, settings, preludes=(), start=Forked):
    """As torchrun would, but with nobody to end the others when one fails."""
    env = LOOPBACK | {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": free_port(),
        "WORLD_SIZE": str(count),
    }
    flags = micro(settings) if isinstance(settings, dict) else settings
    arguments = ["train", data, "--out", run, *flags]
    return [
        start(
            *arguments,
            env=env | {"RANK": str(rank)},
            prelude=NO_THREAD_OUTLIVES + dict(preludes).get(rank, ""),
        )
        for rank in range(count)
    ]


def run_ranks(*arguments, **options):
    results = [finish(process) for process in start_ranks(*arguments, **options)]
    assert not any(status for status, _ in results), results


def test_three_ranks_make_the_same_updates_as_one(fit, data, tmp_path):
    settings = ADAMW | {"train.update_tokens": 420}  # four batches, so the ranks get unequal shares
    run_ranks(3, data, tmp_path / "three", settings)
    one = fit(settings).run
    assert_same_updates(tmp_path / "three", one)
    assert read_lines(tmp_path / "three" / "dev.hyp") == read_lines(one / "dev.hyp")


def test_varied_and_selected_batches_are_the_same_on_two_ranks(fit, data, tmp_path):
    settings = ADAMW | SELECTING | VARIED | {"train.consistency": 1, "train.reverse_epochs": 1}
    run_ranks(2, data, tmp_path / "two", settings)
    assert_same_updates(tmp_path / "two", fit(settings).run)


def test_two_launchers_as_two_nodes_then_other_numbers_of_ranks(fit, data, tmp_path):
    settings, port = ADAMW | {"train.validate_every": 25}, free_port()
    launchers = [
        subprocess.Popen(
            [
                *(
                    sys.executable,
                    "-m",
                    "torch.distributed.run",
                    "--nproc-per-node=1",
                    "--nnodes=2",
                ),
                *(f"--node-rank={node}", "--master-addr=127.0.0.1", f"--master-port={port}"),
                *("-m", "transformer", "train", data, "--out", tmp_path / "run", *micro(settings)),
            ],
            env=os.environ | LOOPBACK,
            stderr=subprocess.PIPE,
        )
        for node in range(2)
    ]
    assert [finish(launcher)[0] for launcher in launchers] == [0, 0]
    run_ranks(3, data, tmp_path / "run", settings | {"train.max_updates": 50})
    settings["train.max_updates"] = 55
    assert_same_updates(fit(settings).run, fit(settings, "one").run)


def test_the_gate_watches_the_sum_over_ranks(fit, data, tmp_path):
    """Two batches in each round turn the sum less than one does, so compare a known case."""
    settings = {"gate.enabled": True, "train.update_tokens": 330, "train.max_updates": 1}
    settings["gate.rule"] = "published"  # which takes a third batch
    run_ranks(2, data, tmp_path / "two", settings)
    (two,), (one,) = rows(tmp_path / "two"), rows(fit(settings).run)
    # Of three batches, the two ranks take two and then one: that is the second angle of one rank.
    assert one["batches"] == two["batches"] == 3
    assert two["angles"] == pytest.approx(one["angles"][1:], abs=0.01)


def test_fewer_batches_than_ranks_and_a_one_sentence_dev_set(tmp_path):
    table = write_lines(tmp_path / "one.tsv", ["a b\tc d"])
    prepare(table, table, tmp_path / "data", test=table, tokenizer="words")
    run_ranks(2, tmp_path / "data", tmp_path / "run", {"gate.enabled": True, "train.max_epochs": 1})
    assert [row["event"] for row in rows(tmp_path / "run", None)] == [
        "update",
        "validation",
        "test",
    ]


def test_a_signal_or_a_kill_on_one_rank_ends_all_and_loses_nothing(data, tmp_path):
    settings = {"gate.enabled": True, "optim.schedule": "constant", "train.save_every": 3}
    run, done = tmp_path / "run", 0
    for number, statuses in ((signal.SIGUSR1, [138, 138]), (signal.SIGKILL, [1, -9])):
        ranks = start_ranks(2, data, run, settings | {"train.max_updates": 10**6})
        wait_for(
            lambda done=done: (run / "last.h5").exists() and len(rows(run)) > done + 4, ranks[0]
        )
        ranks[1].send_signal(number)
        results = [finish(process) for process in ranks]
        assert [status for status, _ in results] == statuses and "Traceback" not in results[0][1]
        done = len(rows(run))
    for folder in (run, tmp_path / "unbroken"):
        run_ranks(2, data, folder, settings | {"train.max_updates": done + 3})
    assert_same_run(run, tmp_path / "unbroken")


def test_trouble_on_one_rank_is_handled_by_all(fit, data, tmp_path):
    prelude = """
from transformer.backends.executor import Executor
plain = Executor.run
def troubled(self, planned, scale):
    position = planned.parts[0].position
    if position < 9 and len(planned.load().target.ids) > 5:
        raise MemoryError
    loss = plain(self, planned, scale)
    return loss * float("nan") if position > 20 else loss
Executor.run = troubled
"""
    settings = ADAMW | {"model.dropout": 0, "train.max_skips": 2}
    results = [finish(p) for p in start_ranks(2, data, tmp_path / "two", settings, {1: prelude})]
    assert all(status == 1 and "diverged" in error for status, error in results), results
    assert "out of memory" in results[1][1]
    losses = [row["loss"] for row in rows(tmp_path / "two")]
    assert len(losses) > 5
    assert losses == pytest.approx(
        [row["loss"] for row in rows(fit(settings).run)][: len(losses)], abs=1e-3
    )


PACKED = ADAMW | {"train.pack_tokens": 200, "train.update_tokens": 600, "train.max_updates": 14}


def test_packed_ranks_make_the_padded_updates_though_one_runs_out_of_memory(
    fit, drafted_data, tmp_path
):
    """That happens half-way through a backward pass, when some buckets may have been sent.

    These ranks are new interpreters, as late imports and Python's exit have aborted ranks.
    """
    prelude = """
import itertools
from transformer.model.transformer import Transformer
plain, calls = Transformer.encode, itertools.count()
def encode(self, sources):
    memories = plain(self, sources)
    reduces = torch.nn.parallel.DistributedDataParallel._active_ddp_module
    if reduces and next(calls) == 5:
        memories[0].states.register_hook(lambda _: torch.empty(1 << 60, dtype=torch.uint8))
    return memories
Transformer.encode = encode
"""
    settings = PACKED | {"model.dropout": 0, "train.max_updates": 99, "train.max_epochs": 1}
    ranks = start_ranks(2, drafted_data, tmp_path / "two", settings, {1: prelude}, spawn)
    (status, log), (other, error) = map(finish, ranks)
    assert (status, other) == (0, 0), (log, error)
    assert "overlapped reduction" in log and "out of memory" in error
    padded = fit(settings | {"train.pack_tokens": 0}, data=drafted_data).run
    assert_same_updates(tmp_path / "two", padded)


def test_packed_ranks_stop_on_a_signal_and_resume_exactly(data, tmp_path):
    prelude = """
import itertools, signal
from transformer.backends.executor import Executor
plain, calls = Executor.backward, itertools.count()
def backward(*arguments):
    if next(calls) == 12:
        signal.raise_signal(signal.SIGUSR1)
    return plain(*arguments)
Executor.backward = backward
"""
    ranks = start_ranks(2, data, tmp_path / "run", PACKED, {1: prelude})
    assert [finish(process)[0] for process in ranks] == [138, 138]
    assert 0 < len(rows(tmp_path / "run")) < 14
    for name in ("run", "unbroken"):
        run_ranks(2, data, tmp_path / name, PACKED)
    assert_same_run(tmp_path / "run", tmp_path / "unbroken")


def test_a_packed_rank_that_dies_is_reported(data, tmp_path):
    prelude = """
import itertools
from transformer.backends.executor import Executor
plain, calls = Executor.backward, itertools.count()
Executor.backward = lambda *arguments: os._exit(9) if next(calls) == 12 else plain(*arguments)
"""
    (status, error), (other, _) = map(finish, start_ranks(2, data, tmp_path, PACKED, {1: prelude}))
    assert (status, other) == (1, 9)
    assert "lost contact" in error and "Traceback" not in error


def test_a_rank_that_dies_while_gradients_are_reduced_is_reported(data, tmp_path):
    prelude = """
import os
from transformer.training.update.reduction import Reduction
finish = Reduction.finish
def once(self):
    finish(self)
    Reduction.finish = lambda *_: os._exit(9)
Reduction.finish = once
"""
    (status, error), (other, _) = map(finish, start_ranks(2, data, tmp_path, ADAMW, {1: prelude}))
    assert (status, other) == (1, 9)
    assert "lost contact" in error and "Traceback" not in error


def test_a_signal_ends_a_rank_that_waits_for_a_stalled_one(data, tmp_path):
    prelude = "from transformer.training.update import watchdog; watchdog.PATIENCE = 0.5"
    first, second = start_ranks(2, data, tmp_path, {"train.max_updates": 10**6}, {0: prelude})
    try:
        wait_for(lambda: (tmp_path / "last.h5").exists(), first)
        second.send_signal(signal.SIGSTOP)
        first.terminate()
        status, error = finish(first)
    finally:
        second.kill()
        finish(second)
    assert status == 128 + signal.SIGTERM and "does not answer" in error


def test_ranks_save_and_stop_when_their_launcher_dies(data, tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "-m", "transformer"]
    command += ["train", data, "--out", tmp_path, *micro({"train.max_updates": 10**4})]
    launcher = subprocess.Popen(
        command, env=os.environ | LOOPBACK, stderr=subprocess.PIPE, text=True
    )
    wait_for(lambda: (tmp_path / "last.h5").exists(), launcher)
    launcher.kill()
    error = finish(launcher)[1]  # the pipe closes only when the ranks have ended
    assert "launcher of rank" in error and "Traceback" not in error
    assert f"stopping at update {rows(tmp_path)[-1]['update']:,};" in error


def test_running_out_of_memory_in_a_reduction_is_called_that():
    with pytest.raises(RunError, match="out of memory"), Ranks(0, 2).communicating():
        raise RuntimeError("NCCL error: unhandled cuda error\nCuda failure 2 'out of memory'")


def test_a_ranks_own_fault_is_not_blamed_on_the_others():
    with pytest.raises(RunError, match="rank 0 failed: CUDA error"), Ranks(0, 2).communicating():
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
