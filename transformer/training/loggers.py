"""Where the rows of a run's metrics go: `metrics.jsonl`, and TensorBoard."""

import json
import math
import os
from pathlib import Path
from typing import Any

from .. import extras
from ..runs.folder import RunFolder
from ..runs.records import Row
from ..storage.atomic import sync, writing

_NOT_PLOTTED = ("update", "epoch", "total_tokens", "seconds")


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
