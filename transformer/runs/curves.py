"""The curves in a run's `metrics.jsonl`, read in bounded memory however long the run is."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from .records import Row, read_rows

MAX_POINTS = 400  # a longer curve is drawn as the means of neighbouring points
DEV_MARKERS = "os^D"


class Panel(Enum):
    """The panels of a plot, in reading order, with their titles."""

    LOSS = "loss per token (line: training, smoothed labels; dots: dev)"
    SCORE = "dev score"
    RATE = "learning rate"
    SPEED = "target tokens per second"
    SIZE = "target tokens per update"
    ANGLE = "gate: last angle in degrees (crosses: discarded)"


class Line(NamedTuple):
    """Tells a run's curves apart, and says where and how each is drawn."""

    panel: Panel
    style: str  # matplotlib's format string
    dev_set: str = ""


@dataclass
class _Bin:
    x_sum: float = 0.0
    y_sum: float = 0.0
    count: int = 0

    def merged(self, other: "_Bin") -> "_Bin":
        return _Bin(self.x_sum + other.x_sum, self.y_sum + other.y_sum, self.count + other.count)


class Curve:
    """Takes any number of points, and sums them into at most `MAX_POINTS` bins of equal size."""

    def __init__(self) -> None:
        self._bins = [_Bin()]
        self._bin_size = 1

    def add(self, x: float, y: float) -> None:
        if self._bins[-1].count == self._bin_size:
            if len(self._bins) == MAX_POINTS:
                self._bins = list(map(_Bin.merged, self._bins[::2], self._bins[1::2]))
                self._bin_size *= 2
            self._bins.append(_Bin())
        self._bins[-1] = self._bins[-1].merged(_Bin(x, y, count=1))

    def means(self) -> tuple[list[float], list[float]]:
        """Return the mean x and the mean y of each bin."""
        x_means = [points.x_sum / points.count for points in self._bins]
        y_means = [points.y_sum / points.count for points in self._bins]
        return x_means, y_means


def read_curves(run: Path, x_axis: str, metric: str) -> dict[Line, Curve]:
    """Read all of a run's curves over `update` or `minutes`, with `metric` as its dev score."""
    curves: dict[Line, Curve] = defaultdict(Curve)
    for row, line, y in _points(read_rows(run), metric):
        x = row["update"] if x_axis == "update" else row["seconds"] / 60
        curves[line].add(x, math.nan if y is None else y)
    return curves


def _points(rows: Iterable[Row], metric: str) -> Iterator[tuple[Row, Line, float | None]]:
    """Yield each value to draw, with its row and its curve."""
    previous_update: Row | None = None
    dev_set_numbers: dict[str, int] = {}
    for row in rows:
        event = row["event"]
        if event == "update":
            yield row, Line(Panel.LOSS, "-"), row["loss"]
            yield row, Line(Panel.RATE, "-"), row["lr"]
            yield row, Line(Panel.SIZE, "-"), row["tokens"]
            if previous_update and row["seconds"] > previous_update["seconds"]:
                tokens = row["total_tokens"] - previous_update["total_tokens"]
                seconds = row["seconds"] - previous_update["seconds"]
                yield row, Line(Panel.SPEED, "-"), tokens / seconds
            previous_update = row
        if event in ("update", "discard") and row.get("angles"):
            yield row, Line(Panel.ANGLE, "-" if event == "update" else "x"), row["angles"][-1]
        if event == "validation":
            number = dev_set_numbers.setdefault(row["set"], len(dev_set_numbers))
            marker = DEV_MARKERS[number % len(DEV_MARKERS)]
            yield row, Line(Panel.LOSS, marker, row["set"]), row["loss"]
            if metric in row and not isinstance(row[metric], str):
                yield row, Line(Panel.SCORE, f"{marker}-", row["set"]), row[metric]
