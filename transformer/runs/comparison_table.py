"""A comparison of runs as a table of text."""

import json
from collections.abc import Sequence

from ..evaluation.metrics import display_name
from .comparison import BEST_UPDATE, MINUTES, Column, Comparison, Figures, Run

DECIMALS = {"best_update": 0, "minutes": 1, "loss": 3, "error": 3, "length_ratio": 3}
DEFAULT_DECIMALS = 2
ABSENT = "-"


def table_lines(comparison: Comparison) -> list[str]:
    """Return a header, a line for each run, and one for the mean of each group of seeds."""
    score_columns = _score_columns(comparison)
    titles = [f"{column.set_name} {display_name(column.key)}" for column in score_columns]
    columns = [*score_columns, BEST_UPDATE, MINUTES]
    keys = comparison.differing

    table = [["run", *keys, *titles, "best update", "minutes"]]
    for group in comparison.groups:
        for run in group.runs:
            name = _printable(run.name) + ("" if run.finished else " (unfinished)")
            settings = [_setting(run, key) for key in keys]
            table.append([name, *settings, *_cells(columns, comparison.figures(run))])
        averaged = group.averaged
        if averaged:
            settings = [ABSENT if key == "seed" else _setting(averaged[0], key) for key in keys]
            cells = _cells(columns, *comparison.mean_and_deviation(averaged))
            table.append([f"mean of {len(averaged)}", *settings, *cells])

    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _score_columns(comparison: Comparison) -> list[Column]:
    """List the scores that any run has, set by set."""
    present = {column for run in comparison.runs for column in comparison.figures(run)}
    set_names = sorted({column.set_name for column in present if column.set_name})
    columns = [Column(name, metric) for name in set_names for metric in comparison.metrics]
    return [column for column in columns if column in present]


def _cells(
    columns: Sequence[Column], values: Figures, deviations: Figures | None = None
) -> list[str]:
    cells = []
    for column in columns:
        decimals = DECIMALS.get(column.key, DEFAULT_DECIMALS)
        if column not in values:
            cells.append(ABSENT)
        elif deviations:
            cells.append(f"{values[column]:.{decimals}f} ± {deviations[column]:.{decimals}f}")
        else:
            cells.append(f"{values[column]:.{decimals}f}")
    return cells


def _setting(run: Run, key: str) -> str:
    """Write a run's setting as `--set` takes it."""
    value = run.settings.get(key, ABSENT)
    return _printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
