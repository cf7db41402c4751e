"""What only a CUDA device can show. `scripts/bench/gpu.sh` runs these."""

import pytest
from torch.testing import assert_close

from tests.helpers import (
    assert_same_run,
    interrupt,
    loss_and_gradients,
    read_lines,
    rows,
    to_batch,
    toy_examples,
    toy_network,
)
from transformer import Translator
from transformer.backends import choose_backend
from transformer.backends.engine import Engine

pytestmark = pytest.mark.usefixtures("gpu")


def test_gradients_match_the_cpus():
    results = [
        loss_and_gradients(toy_network(), [to_batch(toy_examples(5))], choose_backend(d, "fp32"))
        for d in ("cpu", "cuda")
    ]
    assert_close(*results, atol=2e-2, rtol=1e-2)


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "auto"},
        {"precision": "fp16", "gate.enabled": True},
        {"precision": "tf32", "train.checkpoint_activations": True},
        {"train.compile": True},
    ],
)
def test_training_lowers_the_loss(fit, settings):
    updates = rows(fit({"device": "cuda", "train.max_updates": 40} | settings).run)
    assert updates[-1]["loss"] < updates[0]["loss"] - 0.5


def test_deterministic_kernels_resume_exactly(fit, monkeypatch):
    settings = {"device": "cuda", "deterministic": True}
    unbroken = fit(settings, "unbroken").run
    interrupt(monkeypatch, Engine, "learn", call=11)
    fit(settings, status=143)
    assert_same_run(fit(settings).run, unbroken)


def test_states_move_between_devices(fit):
    for device, limit in (("cuda", 4), ("cpu", 8), ("cuda", 12)):
        run = fit({"device": device, "train.max_updates": limit}).run
    assert [row["update"] for row in rows(run)] == list(range(1, 13))


def test_translations_match_the_cpus(trained, text):
    lines = read_lines(text["test"][0])
    ours, theirs = (Translator.load(trained, device=d).translate(lines) for d in ("cuda", "cpu"))
    assert ours == theirs
