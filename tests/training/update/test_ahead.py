"""The step on the device, its graph, and the host running ahead, on a pretend GPU."""

import math
import signal
from itertools import pairwise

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
from transformer.backends.packed.executor import PackedExecutor
from transformer.config import OptimConfig
from transformer.model.transformer import Transformer
from transformer.training.optim import device_check, device_step, loss_scaler
from transformer.training.optim.optimizer import Optimizer
from transformer.training.trainer import Trainer

CUDA = {"device": "cuda", "train.max_updates": 6, "decode.max_length": 2}
ALL_THREE = "fused step, step graph, running ahead"
READ = "transformer.backends.transfers.read"


@pytest.fixture(autouse=True)
def disable(monkeypatch):
    """Switches features off, and always those whose checks take longer than these runs."""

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


@pytest.mark.parametrize(
    "settings", [{}, {"precision": "fp16", "optim.name": "adamw", "train.pack_tokens": 0}]
)
def test_an_update_reads_nothing_before_the_next_is_launched(fit, counts, settings):
    assert ALL_THREE in fit(CUDA | settings).err
    assert counts[5]["waits"] - counts[0]["waits"] == {READ: 5}
    assert counts[5]["drains"] == counts[0]["drains"]  # the card always had more to do


def test_an_update_of_a_known_shape_is_two_replays_and_a_few_copies(fit, counts):
    fit(CUDA | {"train.max_updates": 10})
    launched = [
        after["operators"] - before["operators"]
        for before, after in pairwise(counts[1:])
        if after["captures"] == before["captures"]
    ]
    assert launched and all(operators["replay"] == 2 for operators in launched)
    assert max(operators.total() for operators in launched) <= 20


@pytest.mark.parametrize("name", ["adagrad", "rmsprop"])
def test_with_an_optimizer_that_is_not_fused_the_host_waits_once_an_update(fit, counts, name):
    assert "fused step" not in fit(CUDA | {"optim.name": name, "train.max_updates": 3}).err
    waits = counts[2]["waits"] - counts[0]["waits"]
    assert waits == {"transformer.training.update.accumulator.accumulate": 2}


@pytest.mark.parametrize(
    "settings",
    [
        {"name": "muon", "weight_decay": 0.3, "layer_decay": 0.5},
        {"name": "muon", "momentum": 0.5, "clip_norm": 0},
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


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_running_ahead_changes_no_bit_around_a_skip(card, fit, monkeypatch, disable, precision):
    monkeypatch.setattr(loss_scaler, "GROWTH_UPDATES", 2)
    spoil_pass(monkeypatch, batch=7)
    settings = CUDA | {"precision": precision, "train.validate_every": 3}
    ahead = fit(settings, "ahead").run
    disable("run_ahead", "step_graph", "pinned_buffer")
    assert_same_run(ahead, fit(settings).run)
    assert [row["update"] for row in rows(ahead, "skip")] == [2]


def test_the_fused_step_makes_the_plain_ones_updates(card, fit, disable):
    settings = CUDA | {"optim.name": "adamw"}
    fused = fit(settings, "fused").run
    disable("device_step")
    plain = fit(settings)
    assert not any(feature in plain.err for feature in ALL_THREE.split(", "))
    assert_same_updates(fused, plain.run, tolerance=0.01)


def test_each_state_holds_just_the_updates_that_it_counts(card, fit, monkeypatch):
    spoil_pass(monkeypatch, batch=7)
    settings = CUDA | {"train.save_every": 1, "train.keep_states": 9}
    unbroken = fit(settings, "unbroken").run
    with pytest.MonkeyPatch.context() as patch:
        interrupt(patch, Trainer, "step", call=4)  # the fifth update's passes are on the card
        assert len(rows(fit(settings, status=128 + signal.SIGTERM).run)) == 4
    run = fit(settings).run
    assert_same_run(run, unbroken)
    for state in sorted((run / "states").iterdir())[3:]:  # as if killed after the second
        state.unlink()
    assert "resuming from update 2" in fit(settings).err
    assert_same_run(run, unbroken)


def test_a_run_ends_at_its_limits(card, fit):
    by_epoch = CUDA | {"train.max_updates": None, "train.update_tokens": 2000}
    by_epoch |= {"train.max_epochs": 1}
    ours, on_cpu = fit(by_epoch).run, fit(by_epoch | {"device": "cpu"}, "cpu").run
    for key in ("tokens", "lr"):
        assert [row[key] for row in rows(ours)] == [row[key] for row in rows(on_cpu)]
    timed = fit(CUDA | {"train.max_updates": None, "train.max_minutes": 1e-9}, "timed")
    assert len(rows(timed.run)) == 1 and "finished at train.max_minutes" in timed.err


def test_passes_that_run_out_of_memory_ahead_are_made_again(card, fit, monkeypatch):
    settings = CUDA | {"model.dropout": 0, "optim.name": "adamw", "train.max_updates": 4}
    roomy, forward, step, room = fit(settings, "roomy").run, Transformer.forward, Trainer.step, []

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
    assert_same_updates(result.run, roomy, tolerance=0.02)


@pytest.mark.parametrize("settings", [{"gate.enabled": True}, {"train.select_batches": 0.5}])
def test_a_run_that_needs_its_figures_keeps_the_step_graph(card, fit, settings):
    log = fit(CUDA | settings | {"train.max_updates": 2}).err
    assert "fused step, step graph" in log and "running ahead" not in log


def fails(*arguments, **options):
    raise RuntimeError("no kernel image is available")


def never_skips(weights, gradients, skip, fused_sgd=device_step._fused_sgd, **options):
    fused_sgd(weights, gradients, torch.zeros_like(skip), **options)


@pytest.mark.parametrize(
    ("fault", "feature", "reason", "path"),
    [
        ((device_step, "_fused_sgd", fails), "fused step", "no kernel", "a pass;"),
        ((device_step, "_fused_sgd", never_skips), "fused step", "does not skip", "a pass;"),
        ((device_step, "ADAM_RMS", 0.4), "fused step", "is off by", "a pass;"),
        ((Graph, "capture_begin", fails), "step graph", "no kernel", "step, running ahead"),
        ((Graph, "replay", lambda _: None), "step graph", "is off by", "step, running ahead"),
        ((Event, "synchronize", lambda _: None), "running ahead", "wrong", "step graph;"),
    ],
)
def test_a_faulty_feature_is_left_out(card, fit, disable, fault, feature, reason, path):
    disable("cuda_graphs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(*fault)
        result = fit(CUDA | {"train.max_updates": 2})
    (line,) = [line for line in result.err.splitlines() if "going on without" in line]
    assert feature in line and reason in line and path in result.err
    assert len(rows(result.run)) == 2


def test_captures_that_fail_in_the_middle_of_a_run_change_no_bit(card, fit, monkeypatch):
    sound, compute, step = fit(CUDA, "sound").run, Graph.compute, Trainer.accumulate

    def waits(graph, operator, args, kwargs):
        if len(graph.steps) == 5:
            card.wait()
        return compute(graph, operator, args, kwargs)

    def spoil_captures(trainer):
        monkeypatch.setattr(Graph, "compute", waits)
        return step(trainer)

    monkeypatch.setattr(Trainer, "accumulate", spoil_captures)
    result = fit(CUDA)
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


def test_ranks_that_run_ahead_skip_together_and_make_the_plain_updates(data, tmp_path):
    settings = ADAMW | {"train.max_updates": 8, "train.pack_tokens": 400}
    for name, prelude in (("ahead", AS_ON_A_GPU), ("plain", "")):
        preludes = {0: prelude, 1: prelude + LOSS_OVERFLOWS_ONCE}
        run_ranks(2, data, tmp_path / name, settings, preludes=preludes)
    log = (tmp_path / "ahead" / "train.log").read_text()
    assert "overlapped reduction, fused step, running ahead" in log
    assert len(rows(tmp_path / "ahead", "skip")) == 1
    assert_same_updates(tmp_path / "ahead", tmp_path / "plain")
