"""What a run tells: the bar, the log, `metrics.jsonl` and TensorBoard. Only one rank reports."""

import json
import logging
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from .. import extras
from ..config import TrainConfig
from ..errors import InputError, RunError
from ..log import LevelFormatter, log, progress_bar
from ..runs.folder import RunFolder
from ..runs.progress import Limits, Progress
from ..storage.atomic import sync, writing
from ..tasks.base import Evaluation
from .update.accumulator import Update

SUMMARY_SECONDS = 30


class _LogFile(logging.Handler):
    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self.folder = folder
        self.setFormatter(LevelFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk is reported by the next write that matters.
        with suppress(OSError, RunError):
            self.folder.check_held()
            with self.folder.log.open("a", encoding="utf-8", errors="replace") as file:
                file.write(self.format(record) + "\n")


@contextmanager
def logging_to(folder: RunFolder) -> Iterator[None]:
    handler = _LogFile(folder)
    log.addHandler(handler)
    try:
        yield
    except (InputError, RunError) as error:  # the caller tells the console
        handler.handle(logging.makeLogRecord({"msg": f"error: {error}", "levelno": logging.INFO}))
        raise
    finally:
        log.removeHandler(handler)


def _duration(seconds: float) -> str:
    return f"{math.ceil(seconds / 60)} min" if seconds < 2 * 3600 else f"{seconds / 3600:,.0f} h"


class Reporter:
    """Reports nothing: the part of every rank but the first."""

    def info(self, message: str) -> None:
        pass

    def warning(self, message: str) -> None:
        pass

    def update(self, event: str, update: Update, progress: Progress, **more: Any) -> None:
        pass

    def evaluation(
        self, event: str, evaluation: Evaluation, update: int, progress: Progress
    ) -> None:
        pass

    def summarize(self, progress: Progress) -> None:
        pass

    def commit(self) -> int:
        """Make the metrics durable, and return their size for the state to remember."""
        return 0


class FolderReporter(Reporter):
    def __init__(
        self,
        folder: RunFolder,
        config: TrainConfig,
        limits: Limits,
        progress: Progress,
        metrics_bytes: int,
        cleanup: ExitStack,
        meter: Callable[[float], str] | None = None,
        unit: str = "tokens",
    ) -> None:
        self.unit = unit
        self.folder, self.config, self.limits, self.meter = folder, config, limits, meter
        # Rows written after the state was saved will be written again.
        with writing(folder.metrics), folder.metrics.open("ab") as file:
            file.truncate(min(metrics_bytes, os.fstat(file.fileno()).st_size))
        self._recent: list[tuple[Update, bool]] = []
        self._warned: set[str] = set()
        self._summarized, self._lr = time.monotonic(), 0.0
        layout = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"
        start = limits.share(progress.updates, progress.position, progress.seconds)
        bar = progress_bar("", "", total=1.0, initial=start, bar_format=layout, dynamic_ncols=True)
        self._bar = cleanup.enter_context(bar)
        self._board = None
        if config.tensorboard:
            writer = extras.require("torch.utils.tensorboard", "tensorboard").SummaryWriter
            board = writer(folder.path / "tensorboard", purge_step=progress.updates + 1)
            self._board = cleanup.enter_context(board)

    def info(self, message: str) -> None:
        log.info(message)

    def warning(self, message: str) -> None:
        log.warning(message)

    def update(self, event: str, update: Update, progress: Progress, **more: Any) -> None:
        self._lr = more.get("lr", self._lr)
        if event != "update" or progress.updates % self.config.log_every == 0:
            row = {"tokens": update.tokens, "batches": update.batches, "loss": update.loss}
            row |= {"grad_norm": update.grad_norm, **more, **update.verdict.details}
            self._write(event, event, progress.updates, progress, row)
        if update.finite:
            self._recent.append((update, event == "update"))
        share = self.limits.share(progress.updates, progress.position, progress.seconds)
        self._bar.set_postfix_str(
            f"update {progress.updates:,}, loss {update.loss:.3f}, "
            f"{update.tokens / update.seconds:,.0f} {self.unit}/s",
            refresh=False,
        )
        self._bar.update(share - self._bar.n)
        if time.monotonic() - self._summarized > SUMMARY_SECONDS:
            self.summarize(progress)

    def summarize(self, progress: Progress) -> None:
        """One line in the log for the updates since the last such line."""
        recent, self._recent, self._summarized = self._recent, [], time.monotonic()
        if not recent:
            return
        tokens = sum(update.tokens for update, _ in recent)
        loss = sum(update.loss * update.tokens for update, _ in recent) / tokens
        speed = tokens / sum(update.seconds for update, _ in recent)
        line = (
            f"update {progress.updates:,}, epoch {self.limits.epoch(progress.position)}: "
            f"loss {loss:.3f}, lr {self._lr:.2e}, {speed:,.0f} {self.unit}/s"
        )
        if self.meter:
            line += f" ({self.meter(speed)})"
        if sizes := [update.tokens for update, applied in recent if applied]:
            mean = statistics.mean(sizes)
            line += f", update size {mean:,.0f} ({min(sizes):,} to {max(sizes):,})"
        if discards := len(recent) - len(sizes):
            line += f", {discards} discarded"
        share = self.limits.share(progress.updates, progress.position, progress.seconds)
        if 0 < share < 1:
            line += f"; about {_duration(progress.seconds * (1 - share) / share)} of training left"
        log.info(line)

    def evaluation(
        self, event: str, evaluation: Evaluation, update: int, progress: Progress
    ) -> None:
        name, scores = evaluation.name, evaluation.scores
        self._write(event, name, update, progress, {"set": name, **scores})
        log.info(f"{name} at update {update:,}: {evaluation.summary}")
        for warning in evaluation.warnings:
            if name not in self._warned:  # once, as it would be much the same each time
                log.warning(f"{name}: {warning}")
        self._warned |= {name} if evaluation.warnings else set()

    def _write(
        self, event: str, group: str, update: int, progress: Progress, values: dict[str, Any]
    ) -> None:
        row = {"event": event, "update": update, "epoch": self.limits.epoch(progress.position)}
        row |= values | {"total_tokens": progress.tokens, "seconds": round(progress.seconds, 4)}
        # JSON has no NaN.
        row |= {k: None for k, v in row.items() if isinstance(v, float) and not math.isfinite(v)}
        self.folder.check_held()
        with writing(self.folder.metrics), self.folder.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")
        if self._board:
            for key, value in values.items():
                if isinstance(value, int | float):
                    self._board.add_scalar(f"{group}/{key}", value, update)

    def commit(self) -> int:
        with writing(self.folder.metrics):
            sync(self.folder.metrics)
            return self.folder.metrics.stat().st_size
