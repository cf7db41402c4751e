"""A `Translator` inside someone else's program: among its threads, and across its forks."""

import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import read_lines
from transformer import Translator
from transformer.backends.cpu import CpuBackend

PRETRAINED = Path(__file__).parent / "fixtures" / "v1" / "pretrained.h5"
FORKING = """
import os, signal, sys, threading, torch
from transformer import Translator

path, lines = sys.argv[1], ["We will buy two books on Monday."] * 300
torch.set_num_threads(2)
translator, done = Translator.load(path, device="cpu", threads=2), threading.Event()
expected = translator.translate(lines, max_length=3)
torch.ones(1 << 20).exp()

def keep_busy():
    while not done.is_set():
        translator.translate(lines, max_length=1, beam=1)

def in_child():
    signal.alarm(100)
    fresh = Translator.load(path, device="cpu", threads=2)
    return all(each.translate(lines, max_length=3) == expected for each in (translator, fresh))

threading.Thread(target=keep_busy).start()
statuses = []
for _ in range(2):
    if not (child := os.fork()):
        os._exit(0 if in_child() else 1)
    statuses.append(os.waitpid(child, 0)[1])
done.set()
print(statuses)
"""


@pytest.fixture(params=["own", "pretrained"])
def model(request):
    return PRETRAINED if request.param == "pretrained" else request.getfixturevalue("trained")


def process_state():
    with ThreadPoolExecutor(1) as other:
        of_new_threads = other.submit(torch.get_num_threads).result()
    return {
        "threads": (torch.get_num_threads(), of_new_threads, threading.active_count()),
        "seeds": (
            torch.get_rng_state().tolist(),
            np.random.get_state()[1].tolist(),
            random.getstate(),
        ),
        "initialisers": dict(vars(torch.nn.init)),
        "modes": (torch.are_deterministic_algorithms_enabled(), torch.is_grad_enabled()),
    }


def test_calls_in_threads_disturb_neither_each_other_nor_the_process(model, text):
    sources, targets = map(read_lines, text["dev"])
    Translator.load(model).translate(sources[:1], max_length=1)  # imports may start threads
    before = process_state()
    shared = Translator.load(model, device="cpu", threads=2)

    def call(number):
        translator = shared if number % 4 else Translator.load(model, device="cpu", threads=1)
        options = {"sample": True, "seed": number} if number % 2 else {"beam": 1 + number}
        found = translator.search(sources[number:], max_length=6, batch_tokens=200, **options)
        return found, translator.score(sources[number:], targets[number:])

    alone = list(map(call, range(8)))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(8))) == alone
    assert process_state() == before


def test_a_forked_child_translates_as_its_parent(model):
    command = [sys.executable, "-c", FORKING, model]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.stdout == "[0, 0]\n", done.stderr


def test_the_backend_may_choose_a_precision_for_the_model(trained, monkeypatch):
    def score(**options):
        return Translator.load(trained, device="cpu", **options).score(["We will."], ["Wir."])

    full, half = score(), score(precision="bf16")
    monkeypatch.setattr(CpuBackend, "suited_to", lambda self, _: replace(self, precision="bf16"))
    assert score(precision="auto") == half != full
