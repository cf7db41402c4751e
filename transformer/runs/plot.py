"""Pictures of runs, drawn by matplotlib."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import extras
from ..errors import InputError
from ..evaluation.metrics import display_name
from ..log import log
from ..storage.atomic import replacing
from .curves import Curve, Line, Panel, read_curves
from .records import chosen_metric

FORMATS = ("png", "svg", "pdf")


def plot_runs(
    runs: Sequence[Path], out: Path, x_axis: str = "update", metric: str | None = None
) -> None:
    """Draw the runs into one picture, each in a colour of its own.

    Args:
        runs: Their folders.
        out: The file to write. Its ending gives the format.
        x_axis: `update` or `minutes`.
        metric: The dev score to draw. By default, the first run's `validation.metric`.
    """
    figure = extras.require("matplotlib.figure", "plot").Figure((14, 7.5), layout="constrained")
    file_format = out.suffix[1:].lower()
    if file_format not in FORMATS:
        raise InputError(f"cannot tell the format of {out}; end its name in .png, .svg or .pdf")
    shown_metric = metric or chosen_metric(runs[0])
    panels = dict(zip(Panel, figure.subplots(2, 3, sharex=True).flat, strict=True))

    legend_handles = []
    unscored_runs = []
    for index, run in enumerate(runs):
        curves = read_curves(run, x_axis, shown_metric)
        if not curves:
            raise InputError(f"{run} has no metrics yet; give the --out folder of 'h5nmt train'")
        if all(line.panel != Panel.SCORE for line in curves):
            unscored_runs.append(str(run))
        legend_handles.append(_draw_run(panels, curves, colour=f"C{index % 10}"))

    if unscored_runs:
        problem = f"no validation of {', '.join(unscored_runs)} has a score named {shown_metric!r}"
        if metric and len(unscored_runs) == len(runs):
            raise InputError(f"{problem}; give --metric a key of metrics.jsonl, such as loss")
        log.warning(f"{problem}, so there is no curve of it")

    _label_panels(panels, x_axis, shown_metric)
    _add_legend(figure, legend_handles, runs)
    with replacing(out) as temporary:
        figure.savefig(temporary, format=file_format, dpi=100)


def _draw_run(panels: dict[Panel, Any], curves: dict[Line, Curve], colour: str) -> Any:
    """Draw one run's curves, and return an empty line in its colour for the legend."""
    (handle,) = panels[Panel.RATE].plot([], [], color=colour)
    for line, curve in curves.items():
        x, y = curve.means()
        panels[line.panel].plot(x, y, line.style, color=colour, linewidth=1, markersize=4)
    return handle


def _label_panels(panels: dict[Panel, Any], x_axis: str, metric: str) -> None:
    for panel, axes in panels.items():
        title = f"dev {display_name(metric)}" if panel == Panel.SCORE else panel.value
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set_xlabel("update" if x_axis == "update" else "minutes of training")
        axes.grid(alpha=0.3)
        axes.tick_params(labelbottom=True)
        if panel in (Panel.SPEED, Panel.SIZE):
            _, top = axes.get_ylim()
            axes.set_ylim(0, 1.1 * max(1, top))
    has_gate = bool(panels[Panel.ANGLE].lines)
    panels[Panel.ANGLE].set_visible(has_gate)


def _add_legend(figure: Any, handles: list[Any], runs: Sequence[Path]) -> None:
    # The names come afterwards, as a legend would hide `_run` and take `$a$` for a formula.
    placeholders = ["run"] * len(runs)
    legend = figure.legend(
        handles, placeholders, loc="outside upper center", ncols=min(len(runs), 4)
    )
    for label, run in zip(legend.get_texts(), runs, strict=True):
        label.set(text=str(run), parse_math=False)
