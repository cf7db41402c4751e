"""What only a CUDA device can show. `scripts/bench/gpu.sh` runs these."""

import pytest
import torch
from torch.testing import assert_close

from tests.helpers import CPU, assert_same_run, read_lines, rows, to_batch, toy_examples
from tests.training.test_gradients import learner_of
from tests.training.test_loop import interrupt
from transformer import Translator
from transformer.training.learner import Learner

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda", 0)


def test_gradients_match_the_cpus_without_a_host_synchronisation():
    gradients = []
    for device in (CPU, CUDA):
        learner = learner_of(device=device)
        torch.cuda.set_sync_debug_mode("error")
        try:
            learner.learn(to_batch(toy_examples(5), device), 0)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        gradients.append([gradient.cpu() for gradient in learner.optimizer.gradients])
    assert_close(*gradients, atol=2e-2, rtol=1e-2)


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
    interrupt(monkeypatch, Learner, "learn", call=17)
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
