"""The measurements that `gpu.py` makes. Each returns its figures, or raises if a check fails."""

import json
import logging
import multiprocessing
import os
import re
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from scripts.bench.lib import plain
from scripts.bench.lib.common import CHECKOUT, training_speed
from scripts.bench.lib.generated import write_pairs
from transformer import Translator, prepare, train
from transformer.backends import choose_backend
from transformer.backends.cuda.meter import matrix_rate
from transformer.backends.features import DISABLE_VARIABLE
from transformer.config import load_config
from transformer.log import log
from transformer.runs.folder import RunFolder

Figures = dict[str, Any]

# By preset: the pairs of its generated text, their mean words, and the pieces of its vocabulary
TEXTS = {"base": (60_000, 20, 32_000), "multi30k": (29_000, 10, 7_000)}
# To warm up, which is when most graphs are captured, and then to time
UPDATES = {"base": (60, 120), "multi30k": (300, 600), "big": (30, 60)}
PLAIN_UPDATES = 3, 12
PLAIN_BYTES_PER_TOKEN = 3 * 2**20  # room for `big`
DECODED_LINES = 3000
DECODED_TOKENS = 28  # of each line, as these models have not learned to end one
RESUMED_UPDATES = 400
TOY_TEXT = 300, 10, 600
TOY_SETTINGS = {
    "model.dim": 32,
    "model.ffn_dim": 64,
    "model.heads": 2,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "train.batch_tokens": 256,
    "train.update_tokens": 500,
    "train.pack_tokens": 512,
    "decode.max_length": 2,
}
# A child has torch imported already, and a CUDA context of its own.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__])


@dataclass(frozen=True)
class Bench:
    """Where to measure.

    Attributes:
        work: The folder for the data and the runs.
        device: The setting `device`.
        toy: Whether to use toy sizes, which rehearse the script and measure nothing.
    """

    work: Path
    device: str
    toy: bool

    def machine(self) -> Figures:
        """Name the device, and time its large products in bf16."""
        device = choose_backend(self.device).device
        rate = matrix_rate(device, torch.bfloat16, 256 if self.toy else None)
        return {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
            "torch": str(torch.__version__),
            "TFLOP/s": round(rate / 1e12, 3),
        }

    def training(self, preset: str, disabled: str = "") -> Figures:
        """Time a preset as it is shipped, or without some features. The loss should not differ."""
        warmup, timed = (1, 2) if self.toy else UPDATES[preset]
        data = self._data(preset)
        run = self._new_run(f"{preset}-off" if disabled else preset)
        if disabled:
            os.environ[DISABLE_VARIABLE] = disabled
        began = time.time()
        train(data, run, preset, self._settings(warmup + timed))
        figures = {
            "tokens/s": round(training_speed(run, warmup)),
            "last loss": round(statistics.mean(row["loss"] for row in _rows(run)[-10:]), 3),
            "seconds to start": _seconds_to_start(run, began),
            **_remarks(run),
        }
        shutil.rmtree(run / "states")  # gigabytes
        return figures

    def plain_training(self, preset: str) -> Figures:
        """Time bf16, fused AdamW, and an update in one batch as large as the card has room for."""
        warmup, timed = (1, 2) if self.toy else PLAIN_UPDATES
        settings = self._settings(warmup + timed) | {"precision": "bf16"}
        if not self.toy:
            memory = torch.cuda.get_device_properties(self.device).total_memory
            tokens = memory // PLAIN_BYTES_PER_TOKEN
            settings |= {"train.batch_tokens": tokens, "train.update_tokens": tokens // 2}
        figures = plain.time_training(self._data(preset), load_config(preset, settings), warmup)
        return {"tokens/s": round(figures["tokens_per_second"])}

    def decoding(self, disabled: str = "") -> Figures:
        """Time the model that the training of `base` has left."""
        if disabled:
            os.environ[DISABLE_VARIABLE] = disabled
        warnings = _Warnings()
        log.addHandler(warnings)
        lines = self._lines_to_decode()
        translator = Translator.load(self.work / "base", device=self.device)
        lengths = {"min_length": DECODED_TOKENS, "max_length": DECODED_TOKENS}
        translator.translate(lines[:100], **lengths)
        figures: Figures = {}
        for beam in (1, 5):
            began = time.perf_counter()
            translator.translate(lines, beam=beam, **lengths)
            seconds = time.perf_counter() - began
            figures[f"lines/s at beam {beam}"] = round(len(lines) / seconds, 1)
        return figures | {"fallbacks": _fallbacks("\n".join(warnings.messages))}

    def plain_decoding(self) -> Figures:
        """Time greedy decoding with `torch.nn.Transformer`, which has no cache."""
        config = load_config("base", self._settings(1) | {"precision": "bf16"})
        lines = self._lines_to_decode()
        speed = plain.time_decoding(self._data("base"), config, lines, DECODED_TOKENS)
        return {"lines/s at beam 1": round(speed, 1)}

    def exact_resume(self) -> Figures:
        """Kill a deterministic run, resume it, and compare it with one that was left alone."""
        updates = 12 if self.toy else RESUMED_UPDATES
        settings = self._settings(updates)
        settings |= {"deterministic": True, "train.save_every": updates // 4}
        data = self._data("multi30k")
        unbroken = self._new_run("unbroken")
        killed = self._new_run("killed")

        victim = PROCESSES.Process(target=train, args=(data, killed, "multi30k", settings))
        victim.start()
        _wait_for_state(killed, victim.is_alive)
        victim.kill()
        victim.join()
        train(data, killed, "multi30k", settings)
        train(data, unbroken, "multi30k", settings)
        if _outcome(killed) != _outcome(unbroken):
            raise AssertionError(f"{killed} differs from {unbroken}")
        return {"identical": True, "resumed from": _resumed_from(killed), **_remarks(killed)}

    def kftt(self, corpus: Path) -> Figures:
        """Run `kftt.sh`, kill it once it has saved some updates, and run it again to its end."""
        work = self.work / "kftt"
        run = self._new_run("kftt/run")
        settings = {"device": self.device}
        if self.toy:
            settings = self._settings(6) | {"train.save_every": 2, "train.keep_states": 9}
        command = [CHECKOUT / "scripts" / "kftt.sh", corpus]
        command += [f"{key}={json.dumps(value)}" for key, value in settings.items()]
        environment = os.environ | {"WORK": str(work)}

        began = time.time()
        with subprocess.Popen(command, env=environment, process_group=0) as victim:
            try:
                _wait_for_state(run, lambda: victim.poll() is None)
            finally:
                if victim.poll() is None:
                    os.killpg(victim.pid, signal.SIGKILL)
        prepared_at = max(path.stat().st_mtime for path in (work / "data").iterdir())
        seconds_to_start = _seconds_to_start(run, max(began, prepared_at))
        time.sleep(0.5 if self.toy else 5)  # a killed trainer's lock lasts until its card is free
        report = subprocess.check_output(command, env=environment, text=True)

        updates = _rows(run)
        if [row["update"] for row in updates] != list(range(1, len(updates) + 1)):
            raise AssertionError(f"the updates of {run} have gaps or repeats")
        scores = re.findall(r"^BLEU (\S+) .*tok:(\w+)", report, re.MULTILINE)
        return {
            **{f"test BLEU, {tokenizer}": float(score) for score, tokenizer in scores},
            "tokens/s": round(training_speed(run, warmup=1)),
            "minutes": round(updates[-1]["seconds"] / 60, 2),
            "epochs": updates[-1]["epoch"],
            "seconds to start": seconds_to_start,
            "resumed from": _resumed_from(run),
            **_remarks(run),
        }

    def _settings(self, updates: int) -> dict[str, Any]:
        settings = {"device": self.device, "train.max_updates": updates}
        return settings | (TOY_SETTINGS if self.toy else {})

    def _new_run(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def _text(self, preset: str) -> tuple[str, list[Path], int]:
        """Generate a preset's text. Return its name, its files and the size of its vocabulary."""
        name = preset if preset in TEXTS and not self.toy else "base"
        pairs, mean_words, pieces = TOY_TEXT if self.toy else TEXTS[name]
        return name, write_pairs(self.work / f"text-{name}", pairs, mean_words), pieces

    def _data(self, preset: str) -> Path:
        name, text, pieces = self._text(preset)
        dev = write_pairs(self.work / "text-dev", 1, mean_words=3, seed=1)
        prepare(text, dev, self.work / f"data-{name}", vocab_size=pieces)
        return self.work / f"data-{name}"

    def _lines_to_decode(self) -> list[str]:
        _, (source, _), _ = self._text("base")
        return source.read_text(encoding="utf-8").splitlines()[: 4 if self.toy else DECODED_LINES]


class _Warnings(logging.Handler):
    """Keeps the warnings that are logged."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def _rows(run: Path) -> list[dict[str, Any]]:
    rows = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [row for row in rows if row["event"] == "update"]


def _outcome(run: Path) -> tuple[bytes, list[dict[str, Any]]]:
    return (run / "last.h5").read_bytes(), [row | {"seconds": 0} for row in _rows(run)]


def _fallbacks(text: str) -> list[str]:
    return re.findall(r"going on without .*|the fast path .*|out of memory.*", text)


def _remarks(run: Path) -> Figures:
    """Return what a run's log says about its path and its memory."""
    text = (run / "train.log").read_text()
    return {
        "path": re.findall(r"path: (.*)", text)[-1],
        "peak GiB": max(map(float, re.findall(r"peak (\S+) GiB", text)), default=None),
        "fallbacks": _fallbacks(text),
    }


def _resumed_from(run: Path) -> int | None:
    """Return the update from which a run resumed. A toy run may end before it can be killed."""
    match = re.search(r"resuming from update ([\d,]+)", (run / "train.log").read_text())
    return int(match[1].replace(",", "")) if match else None


def _seconds_to_start(run: Path, began: float) -> int:
    """Return the time from `began` to the end of the first update."""
    first_row = json.loads((run / "metrics.jsonl").read_text().partition("\n")[0])
    return round(RunFolder(run).state(0).stat().st_mtime - began + first_row["seconds"])


def _wait_for_state(run: Path, is_running: Callable[[], bool]) -> None:
    """Wait until a run has saved some updates."""
    while len(RunFolder(run).states()) < 2:
        if not is_running():
            raise RuntimeError(f"{run} ended before it had saved an update")
        time.sleep(0.01)
