"""The gate's default rule, which follows the gradient's noise scale."""

import math

import pytest
import torch

from tests.helpers import assert_same_run, interrupt, rows
from tests.training.update.test_published_gate import drive
from transformer.backends.executor import Executor
from transformer.config import GateConfig, load_config
from transformer.training.update.gate import NoiseGate
from transformer.training.update.ranks import Ranks

CAP = 30


def gate_of(**settings):
    layers = {"only": torch.nn.Linear(CAP + 1, 1, bias=False)}
    return NoiseGate(GateConfig(**settings), layers, Ranks().sum, seed=1)


def noisy(noise_scale):
    """Gradients with one direction in common, and noise of that squared length in one each."""
    return torch.cat([torch.ones(CAP, 1), math.sqrt(noise_scale) * torch.eye(CAP)], 1)


@pytest.mark.parametrize("loss_scale", [1, 2.0**16])
@pytest.mark.parametrize(
    ("noise_scale", "rounds", "ended"),
    [(1, 2, "noise"), (40, 6, "noise"), (100, 15, "noise"), (1000, CAP, "cap")],
)
def test_an_update_takes_its_share_of_the_noise_scale(noise_scale, rounds, ended, loss_scale):
    gate = gate_of()
    first = drive(gate, loss_scale * noisy(noise_scale))
    for _ in range(4):
        later = drive(gate, loss_scale * noisy(noise_scale))
    assert len(first.details["angles"]) == 1  # nothing is known yet
    assert (len(later.details["angles"]) + 1, later.details["ended"]) == (rounds, ended)
    assert gate.noise_scale == pytest.approx(noise_scale, rel=1e-4)
    assert first.accepted and later.accepted


def test_updates_at_most_double_on_their_way_to_the_cap():
    gate = gate_of()
    sizes = [len(drive(gate, noisy(1000)).details["angles"]) + 1 for _ in range(5)]
    assert sizes == [2, 4, 8, 16, CAP]


def test_one_unlucky_measurement_costs_little_and_the_gate_recovers():
    gate = gate_of(half_life=1)
    gradient = noisy(1)[0]
    drive(gate, [gradient, -0.9 * gradient])
    assert len(drive(gate, noisy(1)).details["angles"]) + 1 == 4
    for _ in range(20):
        verdict = drive(gate, noisy(1))
    assert len(verdict.details["angles"]) == 1


def test_a_non_finite_update_is_not_measured():
    gate = gate_of()
    drive(gate, noisy(40))
    before = gate.state()
    verdict = drive(gate, [*noisy(1)[:3], torch.full((CAP + 1,), math.inf)])
    assert verdict.details["ended"] == "non-finite" and gate.state() == before


@pytest.mark.parametrize(
    ("settings", "rule"),
    [({}, "noise"), ({"gate.alpha": 1.1}, "published"), ({"gate.rule": "published"}, "published")],
)
def test_the_published_rule_is_chosen_by_name_or_by_its_settings(settings, rule):
    assert load_config("dynamic", settings).gate.rule == rule


def test_updates_grow_as_the_signal_fades_and_resume_exactly(fit, monkeypatch):
    settings = {"gate.enabled": True, "gate.noise_share": 4, "gate.half_life": 3}
    settings |= {"train.update_tokens": 2000, "train.max_updates": 30}
    unbroken = fit(settings, "unbroken")
    batches = [row["batches"] for row in rows(unbroken.run)]
    assert batches[0] == 2 < min(batches[-5:])
    assert "noise scale" in unbroken.err
    interrupt(monkeypatch, Executor, "run", call=sum(batches[:-4]))
    fit(settings, status=143)
    assert_same_run(fit(settings).run, unbroken.run)


def test_the_rate_follows_the_size_up_to_the_presets_own(h5nmt, data, tmp_path):
    settings = ["model.dim=16", "model.encoder_layers=1", "model.decoder_layers=1"]
    settings += ["optim.warmup=1", "optim.schedule=constant", "train.max_updates=2"]
    settings += ["decode.max_length=2", "gate.enabled=true"]
    h5nmt("train", data, "--out", tmp_path, "--config", "tiny", "--set", *settings)
    config = load_config(tmp_path / "config.yaml")
    assert (config.gate.reference_tokens, config.train.update_tokens) == (1900, 16 * 1900)
    for row in rows(tmp_path):
        assert row["lr"] == pytest.approx(0.016 * math.sqrt(row["tokens"] / 1900), rel=1e-4)
    assert gate_of(reference_tokens=100).rate_factor(400) == 1
