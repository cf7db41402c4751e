"""Runs side by side: the settings that differ, the best model's scores, and means over seeds."""

import hashlib
import json
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..config import Config, flatten
from ..errors import InputError
from ..log import log
from ..storage.hdf5 import Reader, interpreting
from .progress import Progress
from .records import Row, read_rows

ALWAYS_SHOWN = ("bleu", "chrf")
Figures = dict[tuple[str, str], float]  # by set and metric; the set is "" for the run's own


@dataclass(frozen=True)
class Run:
    name: str
    settings: dict[str, Any]  # with `data`, a digest of the training and dev sets
    finished: bool
    best_update: int | None
    minutes: float
    scores: dict[str, Row]  # of the best model, by set


@dataclass(frozen=True)
class Group:
    """Runs that differ in nothing but their seed."""

    runs: list[Run]

    @property
    def averaged(self) -> list[Run]:
        """The finished runs, if there are several; of those that share a seed, the first."""
        by_seed: dict[int, Run] = {}
        for run in self.runs:
            if run.finished:
                by_seed.setdefault(run.settings["seed"], run)
        return list(by_seed.values()) if len(by_seed) > 1 else []


class Comparison:
    def __init__(self, folders: Sequence[Path], metrics: Sequence[str] = ()) -> None:
        runs = [_read_run(folder) for folder in folders]
        keys = _distinct(key for run in runs for key in run.settings)
        self.differing = [key for key in keys if len({_text(run, [key]) for run in runs}) > 1]
        chosen = [run.settings["validation.metric"] for run in runs]
        self.metrics = _distinct(metrics or [*chosen, *ALWAYS_SHOWN])
        groups: dict[str, Group] = {}
        for run in runs:
            unseeded = _text(run, [key for key in self.differing if key != "seed"])
            groups.setdefault(unseeded, Group([])).runs.append(run)
        self.groups = list(groups.values())

        recorded = {metric for run in runs for _, metric in self.figures(run)}
        if unknown := [name for name in metrics if name not in recorded]:
            raise InputError(
                f"no run has a score named {unknown[0]!r}; a run records loss, perplexity, error, "
                "bleu, chrf, length_ratio and its validation.metric"
            )
        self._warn(runs)

    def figures(self, run: Run) -> Figures:
        found = {
            (name, metric): row[metric]
            for name, row in run.scores.items()
            for metric in self.metrics
            if isinstance(row.get(metric), int | float)
        }
        best = {("", "best_update"): run.best_update} if run.best_update else {}
        return found | best | {("", "minutes"): run.minutes}

    def mean_and_deviation(self, runs: Sequence[Run]) -> tuple[Figures, Figures]:
        """Of the figures that all of `runs` have. The deviation is the sample's."""
        each = [self.figures(run) for run in runs]
        shared = {key: [f[key] for f in each] for key in each[0] if all(key in f for f in each)}
        return (
            {key: statistics.fmean(values) for key, values in shared.items()},
            {key: statistics.stdev(values) for key, values in shared.items()},
        )

    def _warn(self, runs: Sequence[Run]) -> None:
        for group in self.groups:
            seeds = set()
            for run in group.runs:
                if not run.finished:
                    log.warning(
                        f"{run.name} has not finished; its figures are those of its last state, "
                        "and are in no mean"
                    )
                elif run.settings["seed"] in seeds:
                    log.warning(f"{run.name} repeats a run's settings and seed, so is in no mean")
                else:
                    seeds.add(run.settings["seed"])
        signatures = {
            (name, row.get("signature")) for run in runs for name, row in run.scores.items()
        }
        if "bleu" in self.metrics and len(signatures) > len(dict(signatures)):
            listed = " and ".join(sorted({str(signature) for _, signature in signatures}))
            log.warning(f"these runs' BLEU is not comparable, as its signatures are {listed}")


def _read_run(folder: Path) -> Run:
    states = sorted((folder / "states").glob("update-*.h5"))
    if not states:
        raise InputError(f"{folder} has no state; give the --out folder of 'h5nmt train'")
    with Reader(states[-1], "state") as state, interpreting(state.path):
        saved, progress = flatten(state.meta["config"]), Progress(**state.meta["progress"])
        data = hashlib.sha256(json.dumps(state.meta["data"], sort_keys=True).encode()).hexdigest()
    # A setting newer than the run has its default there, if it is one of that kind of model.
    own_kind = saved.get("model.kind", "transformer") != "transformer"
    defaults = {
        key: value
        for key, value in Config().flat().items()
        if not (own_kind and key.startswith("model."))
    }
    best = next(iter(progress.ranking()), None)
    scores = {
        row["set"]: row
        for row in read_rows(folder)
        if row["event"] in ("validation", "test") and row["update"] == best
    }
    if not scores and any(merit is not None for _, merit, _ in progress.validations):
        log.warning(f"{folder / 'metrics.jsonl'} lacks the scores of update {best:,}, the best")
    settings = {"data": data[:8]} | defaults | saved
    finished = progress.concluded_position == progress.position
    return Run(str(folder), settings, finished, best, progress.seconds / 60, scores)


def _text(run: Run, keys: Sequence[str]) -> str:
    """Equal for equal settings; 200 and 200.0 are one value."""
    values = [run.settings.get(key) for key in keys]
    whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
    return json.dumps(whole, sort_keys=True)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
