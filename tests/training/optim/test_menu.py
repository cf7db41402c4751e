"""Each optimizer and schedule does what its name says."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.helpers import rows, toy_network
from transformer import InputError
from transformer.config import OptimConfig, load_config
from transformer.runs.progress import Limits, Progress
from transformer.training.optim.optimizer import Optimizer, freeze
from transformer.training.optim.schedule import learning_rate

NORM, MATRIX = "decoder.norm.weight", "decoder.layers.0.feed_forward.inner.up.weight"


def moves(gradients, norm=0.0, **settings):
    """How far each weight has moved after each step at rate 0.1, all its gradients being equal."""
    network = toy_network()
    start = {name: tensor.clone() for name, tensor in network.weights().items()}
    freeze(network, settings.get("freeze", []))
    optimizer, history = Optimizer(network, OptimConfig(**settings)), []
    for value in gradients:
        for weight in optimizer.named.values():
            weight.grad = torch.full_like(weight, 10 * value)
        optimizer.step(0.1, divisor=10, norm=norm)
        history.append({name: start[name] - now for name, now in network.weights().items()})
    return history, start


ADAM_MEAN = (0.9 * 0.1 * 2 + 0.1 * 0.1) / (1 - 0.9**2)


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"name": "sgd"}, [2, 0.9 * 2 + 0.1]),
        ({"name": "sgd", "momentum": 0}, [2, 0.1]),
        ({"name": "adagrad"}, [1, 0.1 / math.sqrt(4.01)]),
        ({"name": "rmsprop"}, [2 / math.sqrt(2), 0.1 / math.sqrt(1.005)]),
        ({"name": "adam"}, [1, ADAM_MEAN / math.sqrt(1.005 / 0.75)]),
        ({"name": "adam", "amsgrad": True}, [1, ADAM_MEAN / math.sqrt(2 / 0.75)]),
        ({"name": "adamw"}, [1, ADAM_MEAN / math.sqrt(1.005 / 0.75)]),
        ({"name": "muon"}, [1, ADAM_MEAN / math.sqrt(1.005 / 0.75)]),  # AdamW, outside the matrices
    ],
)
def test_two_steps_worked_out_by_hand(settings, steps):
    history, _ = moves([2, 0.1], betas=(0.9, 0.5), **settings)
    assert [float(h[NORM][0]) for h in history] == pytest.approx(0.1 * np.cumsum(steps), rel=1e-4)


def test_muon_moves_matrices_the_same_distance_for_any_gradient_size():
    small, large = (moves([size], name="muon")[0][0][MATRIX] for size in (0.01, 100))
    assert_close(small, large, atol=1e-4, rtol=0)
    assert 0.6 < torch.linalg.matrix_norm(small, 2) / (0.1 * 0.2 * 24**0.5) < 1.3


@pytest.mark.parametrize("name", ["adamw", "muon"])
def test_weight_decay_spares_norms(name):
    (moved,), start = moves([0], name=name, weight_decay=0.5)
    assert not moved[NORM].any()
    assert_close(moved[MATRIX], 0.05 * start[MATRIX])


def test_clipping_multipliers_and_freezing():
    settings = {"freeze": ["encoders.*"], "lr_multipliers": {"decoder.*": 3, "*.norm.weight": 0.5}}
    (moved,), _ = moves([1], norm=8, name="sgd", clip_norm=2, **settings)
    assert not any(tensor.any() for name, tensor in moved.items() if name.startswith("encoders."))
    sizes = [float(moved[name].mean()) for name in ("embeddings.0.weight", MATRIX, NORM)]
    assert sizes == pytest.approx([0.025, 0.075, 0.0125], rel=1e-4)
    with pytest.raises(InputError, match=r"no parameter matches 'encoder\.\*'.*encoders\.\*"):
        moves([], freeze=["encoder.*"])


def rates(limit, **optim):
    config = load_config("tiny", {"optim": {"lr": 1, **optim}, "train": limit})
    limits, progress, found = Limits(config, epoch_batches=100), Progress(), []
    while not limits.reached(progress):
        position, seconds = progress.position + 2, progress.seconds + 0.75
        found.append(learning_rate(config.optim, limits, progress, position, seconds))
        progress.updates, progress.position, progress.seconds = len(found), position, seconds
    return found


@pytest.mark.parametrize("limit", [{"max_updates": 100}, {"max_epochs": 2}, {"max_minutes": 1.25}])
@pytest.mark.parametrize("warmup", [10, 0.1])
@pytest.mark.parametrize(
    ("schedule", "later"),
    [
        ("constant", {40: 1, 100: 1}),
        ("inverse_sqrt", {40: 0.5, 90: 1 / 3}),
        ("linear", {41: 1, 71: 0.5, 100: 1 / 60}),
        ("cosine", {55: (1 + math.cos(math.pi * 45 / 91)) / 2, 100: 0.0003}),
    ],
)
def test_schedules(limit, warmup, schedule, later):
    found, expected = (
        rates(limit, schedule=schedule, warmup=warmup),
        {1: 0.1, 5: 0.5, 10: 1} | later,
    )
    assert len(found) == 100 and max(found) == 1
    assert {update: found[update - 1] for update in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("warmup", [0, 90])
def test_the_peak_is_reached_whatever_the_warm_up(warmup):
    found = rates({"max_updates": 100}, warmup=warmup)
    assert max(found) == 1 and 0 < found[-1] < 0.1


@pytest.mark.parametrize("schedule", ["linear", "cosine"])
def test_a_timed_run_decays_even_if_it_has_too_few_updates_for_its_warm_up(schedule):
    found = rates({"max_minutes": 1.25}, schedule=schedule, warmup=500)
    assert found[24] == pytest.approx(0.5) and found[49] == 1 and 0 < found[-1] < 0.03
    assert rates({"max_minutes": 1.25}, schedule="inverse_sqrt", warmup=500)[-1] == 0.2


def test_a_limit_in_minutes_ends_a_run(fit):
    result = fit({"train.max_updates": None, "train.max_minutes": 1e-9})
    assert len(rows(result.run)) == 1 and "train.max_minutes" in result.err
