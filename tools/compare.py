"""Print runs' differing settings, best scores and time, with means over seeds."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .evaluate import metric
from .output import show, to_json

if TYPE_CHECKING:
    from transformer.runs.comparison import Comparison, Figures, Run

DECIMALS = {"best_update": 0, "minutes": 1, "loss": 3, "error": 3, "length_ratio": 3}
ABSENT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", type=Path, metavar="RUN")
    add(
        "--metrics",
        nargs="+",
        action="extend",
        type=metric,
        metavar="NAME",
        help="default: each run's validation.metric, bleu and chrf",
    )
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    from transformer.runs.comparison import Comparison

    comparison = Comparison(args.runs, args.metrics or ())
    show(*([to_json(_report(comparison))] if args.json else _aligned(_table(comparison))))


def _report(comparison: "Comparison") -> dict[str, Any]:
    runs, means = [], []
    for group in comparison.groups:
        for each in group.runs:
            settings = {k: each.settings[k] for k in comparison.differing if k in each.settings}
            facts = {"run": each.name, "finished": each.finished, "settings": settings}
            runs.append(facts | _nested(comparison.figures(each)))
        if group.averaged:
            mean, deviation = map(_nested, comparison.mean_and_deviation(group.averaged))
            names = [each.name for each in group.averaged]
            means.append({"runs": names, "mean": mean, "deviation": deviation})
    return {"runs": runs, "means": means}


def _nested(figures: "Figures") -> dict[str, Any]:
    nested: dict[str, Any] = {"scores": {}}
    for (name, key), value in figures.items():
        (nested["scores"].setdefault(name, {}) if name else nested)[key] = value
    return nested


def _table(comparison: "Comparison") -> list[list[str]]:
    from transformer.evaluation.metrics import display_name

    groups, keys = comparison.groups, comparison.differing
    present = {key for group in groups for each in group.runs for key in comparison.figures(each)}
    sets = sorted({name for name, _ in present if name})
    columns = [(name, key) for name in sets for key in comparison.metrics if (name, key) in present]
    titles = [f"{name} {display_name(key)}" for name, key in columns]
    columns += [("", "best_update"), ("", "minutes")]

    def cells(*figures: "Figures") -> list[str]:
        return [
            " ± ".join(f"{f[c]:.{DECIMALS.get(c[1], 2)}f}" for f in figures if c in f) or ABSENT
            for c in columns
        ]

    table = [["run", *keys, *titles, "best update", "minutes"]]
    for group in groups:
        for each in group.runs:
            name = _printable(each.name) + ("" if each.finished else " (unfinished)")
            table.append(
                [name, *(_setting(each, k) for k in keys), *cells(comparison.figures(each))]
            )
        if seeds := group.averaged:
            settings = [ABSENT if key == "seed" else _setting(seeds[0], key) for key in keys]
            summary = cells(*comparison.mean_and_deviation(seeds))
            table.append([f"mean of {len(seeds)}", *settings, *summary])
    return table


def _setting(run: "Run", key: str) -> str:
    """As `--set` takes it."""
    value = run.settings.get(key, ABSENT)
    return _printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
