import math

import pytest
import torch

from tests.helpers import rows
from transformer.config import GateConfig
from transformer.training.update.published_gate import PublishedGate
from transformer.training.update.ranks import Ranks


def gate_of(layers=("only",), **settings):
    modules = {name: torch.nn.Linear(12, 1, bias=False) for name in layers}
    return PublishedGate(GateConfig(**settings), modules, Ranks().sum, seed=1)


def drive(gate, gradients, position=0):
    """Add gradients until the gate has enough, or until they run out as at the cap."""
    gate.begin(position)
    (weight,) = gate.layers[gate.layer].parameters()
    weight.grad = torch.zeros_like(weight)
    for gradient in gradients:
        weight.grad += gradient
        if gate.has_enough():
            break
    return gate.conclude(finite=bool(weight.grad.isfinite().all()))


def turning(*angles):
    """Gradients whose running sum turns by these angles."""
    headings = torch.tensor([0.0, *angles]).cumsum(0).deg2rad()
    sums = torch.nn.functional.pad(torch.stack([headings.cos(), headings.sin()], 1), (0, 10))
    return [sums[0], *sums.diff(dim=0)]


@pytest.mark.parametrize("scale", [1, 2.0**16, 1e-30, 1e30])
def test_orthogonal_gradients_settle_until_the_cap_at_any_scale(scale):
    gate = gate_of()
    verdict = drive(gate, scale * torch.eye(12))
    expected = [math.degrees(math.atan(1 / math.sqrt(k - 1))) for k in range(2, 13)]
    assert verdict.details["angles"] == pytest.approx(expected, abs=1e-3)
    assert (verdict.accepted, verdict.details["ended"], gate.scores) == (True, "cap", {"only": 0})


@pytest.mark.parametrize(
    ("angles", "used", "ended", "accepted"),
    [
        ((50, 40, 44.1, 10), 3, "alpha", True),
        ((50, 40, 43.9, 10), 4, "cap", True),
        ((50, 51, 40, 41, 30, 31, 10), 6, "patience", True),
        ((70, 82, 10), 2, "alpha", False),
        ((70, 81, 10), 2, "alpha", True),
        ((100, 60, 70), 3, "alpha", True),
        ((100, 90), 2, "cap", False),
        ((), 0, "cap", True),
    ],
)
def test_stop_rules_and_the_discard(angles, used, ended, accepted):
    verdict = drive(gate_of(), turning(*angles))
    assert verdict.details["angles"] == pytest.approx(angles[:used], abs=1e-2)
    assert (verdict.details["ended"], verdict.accepted) == (ended, accepted)


def test_zero_gradients_give_no_angle_and_cancelling_ones_are_discarded():
    first, second, third = torch.eye(12)[:3]
    verdict = drive(gate_of(), [0 * first, first, second, 0 * first, third])
    assert verdict.details["angles"] == pytest.approx([45, 35.264])
    assert not drive(gate_of(), [first, -first]).accepted


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_non_finite_gradients_end_the_update_and_leave_the_scores(bad):
    gate = gate_of()
    verdict = drive(gate, [*turning(50, 40), torch.full((12,), bad), *turning(10)])
    assert (verdict.details["ended"], gate.scores) == ("non-finite", {"only": 0})


def test_scores_have_a_half_life_of_fifty_turns_and_steer_the_choice():
    gate = gate_of()
    for _ in range(50):
        drive(gate, turning(50, 20, 30))
    assert gate.scores["only"] == pytest.approx(0.6 / 2, abs=1e-4)
    gate = gate_of(["low", "high"])
    gate.restore({"scores": {"low": 0, "high": 1}})
    picks = [drive(gate, [], position).details["layer"] for position in range(2000)]
    assert picks.count("high") / 2000 == pytest.approx(math.e / (1 + math.e), abs=0.03)


GATED = {"gate.enabled": True, "gate.rule": "published", "train.update_tokens": 2000}


def test_discards_use_data_but_no_update_and_the_schedule_follows_the_data(fit):
    limits = {"train.max_updates": None, "train.max_epochs": 2}
    result = fit(GATED | limits | {"gate.max_angle": 25})
    updates, discards = rows(result.run), rows(result.run, "discard")
    assert [row["update"] for row in updates] == list(range(1, len(updates) + 1))
    assert discards and all(row["angles"][-1] > 25 for row in discards)
    assert all(
        len(row["angles"]) == row["batches"] - 1 and ".layers." in row["layer"] for row in updates
    )
    assert [row["lr"] for row in updates[:3]] == pytest.approx([0.008 / 3, 0.016 / 3, 0.008])
    assert updates[-1]["lr"] < 0.004
    assert "gate layer scores" in result.err and "update size" in result.err


def test_a_run_that_only_discards_stops(fit):
    result = fit(GATED | {"gate.max_angle": 0.001, "gate.max_discards": 4}, status=1)
    assert "discarded 4 updates in a row" in result.err and not rows(result.run)
