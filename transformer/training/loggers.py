"""Where the rows of a run's metrics go: `metrics.jsonl`, TensorBoard, and users' own loggers."""

import copy
import json
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .. import extras, registry
from ..config import Config
from ..log import log
from ..runs.folder import RunFolder
from ..runs.records import Row
from ..storage.atomic import sync, writing

_NOT_PLOTTED = ("update", "epoch", "total_tokens", "seconds")
_LOGGER_FAILURES = (Exception, SystemExit)  # some clients exit when they cannot log in


def without_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, by None, at any depth."""
    if isinstance(value, dict):
        return {key: without_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_non_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


class MetricsFile:
    """Appends rows to `metrics.jsonl`, after cutting it back to the `size` that a state recorded.

    The rows that followed that state are about to be written again.
    """

    def __init__(self, folder: RunFolder, size: int) -> None:
        self.folder = folder
        self.path = folder.metrics
        with writing(self.path), self.path.open("ab") as file:
            file.truncate(min(size, os.fstat(file.fileno()).st_size))

    def log(self, row: Row) -> None:
        self.folder.check_held()
        with writing(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def commit(self) -> int:
        """Make the rows durable, and return the file's size for a state to record."""
        with writing(self.path):
            sync(self.path)
            return self.path.stat().st_size


class TensorBoard:
    """Writes each number of a row as a scalar, under the name of its set or else of its event."""

    def __init__(self, run: Path, first_update: int) -> None:
        writer_class = extras.require("torch.utils.tensorboard", "tensorboard").SummaryWriter
        self.writer = writer_class(run / "tensorboard", purge_step=first_update)

    def log(self, row: Row) -> None:
        group = row.get("set", row["event"])
        named_losses = {f"losses/{name}": loss for name, loss in row.get("losses", {}).items()}
        for key, value in (row | named_losses).items():
            if key not in _NOT_PLOTTED and isinstance(value, int | float):
                self.writer.add_scalar(f"{group}/{key}", value, row["update"])

    def close(self) -> None:
        self.writer.close()


class GuardedLogger:
    """Passes rows to a logger, and turns its failures into warnings so that the run goes on.

    Args:
        name: The logger's name, for the warnings.
        start: Makes the logger: a function of a row, or an object with `log` and perhaps `close`.
    """

    def __init__(self, name: str, start: Callable[[], Any]) -> None:
        self.name = name
        self._logger: Any = None
        self._missed_rows = 0
        with self._warning_on_failure("could not start, and gets no rows"):
            self._logger = start()

    def log(self, row: Row) -> None:
        """Pass on a copy of the row. A failure may not last, so the next row is tried anyway."""
        if self._logger is None:
            return
        receive = getattr(self._logger, "log", self._logger)
        try:
            receive(copy.deepcopy(row))
        except _LOGGER_FAILURES as error:
            if not self._missed_rows:
                self._warn(f"failed at update {row['update']:,}; training goes on", error)
            self._missed_rows += 1

    def close(self) -> None:
        if self._missed_rows:
            log.warning(
                f"the logger {self.name} failed on {self._missed_rows:,} row(s); "
                "metrics.jsonl has them all"
            )
        if hasattr(self._logger, "close"):
            with self._warning_on_failure("failed to close"):
                self._logger.close()

    @contextmanager
    def _warning_on_failure(self, what_happened: str) -> Iterator[None]:
        try:
            yield
        except _LOGGER_FAILURES as error:
            self._warn(what_happened, error)

    def _warn(self, what_happened: str, error: BaseException) -> None:
        log.warning(f"the logger {self.name} {what_happened} ({type(error).__name__}: {error})")


def check_loggers(config: Config) -> None:
    """Refuse a logger that is not registered, or whose extra is not installed."""
    if config.train.tensorboard:
        extras.require("tensorboard", "tensorboard")
    for name in config.train.loggers:
        registry.lookup("logger", name)


def start_loggers(config: Config, run: Path, first_update: int) -> Iterator[GuardedLogger]:
    """Start the loggers that the settings ask for. The caller closes them."""
    if config.train.tensorboard:
        yield GuardedLogger("tensorboard", partial(TensorBoard, run, first_update))
    for name in dict.fromkeys(config.train.loggers):
        yield GuardedLogger(name, partial(_start_registered, name, run, config))


def _start_registered(name: str, run: Path, config: Config) -> Any:
    registered = registry.lookup("logger", name)
    return registered(run, config.flat()) if isinstance(registered, type) else registered
