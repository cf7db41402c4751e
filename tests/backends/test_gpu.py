"""`device=cuda`, on the machine's card, or else on a pretend one."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import (
    assert_same_run,
    assert_same_updates,
    interrupt,
    loss_and_gradients,
    read_lines,
    rows,
    to_batch,
    toy_examples,
    toy_network,
)
from transformer.backends import choose_backend
from transformer.backends.executor import Executor
from transformer.backends.packed import graphs, loss, short_attention
from transformer.tasks.generation import Generation

pytestmark = pytest.mark.usefixtures("gpu")
CUDA = {"device": "cuda", "train.max_updates": 6, "decode.max_length": 2}
FEATURES = "short-sentence attention, loss kernel, compact rotary, bf16 residual stream"
EXACT = {"model.dropout": 0, "optim.name": "adamw", "train.max_updates": 6}


def test_gradients_match_the_cpus():
    results = [
        loss_and_gradients(toy_network(), [to_batch(toy_examples(5))], choose_backend(d, "fp32"))
        for d in ("cpu", "cuda")
    ]
    assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ({}, f"packed passes, fused loss, compiled layers, CUDA graphs, {FEATURES}"),
        ({"precision": "fp16", "gate.enabled": True}, "packed passes"),
        (
            {"train.checkpoint_activations": True},
            f"packed passes, fused loss, compiled layers, {FEATURES}",
        ),
        ({"train.pack_tokens": 0}, "padded passes, fused loss"),
        ({"precision": "tf32"}, "padded passes, fused loss"),
    ],
)
def test_each_path_makes_the_cpus_updates(fit, drafted_data, settings, path):
    settings = EXACT | settings | {"train.max_updates": 3}
    result = fit(CUDA | settings, data=drafted_data)
    assert f"path: {path}" in result.err and "of the card's" in result.err
    on_cpu = fit(settings | {"precision": "fp32"}, "cpu", drafted_data)
    assert_same_updates(result.run, on_cpu.run, tolerance=0.05)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_the_kernels_pass_their_checks(precision):
    backend = choose_backend("cuda", precision)
    short_attention.check(backend, heads=2, head_dim=64)
    loss.check_kernel(backend, size=32_001)


def test_graphs_learn_what_passes_do_without_them(fit, monkeypatch):
    settings = CUDA | EXACT | {"train.pack_tokens": 150}
    replayed = fit(settings, "replayed").run
    monkeypatch.setattr(graphs, "MOST_TOKENS", 0)
    assert_same_updates(fit(settings).run, replayed, tolerance=0.01)


def test_deterministic_kernels_resume_exactly_with_dropout(fit, monkeypatch):
    settings = CUDA | {"deterministic": True}
    unbroken = fit(settings, "unbroken").run
    interrupt(monkeypatch, Executor, "learn", call=8)
    assert rows(fit(settings, status=143).run)
    assert_same_run(fit(settings).run, unbroken)


def test_states_move_between_devices(fit):
    for device, limit in (("cuda", 2), ("cpu", 4), ("cuda", 6)):
        run = fit({"device": device, "train.max_updates": limit}).run
    assert [row["update"] for row in rows(run)] == list(range(1, 7))


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_validation_has_its_own_precision_and_the_switches_are_put_back(
    fit, monkeypatch, precision
):
    def switches():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cuda.cudnn_sdp_enabled()

    def measure(self, model, split, backend, *more):
        seen.append((backend.precision, *switches()))
        return original(self, model, split, backend, *more)

    before, seen, original = switches(), [], Generation.measure
    monkeypatch.setattr(Generation, "measure", measure)
    fit(CUDA | {"train.max_updates": 1, "validation.precision": precision})
    assert seen == [(precision, precision != "fp32", False)]
    assert switches() == before


@pytest.mark.parametrize("flags", [["--beam", 1], ["--beam", 4, "--nbest", 2, "--no-protect"]])
def test_translations_match_the_cpus(h5nmt, trained, text, flags):
    command = "translate", trained, "-i", text["dev"][0], *flags, "--precision", "fp32"
    ours, theirs = (h5nmt(*command, "--device", device).lines for device in ("cuda", "cpu"))
    assert len(ours) >= len(read_lines(text["dev"][0])) and ours == theirs


def test_sampling_repeats_with_its_seed(h5nmt, trained, text):
    command = "translate", trained, "-i", text["dev"][0], "--device", "cuda", "--no-protect"
    command += "--sample", "--max-length", 6
    first, again, other = (h5nmt(*command, "--seed", seed).lines for seed in (1, 1, 2))
    assert first == again != other


def test_scores_match_the_cpus(h5nmt, trained, text):
    command = "score", trained, "-i", text["dev"][0], "--target", text["dev"][1]
    ours, theirs = (h5nmt(*command, "--device", device).lines for device in ("cuda", "cpu"))
    ours, theirs = ([float(line.split()[0]) for line in lines] for lines in (ours, theirs))
    assert ours == pytest.approx(theirs, rel=0.05, abs=0.1)
