"""Pictures of runs, from their `metrics.jsonl`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import extras
from ..errors import InputError
from ..evaluation.metrics import display_name
from ..log import log
from ..storage.atomic import replacing
from .records import Row, chosen_metric, read_rows

LOSS, SCORE, RATE, SPEED, SIZE, ANGLE = PANELS = (
    "loss per token (line: training, smoothed labels; dots: dev)",
    "dev score",
    "learning rate",
    "target tokens per second",
    "target tokens per update",
    "gate: last angle in degrees (crosses: discarded)",
)
MOST_POINTS = 400  # a longer curve is drawn as the means of stretches


class Line(NamedTuple):
    panel: str
    style: str
    dev_set: str = ""


class Curve:
    """Takes any number of points, and keeps the sums of at most `MOST_POINTS` stretches of them."""

    def __init__(self) -> None:
        self._sums: list[list[float]] = []  # x, y and the number of points
        self._stretch = 1

    def add(self, x: float, y: float) -> None:
        if len(self._sums) == MOST_POINTS and self._sums[-1][2] == self._stretch:
            self._sums = np.reshape(self._sums, (-1, 2, 3)).sum(1).tolist()
            self._stretch *= 2
        if not self._sums or self._sums[-1][2] == self._stretch:
            self._sums.append([0, 0, 0])
        x_sum, y_sum, count = self._sums[-1]
        self._sums[-1] = [x_sum + x, y_sum + y, count + 1]

    def means(self) -> tuple[np.ndarray, np.ndarray]:
        x, y, counts = np.array(self._sums).T
        return x / counts, y / counts


def plot_runs(
    runs: Sequence[Path], out: Path, x_axis: str = "update", metric: str | None = None
) -> None:
    figure = extras.require("matplotlib.figure", "plot").Figure((14, 7.5), layout="constrained")
    file_format = out.suffix[1:].lower()
    if file_format not in ("png", "svg", "pdf"):
        raise InputError(f"cannot tell the format of {out}; end its name in .png, .svg or .pdf")
    axes = dict(zip(PANELS, figure.subplots(2, 3, sharex=True).flat, strict=True))
    drawn, handles, unscored = metric or chosen_metric(runs[0]), [], []
    for index, run in enumerate(runs):
        curves = _read_curves(run, x_axis, drawn)
        if not curves:
            raise InputError(f"{run} has no metrics yet; give the --out folder of 'h5nmt train'")
        colour = f"C{index % 10}"
        handles += axes[RATE].plot([], [], color=colour)
        if all(line.panel != SCORE for line in curves):
            unscored.append(str(run))
        for line, curve in curves.items():
            axes[line.panel].plot(
                *curve.means(), line.style, color=colour, linewidth=1, markersize=4
            )
    if unscored:
        problem = f"no validation of {', '.join(unscored)} has a score named {drawn!r}"
        if metric and len(unscored) == len(runs):
            raise InputError(f"{problem}; give --metric a key of metrics.jsonl, such as chrf")
        log.warning(f"{problem}, so there is no curve of it")
    for title, panel_axes in axes.items():
        shown = f"dev {display_name(drawn)}" if title == SCORE else title
        panel_axes.set_title(shown, fontsize=10, parse_math=False)
        panel_axes.set_xlabel("update" if x_axis == "update" else "minutes of training")
        panel_axes.grid(alpha=0.3)
        panel_axes.tick_params(labelbottom=True)
        if title in (SPEED, SIZE):
            panel_axes.set_ylim(0, 1.1 * max(1, panel_axes.get_ylim()[1]))
    axes[ANGLE].set_visible(bool(axes[ANGLE].lines))
    # The names come afterwards, as a legend would hide `_run` and take `$a$` for a formula.
    legend = figure.legend(
        handles, ["run"] * len(runs), loc="outside upper center", ncols=min(len(runs), 4)
    )
    for label, run in zip(legend.get_texts(), runs, strict=True):
        label.set(text=str(run), parse_math=False)
    with replacing(out) as temporary:
        figure.savefig(temporary, format=file_format, dpi=100)


def _read_curves(run: Path, x_axis: str, metric: str) -> dict[Line, Curve]:
    curves: dict[Line, Curve] = defaultdict(Curve)
    for row, line, y in _points(read_rows(run), metric):
        x = row["update"] if x_axis == "update" else row["seconds"] / 60
        curves[line].add(x, math.nan if y is None else y)
    return curves


def _points(rows: Iterator[Row], metric: str) -> Iterator[tuple[Row, Line, float | None]]:
    previous: Row | None = None
    dev_sets: dict[str, int] = {}
    for row in rows:
        event = row["event"]
        if event == "update":
            for panel, key in ((LOSS, "loss"), (RATE, "lr"), (SIZE, "tokens")):
                yield row, Line(panel, "-"), row[key]
            if previous and (seconds := row["seconds"] - previous["seconds"]) > 0:
                tokens = row["total_tokens"] - previous["total_tokens"]
                yield row, Line(SPEED, "-"), tokens / seconds
            previous = row
        if event in ("update", "discard") and row.get("angles"):
            yield row, Line(ANGLE, "-" if event == "update" else "x"), row["angles"][-1]
        if event == "validation":
            marker = "os^D"[dev_sets.setdefault(row["set"], len(dev_sets)) % 4]
            yield row, Line(LOSS, marker, row["set"]), row["loss"]
            if metric in row and not isinstance(row[metric], str):
                yield row, Line(SCORE, f"{marker}-", row["set"]), row[metric]
