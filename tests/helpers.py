"""What several test modules share. The fixtures are in conftest.py."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch

from transformer import registry
from transformer.backends import Backend
from transformer.config import load_config
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch
from transformer.model.objective import CrossEntropy, Objective
from transformer.training.optim.optimizer import freeze
from transformer.vocabulary.base import Vocabularies
from transformer.vocabulary.words import WordVocabulary

PLAIN = Backend(torch.device("cpu"))  # without any speed-up
COMMAND = [sys.executable, "-m", "transformer"]
MICRO = {
    "model.dim": 16,
    "model.ffn_dim": 32,
    "model.heads": 2,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "optim.lr": 0.008,
    "optim.warmup": 3,
    "train.update_tokens": 300,
    "train.max_updates": 12,
    "decode.max_length": 6,
    "device": "cpu",
    "threads": 1,
}


def micro(settings=None, preset="tiny"):
    """The flags of a run that takes a moment."""
    values = MICRO | (settings or {})
    assignments = [f"{key}={json.dumps(value)}" for key, value in values.items()]
    return [*(["--config", preset] if preset else []), "--set", *assignments]


def rows(run, event="update"):
    found = map(json.loads, (Path(run) / "metrics.jsonl").read_text().splitlines())
    return [row for row in found if event in (None, row["event"])]


def weights(path):
    with h5py.File(path, locking=False) as file:
        return {name: dataset[()] for name, dataset in file["weights"].items()}


def same_weights(first, second):
    ours, theirs = weights(first), weights(second)
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[k], theirs[k]) for k in ours)


def assert_same_run(first, second):
    for name in ("last.h5", "best.h5"):
        assert same_weights(first / name, second / name)
    untimed = [[row | {"seconds": 0} for row in rows(run, None)] for run in (first, second)]
    assert untimed[0] == untimed[1]


def assert_same_updates(ours, theirs, tolerance=1e-3):
    assert [row["tokens"] for row in rows(ours)] == [row["tokens"] for row in rows(theirs)]
    for event, key in (("update", "loss"), ("update", "grad_norm"), ("validation", "loss")):
        found, expected = ([row[key] for row in rows(run, event)] for run in (ours, theirs))
        assert found == pytest.approx(expected, abs=tolerance)


def spawn(*arguments, prelude=None, env=None, **options):
    """Start the real command in a process of its own, after the Python code `prelude`."""
    program = f"{prelude}\nfrom transformer.tools.main import run\nrun()"
    command = [sys.executable, "-c", program] if prelude else COMMAND
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.Popen(
        [*command, *map(str, arguments)], env=os.environ | (env or {}), **options
    )


def finish(process):
    """The exit status and the standard error."""
    try:
        error = process.communicate(timeout=240)[1]
    finally:
        process.kill()
    return process.returncode, error


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def toy_network(words=20, sources=1, seed=0, **settings):
    vocabulary = WordVocabulary.from_words([f"w{index}" for index in range(words)])
    shape = {"dim": 16, "ffn_dim": 24, "heads": 2, "encoder_layers": 2, "decoder_layers": 2}
    kind = registry.lookup("model", settings.get("kind", "transformer"))
    config = kind.Settings(**(shape | {"dropout": 0.0} | settings))
    torch.manual_seed(seed)
    network = kind(config, Vocabularies((vocabulary,) * (sources + 1)))
    network.initialize()
    return network.eval()


def toy_examples(count, sources=1, words=20, seed=0):
    """For each side, `count` id lists of unequal lengths."""
    rng = np.random.default_rng(seed)
    return [
        [[*rng.integers(4, 4 + words, rng.integers(1, 9)).tolist(), 2] for _ in range(count)]
        for _ in range(sources + 1)
    ]


def to_batch(sides):
    return Batch.pad([Sequences.from_lists(side) for side in sides])


def cross_entropy(network, batch, smoothing=0.1):
    return Objective(network, [CrossEntropy(smoothing)])(batch).sum()


def loss_and_gradients(network, batches, backend=PLAIN, settings=None, seed=0, losses=None):
    """The summed loss and the flat gradient, as `backend` computes them in training."""
    config = load_config("tiny", settings)
    freeze(network.to(backend.device), config.optim.freeze)
    loss = Objective(network, losses or [CrossEntropy(config.train.label_smoothing)])
    passes = [
        SimpleNamespace(seed=seed, load=lambda batch=batch: batch, learned=id) for batch in batches
    ]
    with backend.working(), backend.training(loss, config.train) as executor:
        (total,) = executor.accumulate(iter([passes]), scale=1)
        return total.cpu(), executor.gradients.flat.cpu()


def relative_error(ours, expected):
    return float((ours - expected).norm() / expected.norm())


def interrupt(monkeypatch, owner, method, call, number=signal.SIGTERM):
    """Send this process a signal just before that call of a method."""
    original, calls = getattr(owner, method), iter(range(1, 10**9))

    def counted(*arguments):
        if next(calls) == call:
            signal.raise_signal(number)
        return original(*arguments)

    monkeypatch.setattr(owner, method, counted)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def read_lines(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]
