"""Pictures of runs, from their `metrics.jsonl`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from .. import extras
from ..errors import InputError
from ..storage.atomic import replacing
from .report import read_metrics

Row = dict[str, Any]
LOSS, BLEU, RATE, SPEED, SIZE, ANGLE = PANELS = (
    "loss per token (line: training, smoothed labels; dots: dev)",
    "dev BLEU",
    "learning rate",
    "target tokens per second",
    "target tokens per update",
    "gate: last angle in degrees (crosses: discarded)",
)
MOST_POINTS = 400  # a longer curve is drawn as the means of stretches


def plot_runs(runs: Sequence[Path], out: Path, x_axis: str = "update") -> None:
    figure = extras.require("matplotlib.figure", "plot").Figure((14, 7.5), layout="constrained")
    file_format = out.suffix[1:].lower()
    if file_format not in ("png", "svg", "pdf"):
        raise InputError(f"cannot tell the format of {out}; end its name in .png, .svg or .pdf")
    axes = dict(zip(PANELS, figure.subplots(2, 3, sharex=True).flat, strict=True))
    for index, run in enumerate(runs):
        try:
            rows = read_metrics(run / "metrics.jsonl")
        except OSError:
            rows = []
        if not rows:
            raise InputError(f"{run} has no metrics yet; give the --out folder of 'h5nmt train'")
        colour = f"C{index % 10}"
        axes[RATE].plot([], [], color=colour, label=str(run))
        for panel, style, points in _curves(rows):
            xy = [(r["update"] if x_axis == "update" else r["seconds"] / 60, y) for r, y in points]
            if xy:
                stretches = np.array_split(np.array(xy, float), min(len(xy), MOST_POINTS))
                x, y = np.array([stretch.mean(0) for stretch in stretches]).T
                axes[panel].plot(x, y, style, color=colour, linewidth=1, markersize=4)
    for title, panel_axes in axes.items():
        panel_axes.set_title(title, fontsize=10)
        panel_axes.set_xlabel("update" if x_axis == "update" else "minutes of training")
        panel_axes.grid(alpha=0.3)
        panel_axes.tick_params(labelbottom=True)
        if title in (SPEED, SIZE):
            panel_axes.set_ylim(0, 1.1 * max(1, panel_axes.get_ylim()[1]))
    axes[ANGLE].set_visible(bool(axes[ANGLE].lines))
    figure.legend(loc="outside upper center", ncols=min(len(runs), 4))
    with replacing(out) as temporary:
        figure.savefig(temporary, format=file_format, dpi=100)


def _curves(rows: list[Row]) -> Iterator[tuple[str, str, list[tuple[Row, Any]]]]:
    """Each curve's panel, line style and points."""
    updates, discards, validations = (
        [row for row in rows if row["event"] == event]
        for event in ("update", "discard", "validation")
    )
    for panel, key in ((LOSS, "loss"), (RATE, "lr"), (SIZE, "tokens")):
        yield panel, "-", [(row, row[key]) for row in updates]
    speeds = [
        (now, (now["total_tokens"] - then["total_tokens"]) / (now["seconds"] - then["seconds"]))
        for then, now in pairwise(updates)
        if now["seconds"] > then["seconds"]
    ]
    yield SPEED, "-", speeds
    for style, chosen in (("-", updates), ("x", discards)):
        yield ANGLE, style, [(row, row["angles"][-1]) for row in chosen if row.get("angles")]
    for index, name in enumerate(dict.fromkeys(row["set"] for row in validations)):
        chosen, marker = [row for row in validations if row["set"] == name], "os^D"[index % 4]
        yield LOSS, marker, [(row, row["loss"]) for row in chosen]
        yield BLEU, f"{marker}-", [(row, row["bleu"]) for row in chosen]
