"""The step on the device, its graph, and the host running ahead, on a pretend GPU."""

import math
import signal
from dataclasses import replace
from itertools import count, pairwise

import pytest
import torch

from tests.helpers import (
    assert_same_run,
    assert_same_updates,
    interrupt,
    rows,
    toy_network,
)
from tests.pretend_gpu.graphs import Event, Graph
from tests.tools.test_ranks import ADAMW, run_ranks
from transformer.backends import choose_backend
from transformer.backends.cpu import CpuBackend
from transformer.backends.packed import training
from transformer.backends.packed.executor import PackedExecutor
from transformer.config import OptimConfig
from transformer.model.transformer import Transformer
from transformer.training import acceleration
from transformer.training.optim import device_check, device_step, loss_scaler
from transformer.training.optim.optimizer import Optimizer
from transformer.training.trainer import Trainer
from transformer.training.update.accumulator import Accumulator

CUDA = {"device": "cuda", "train.max_updates": 6, "decode.max_length": 2}
ALL_THREE = "fused step, step graph, running ahead"
READ = "transformer.backends.transfers.read"


@pytest.fixture(autouse=True)
def disable(monkeypatch):
    """Switches features off, and always what is slow here and has its own tests."""
    monkeypatch.setattr(training, "_plain_results", lambda *arguments: [])

    def switch_off(*names):
        slow_to_check = ["short_attention", "loss_kernel", "search_graph"]
        monkeypatch.setenv("H5NMT_DISABLE", ",".join([*slow_to_check, *names]))

    switch_off()
    return switch_off


@pytest.fixture
def counts(card, monkeypatch):
    """The card's counters as each update begins."""
    history, accumulate = [], Trainer.accumulate

    def counted(trainer):
        names = ("waits", "drains", "operators")
        history.append({name: getattr(card, name).copy() for name in names})
        history[-1]["captures"] = card.captures
        return accumulate(trainer)

    monkeypatch.setattr(Trainer, "accumulate", counted)
    return history


def spoil_pass(monkeypatch, batch):
    """Make the gradient of the pass that starts with this batch of the stream infinite."""
    run = PackedExecutor.run

    def spoiled(executor, planned, scale):
        losses = run(executor, planned, scale)
        if any(part.position == batch for part in getattr(planned, "parts", ())):
            executor.gradients.flat[:1].fill_(math.inf)
        return losses

    monkeypatch.setattr(PackedExecutor, "run", spoiled)


def test_an_update_is_two_replays_and_reads_nothing_before_the_next_is_launched(fit, counts):
    assert ALL_THREE in fit(CUDA | {"train.max_updates": 10}).err
    assert counts[9]["waits"] - counts[0]["waits"] == {READ: 9}
    assert counts[9]["drains"] == counts[0]["drains"]  # the card always had more to do
    of_known_shape = [
        after["operators"] - before["operators"]
        for before, after in pairwise(counts[1:])
        if after["captures"] == before["captures"]
    ]
    assert of_known_shape and all(operators["replay"] == 2 for operators in of_known_shape)
    assert max(operators.total() for operators in of_known_shape) <= 20


def test_with_an_optimizer_that_is_not_fused_the_host_waits_once_an_update(fit, counts, disable):
    disable("cuda_graphs")
    assert "fused step" not in fit(CUDA | {"optim.name": "rmsprop", "train.max_updates": 2}).err
    waits = counts[1]["waits"] - counts[0]["waits"]
    assert waits == {"transformer.training.update.accumulator.accumulate": 1}


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "muon", "weight_decay": 0.3, "layer_decay": 0.5},
        {"name": "adam", "amsgrad": True, "weight_decay": 0.3},
        {"name": "adamw", "weight_decay": 0.3},
        {"name": "sgd", "weight_decay": 0.3},
        {"name": "sgd", "momentum": 0, "clip_norm": 0},
    ],
)
def test_in_fp32_the_step_on_the_device_equals_its_twin(card, monkeypatch, settings):
    monkeypatch.setattr(device_check, "TOLERANCE", 1e-4)
    network = toy_network()
    optimizer = Optimizer(network, OptimConfig(**settings))
    device_check.check_device_step(network, optimizer, choose_backend("cuda"), recorder=None)


def test_running_ahead_changes_no_bit_around_a_skip_and_a_resume(card, fit, monkeypatch, disable):
    monkeypatch.setattr(loss_scaler, "GROWTH_UPDATES", 2)  # so that passes are launched in vain
    spoil_pass(monkeypatch, batch=7)
    settings = CUDA | {"precision": "fp16", "optim.name": "adamw", "train.max_updates": 5}
    disable("cuda_graphs", "run_ahead", "step_graph", "pinned_buffer")
    waiting = fit(settings, "waiting").run
    assert [row["update"] for row in rows(waiting, "skip")] == [2]

    disable("cuda_graphs")
    with pytest.MonkeyPatch.context() as patch:
        interrupt(patch, Trainer, "step", call=3)  # the fourth update's passes are on the card
        assert len(rows(fit(settings, status=128 + signal.SIGTERM).run)) == 3
    assert_same_run(fit(settings).run, waiting)


def test_a_run_ends_with_its_epoch(fit, monkeypatch):
    settings = {"train.max_updates": None, "train.max_epochs": 1, "train.update_tokens": 4000}
    settings |= {"decode.max_length": 2}
    plain = fit(settings, "plain").run
    monkeypatch.setattr(CpuBackend, "runs_ahead", True)  # an epoch is slow on the pretend GPU
    result = fit(settings)
    assert "running ahead" in result.err
    assert [row["lr"] for row in rows(result.run)] == [row["lr"] for row in rows(plain)]
    assert_same_updates(result.run, plain)


def test_passes_that_run_out_of_memory_ahead_are_made_again(card, fit, monkeypatch):
    settings = CUDA | {"model.dropout": 0, "optim.name": "adamw", "train.max_updates": 4}
    roomy = fit(settings | {"device": "cpu"}, "roomy").run
    forward, step, room = Transformer.forward, Trainer.step, []

    def short_of_memory(network, batch):
        if room and network.training and batch.target.ids.numel() > room[0]:
            raise torch.OutOfMemoryError
        return forward(network, batch)

    def step_and_lose_memory(trainer, update):
        room.append(250)
        trainer.accumulator.worker.executor.graphs.clear()
        step(trainer, update)

    monkeypatch.setattr(Transformer, "forward", short_of_memory)
    monkeypatch.setattr(Trainer, "step", step_and_lose_memory)
    result = fit(settings)
    assert "from now on a pass has at most" in result.err
    assert_same_updates(result.run, roomy, tolerance=0.05)


@pytest.mark.parametrize("settings", [{"gate.enabled": True}, {"train.select_batches": 0.5}])
def test_a_run_that_needs_its_figures_keeps_the_step_graph(card, fit, disable, settings):
    disable("cuda_graphs")
    log = fit(CUDA | settings | {"train.max_updates": 1}).err
    assert "fused step, step graph" in log and "running ahead" not in log


def never_skips(weights, gradients, skip, fused_sgd=device_step._fused_sgd, **options):
    fused_sgd(weights, gradients, torch.zeros_like(skip), **options)


@pytest.mark.parametrize(
    ("fault", "feature", "reason", "path"),
    [
        ((device_step, "_fused_sgd", never_skips), "fused step", "does not skip", "a pass;"),
        ((Graph, "replay", lambda _: None), "step graph", "is off by", "step, running ahead"),
        ((Event, "synchronize", lambda _: None), "running ahead", "wrong", "step graph;"),
    ],
)
def test_a_faulty_feature_is_left_out(card, fit, disable, fault, feature, reason, path):
    disable("cuda_graphs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(acceleration, "check_device_step", device_check.check_device_step)
        patch.setattr(*fault)
        result = fit(CUDA | {"train.max_updates": 1})
    (line,) = [line for line in result.err.splitlines() if "going on without" in line]
    assert feature in line and reason in line and path in result.err
    assert len(rows(result.run)) == 1


def test_captures_that_fail_in_the_middle_of_a_run_change_no_bit(card, fit, monkeypatch):
    settings = CUDA | {"optim.name": "adamw", "train.max_updates": 2}
    sound, compute, step = fit(settings, "sound").run, Graph.compute, Trainer.accumulate

    def waits(graph, operator, args, kwargs):
        if len(graph.steps) == 5:
            card.wait()
        return compute(graph, operator, args, kwargs)

    def spoil_captures(trainer):
        monkeypatch.setattr(Graph, "compute", waits)
        return step(trainer)

    monkeypatch.setattr(Trainer, "accumulate", spoil_captures)
    result = fit(settings)
    for feature in ("CUDA graphs", "step graph"):
        assert result.err.count(f"without {feature}, as a capture failed") == 1
    assert_same_run(result.run, sound)


AS_ON_A_GPU = """
from transformer.backends.cpu import CpuBackend
CpuBackend.runs_ahead = True
"""
# Only this rank's loss is not finite, and its gradients are.
LOSS_OVERFLOWS_ONCE = """
from transformer.backends.executor import Executor
backward, passes = Executor.backward, iter(range(10**6))
def spoiled(executor, *arguments):
    losses = backward(executor, *arguments)
    return losses + float("inf") if next(passes) == 7 else losses
Executor.backward = spoiled
"""


def test_ranks_that_run_ahead_skip_together_and_make_the_plain_updates(
    data, fit, monkeypatch, tmp_path
):
    settings = ADAMW | {"train.max_updates": 8, "train.pack_tokens": 400, "model.dropout": 0}
    preludes = {0: AS_ON_A_GPU, 1: AS_ON_A_GPU + LOSS_OVERFLOWS_ONCE}
    ahead = tmp_path / "ahead"
    run_ranks(2, data, ahead, settings, preludes=preludes)
    assert "overlapped reduction, fused step, running ahead" in (ahead / "train.log").read_text()
    (skip,) = rows(ahead, "skip")

    accumulate, attempts = Accumulator.accumulate, count()

    def overflows_there_too(*arguments):
        update = accumulate(*arguments)
        return replace(update, loss=math.inf) if next(attempts) == skip["update"] else update

    monkeypatch.setattr(Accumulator, "accumulate", overflows_there_too)
    assert_same_updates(ahead, fit(settings).run)
