"""What several test modules share. The fixtures are in conftest.py."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import torch

from transformer.config import ModelConfig
from transformer.data.batch import Batch
from transformer.data.sequences import Sequences
from transformer.model.transformer import Transformer
from transformer.text.vocabulary import Vocabularies
from transformer.text.words import WordVocabulary

CPU = torch.device("cpu")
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


def micro(settings=None):
    """The flags of a run that takes a moment."""
    values = MICRO | (settings or {})
    return ["--set", *(f"{key}={json.dumps(value)}" for key, value in values.items())]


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
    config = ModelConfig(**(shape | {"dropout": 0.0} | settings))
    torch.manual_seed(seed)
    network = Transformer(config.model_dump(), Vocabularies((vocabulary,) * (sources + 1)))
    network.initialize()
    return network.eval()


def toy_examples(count, sources=1, words=20, seed=0):
    """For each side, `count` id lists of unequal lengths."""
    rng = np.random.default_rng(seed)
    return [
        [[*rng.integers(4, 4 + words, rng.integers(1, 9)).tolist(), 2] for _ in range(count)]
        for _ in range(sources + 1)
    ]


def to_batch(sides, device=CPU):
    return Batch.pad([Sequences.from_lists(side) for side in sides], device)


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def read_lines(path):
    return path.read_text(encoding="utf-8").split("\n")[:-1]
