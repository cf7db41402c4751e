"""What a run tells as it goes: the progress bar, the log, and the rows of its metrics."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..log import log, progress_bar
from ..runs.progress import Limits, Progress
from ..tasks.base import Evaluation
from .loggers import GuardedLogger, MetricsFile, without_non_finite
from .update.accumulator import Update

SUMMARY_SECONDS = 30
BAR_FORMAT = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"


class Reporter:
    """The interface for reporting. This base class, which all ranks but one have, is silent."""

    def info(self, message: str) -> None:
        """Write a line to the log."""

    def warning(self, message: str) -> None:
        """Write a warning to the log."""

    def update(self, event: str, update: Update, progress: Progress, lr: float | None) -> None:
        """Report an `update`, `discard` or `skip`, which `progress` already counts."""

    def evaluation(
        self, event: str, evaluation: Evaluation, update: int, progress: Progress
    ) -> None:
        """Report the `validation` or `test` scores, on one set, of the model from `update`."""

    def summarize(self, progress: Progress) -> None:
        """Write one line to the log for the updates since the last such line."""

    def commit(self) -> int:
        """Make the metrics durable, and return their size for the state to record."""
        return 0


@dataclass(frozen=True)
class Throughput:
    """How to tell a run's speed."""

    unit: str  # what the task counts, such as "tokens"
    meter: Callable[[float], str] | None = None  # says what a speed means for the device

    def describe(self, per_second: float) -> str:
        speed = f"{per_second:,.0f} {self.unit}/s"
        return f"{speed} ({self.meter(per_second)})" if self.meter else speed


class LeadingReporter(Reporter):
    """The reporter of the leading rank. Close it to take the bar off the terminal.

    Args:
        metrics: The run's `metrics.jsonl`.
        loggers: What else receives each row.
        limits: The run's length.
        progress: Where it starts or resumes.
        log_every: The updates between two `update` rows.
        throughput: How to tell its speed.
    """

    def __init__(
        self,
        *,
        metrics: MetricsFile,
        loggers: Sequence[GuardedLogger],
        limits: Limits,
        progress: Progress,
        log_every: int,
        throughput: Throughput,
    ) -> None:
        self.metrics = metrics
        self.loggers = loggers
        self.limits = limits
        self.log_every = log_every
        self.throughput = throughput
        self._recent_updates: list[Update] = []  # the finite ones since the last summary
        self._summarized_at = time.monotonic()
        self._latest_lr = 0.0
        self._warned_sets: set[str] = set()
        self._bar = progress_bar(
            "",
            "",
            total=1.0,
            initial=self._share_done(progress),
            bar_format=BAR_FORMAT,
            dynamic_ncols=True,
        )

    def close(self) -> None:
        self._bar.close()

    def info(self, message: str) -> None:
        log.info(message)

    def warning(self, message: str) -> None:
        log.warning(message)

    def update(self, event: str, update: Update, progress: Progress, lr: float | None) -> None:
        if event != "update" or progress.updates % self.log_every == 0:
            self._write_row(event, progress.updates, progress, _update_values(update, lr))
        if lr is not None:
            self._latest_lr = lr
        if update.finite:
            self._recent_updates.append(update)
        self._bar.set_postfix_str(
            f"update {progress.updates:,}, loss {update.loss:.3f}, "
            f"{update.tokens / update.seconds:,.0f} {self.throughput.unit}/s",
            refresh=False,
        )
        self._bar.update(self._share_done(progress) - self._bar.n)
        if time.monotonic() - self._summarized_at > SUMMARY_SECONDS:
            self.summarize(progress)

    def summarize(self, progress: Progress) -> None:
        updates = self._recent_updates
        self._recent_updates = []
        self._summarized_at = time.monotonic()
        if not updates:
            return
        tokens = sum(update.tokens for update in updates)
        loss = sum(update.loss * update.tokens for update in updates) / tokens
        speed = self.throughput.describe(tokens / sum(update.seconds for update in updates))
        line = (
            f"update {progress.updates:,}, epoch {self.limits.epoch(progress.position)}: "
            f"loss {loss:.3f}, lr {self._latest_lr:.2e}, {speed}"
        )
        sizes = [update.tokens for update in updates if update.accepted]
        if sizes:
            mean_size = statistics.mean(sizes)
            line += f", update size {mean_size:,.0f} ({min(sizes):,} to {max(sizes):,})"
        if len(sizes) < len(updates):
            line += f", {len(updates) - len(sizes)} discarded"
        share_done = self._share_done(progress)
        if 0 < share_done < 1:
            seconds_left = progress.seconds * (1 - share_done) / share_done
            line += f"; about {_duration(seconds_left)} of training left"
        log.info(line)

    def evaluation(
        self, event: str, evaluation: Evaluation, update: int, progress: Progress
    ) -> None:
        name = evaluation.name
        self._write_row(event, update, progress, {"set": name, **evaluation.scores})
        log.info(f"{name} at update {update:,}: {evaluation.summary}")
        # A set's warnings would be much the same at each validation.
        if evaluation.warnings and name not in self._warned_sets:
            self._warned_sets.add(name)
            for warning in evaluation.warnings:
                log.warning(f"{name}: {warning}")

    def commit(self) -> int:
        return self.metrics.commit()

    def _share_done(self, progress: Progress) -> float:
        return self.limits.share(progress.updates, progress.position, progress.seconds)

    def _write_row(
        self, event: str, update: int, progress: Progress, values: dict[str, Any]
    ) -> None:
        row = {
            "event": event,
            "update": update,
            "epoch": self.limits.epoch(progress.position),
            **values,
            "total_tokens": progress.tokens,
            "seconds": round(progress.seconds, 4),
        }
        row = without_non_finite(row)
        self.metrics.log(row)
        for logger in self.loggers:
            logger.log(row)


def _update_values(update: Update, lr: float | None) -> dict[str, Any]:
    """Return the keys that a row has about an update."""
    values: dict[str, Any] = {
        "tokens": update.tokens,
        "batches": update.batches,
        "loss": update.loss,
        "grad_norm": update.grad_norm,
    }
    if len(update.named_losses) > 1:
        values["losses"] = update.named_losses
    if lr is not None:
        values["lr"] = lr
    return values | update.verdict.details


def _duration(seconds: float) -> str:
    if seconds < 2 * 3600:
        return f"{math.ceil(seconds / 60)} min"
    return f"{seconds / 3600:,.0f} h"
