import atexit
import gc
import io
import os
import sys
from dataclasses import dataclass

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # threads that spin starve each other on busy cores
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"  # likewise; this is its shortest spin
os.environ["HF_HUB_OFFLINE"] = "1"

import pytest
import torch
from hypothesis import settings

from tests.helpers import MICRO, micro, read_lines, write_lines
from transformer import prepare, train
from transformer.tools.demo_phrases import write_corpus
from transformer.tools.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # as the command does


def pytest_collection_finish():
    gc.freeze()  # the libraries' million objects need not be searched for garbage again
    atexit.register(gc.unfreeze)  # or Triton would report its own as leaked


def pytest_sessionfinish():
    gc.freeze()  # nor anything else, as pytest would do five times on leaving


@pytest.fixture
def card(monkeypatch):
    """A pretend GPU, even beside a real one. Two slow checks are left to their own tests."""
    from tests.pretend_gpu import pretend_gpu

    for check in ("training.acceleration.check_device_step", "backends.cuda.decoding._check"):
        monkeypatch.setattr(f"transformer.{check}", lambda *arguments, **options: None)
    with pretend_gpu() as pretended:
        yield pretended


@pytest.fixture
def gpu(request):
    """The machine's GPU, or else a pretend one."""
    if torch.cuda.is_available():
        torch.compiler.reset()  # or earlier tests' models would use up its recompilations
    else:
        request.getfixturevalue("card")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.split("\n")[:-1]


@pytest.fixture
def h5nmt(capsys, monkeypatch):
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0, stdin=""):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        capsys.readouterr()
        result = Result(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def fit(h5nmt, data, tmp_path):
    """Train a micro model into `tmp_path / name`. The result's `run` is that folder."""

    def run(settings=None, name="run", data=data, status=0):
        result = h5nmt("train", data, "--out", tmp_path / name, *micro(settings), status=status)
        result.run = tmp_path / name
        return result

    return run


@pytest.fixture(scope="session")
def text(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("text"), {"train": 600, "dev": 12, "test": 30})


@pytest.fixture(scope="session")
def data(text, tmp_path_factory):
    out = tmp_path_factory.mktemp("data")
    prepare(text["train"], text["dev"], out, vocab_size=500, batch_tokens=128)
    return out


@pytest.fixture(scope="session")
def drafted_text(text, tmp_path_factory):
    """Source, draft and target, where the draft is the target backwards."""
    folder, files = tmp_path_factory.mktemp("drafts"), {}
    for split, (source, target) in text.items():
        drafts = [" ".join(line.split()[::-1]) for line in read_lines(target)]
        files[split] = [source, write_lines(folder / split, drafts), target]
    return files


@pytest.fixture(scope="session")
def drafted_data(drafted_text, tmp_path_factory):
    out = tmp_path_factory.mktemp("drafted")
    prepare(drafted_text["train"], drafted_text["dev"], out, vocab_size=500, batch_tokens=128)
    return out


@pytest.fixture(scope="session")
def trained(text, tmp_path_factory):
    """A run whose model translates, though not perfectly."""
    out = tmp_path_factory.mktemp("trained")
    prepare(text["train"], text["dev"], out / "data", test=text["test"], vocab_size=500)
    settings = {"model.dim": 32, "model.ffn_dim": 64, "optim.lr": 0.02, "decode.max_length": None}
    limits = {"train.max_updates": 200, "train.validate_every": 50}
    kept = {"train.keep_last": 2, "train.keep_best": 2}
    train(out / "data", out / "run", "demo", MICRO | settings | limits | kept)
    return out / "run"
