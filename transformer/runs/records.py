"""Reading what a run has recorded, even while it trains, and without torch or the user's code."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..config import Config, read_settings

Row = dict[str, Any]


def read_rows(run: Path) -> Iterator[Row]:
    """Yield the complete rows of `metrics.jsonl`; a run may be writing the last one right now."""
    with suppress(OSError), (run / "metrics.jsonl").open("rb") as file:
        for line in file:
            with suppress(ValueError):
                yield json.loads(line)


def chosen_metric(run: Path) -> str:
    """Return a run's `validation.metric`, or the default if only its metrics were copied here."""
    path = run / "config.yaml"
    settings = read_settings(path).explicit if path.is_file() else {}
    return str(settings.get("validation.metric", Config().validation.metric))
