"""Runs side by side: the settings that differ, the best model's scores, and means over seeds."""

import hashlib
import json
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..config import Config, flatten
from ..errors import InputError
from ..log import log
from ..storage.hdf5 import Reader, interpreting
from .progress import Progress
from .records import Row, read_rows

ALWAYS_SHOWN = ("bleu", "chrf")


class Column(NamedTuple):
    """One figure of a run: a metric on a dev or test set, or a fact about the run itself."""

    set_name: str  # empty for a fact about the run
    key: str


BEST_UPDATE = Column("", "best_update")
MINUTES = Column("", "minutes")
Figures = dict[Column, float]


@dataclass(frozen=True)
class Run:
    """What a run's newest state and its metrics say about it."""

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
    def first_of_each_seed(self) -> list[Run]:
        """The finished runs, without those that repeat a seed."""
        by_seed: dict[int, Run] = {}
        for run in self.runs:
            if run.finished:
                by_seed.setdefault(run.settings["seed"], run)
        return list(by_seed.values())

    @property
    def averaged(self) -> list[Run]:
        """The runs that make the group's mean. One alone makes none."""
        runs = self.first_of_each_seed
        return runs if len(runs) > 1 else []


class Comparison:
    """Reads several runs, and warns of those whose figures cannot be compared or averaged.

    Args:
        folders: The runs.
        metrics: The scores to show. By default each run's `validation.metric`, BLEU and chrF.
    """

    def __init__(self, folders: Sequence[Path], metrics: Sequence[str] = ()) -> None:
        self.runs = [_read_run(folder) for folder in folders]
        self.differing = _differing_keys(self.runs)
        chosen_metrics = [run.settings["validation.metric"] for run in self.runs]
        self.metrics = _distinct(metrics or [*chosen_metrics, *ALWAYS_SHOWN])
        self.groups = _grouped(self.runs, [key for key in self.differing if key != "seed"])
        self._check_recorded(metrics)
        self._warn_of_runs_in_no_mean()
        self._warn_of_other_signatures()

    def figures(self, run: Run) -> Figures:
        """Return the best model's scores on each set, its update, and the run's minutes."""
        figures: Figures = {}
        for set_name, row in run.scores.items():
            for metric in self.metrics:
                if isinstance(row.get(metric), int | float):
                    figures[Column(set_name, metric)] = row[metric]
        if run.best_update is not None:
            figures[BEST_UPDATE] = run.best_update
        figures[MINUTES] = run.minutes
        return figures

    def mean_and_deviation(self, runs: Sequence[Run]) -> tuple[Figures, Figures]:
        """Return the mean and the sample's deviation of each figure that all of `runs` have."""
        by_run = [self.figures(run) for run in runs]
        means: Figures = {}
        deviations: Figures = {}
        for column in by_run[0]:
            values = [figures[column] for figures in by_run if column in figures]
            if len(values) == len(runs):
                means[column] = statistics.fmean(values)
                deviations[column] = statistics.stdev(values)
        return means, deviations

    def as_dict(self) -> dict[str, Any]:
        """Return what `h5nmt compare --json` prints."""
        runs = [self._run_as_dict(run) for group in self.groups for run in group.runs]
        means = [self._mean_as_dict(group.averaged) for group in self.groups if group.averaged]
        return {"runs": runs, "means": means}

    def _run_as_dict(self, run: Run) -> dict[str, Any]:
        settings = {key: run.settings[key] for key in self.differing if key in run.settings}
        facts = {"run": run.name, "finished": run.finished, "settings": settings}
        return facts | _nested(self.figures(run))

    def _mean_as_dict(self, runs: Sequence[Run]) -> dict[str, Any]:
        means, deviations = self.mean_and_deviation(runs)
        names = [run.name for run in runs]
        return {"runs": names, "mean": _nested(means), "deviation": _nested(deviations)}

    def _check_recorded(self, metrics: Sequence[str]) -> None:
        """Refuse a metric that no run has, and list those that they have."""
        recorded = _distinct(
            key
            for run in self.runs
            for row in run.scores.values()
            for key, value in row.items()
            if isinstance(value, int | float)
        )
        for metric in metrics:
            if metric not in (*recorded, BEST_UPDATE.key, MINUTES.key):
                names = [key for key in recorded if key not in _NOT_SCORES]
                remedy = f"choose from {', '.join(names)}" if names else "none has been validated"
                raise InputError(f"no run has a score named {metric!r}; {remedy}")

    def _warn_of_runs_in_no_mean(self) -> None:
        for group in self.groups:
            counted = {id(run) for run in group.first_of_each_seed}
            for run in group.runs:
                if not run.finished:
                    log.warning(
                        f"{run.name} has not finished; its figures are those of its last state, "
                        "and are in no mean"
                    )
                elif id(run) not in counted:
                    log.warning(f"{run.name} repeats a run's settings and seed, so is in no mean")

    def _warn_of_other_signatures(self) -> None:
        if "bleu" not in self.metrics:
            return
        signatures_by_set: dict[str, set[str]] = defaultdict(set)
        for run in self.runs:
            for set_name, row in run.scores.items():
                if "signature" in row:
                    signatures_by_set[set_name].add(row["signature"])
        for set_name, signatures in signatures_by_set.items():
            if len(signatures) > 1:
                log.warning(
                    f"these runs' BLEU is not comparable, as its signatures on {set_name} are "
                    + " and ".join(sorted(signatures))
                )


_NOT_SCORES = ("update", "epoch", "beam", "total_tokens", "seconds")


def _read_run(folder: Path) -> Run:
    states = sorted((folder / "states").glob("update-*.h5"))
    if not states:
        raise InputError(f"{folder} has no state; give the --out folder of 'h5nmt train'")
    with Reader(states[-1], "state") as state, interpreting(state.path):
        progress = Progress(**state.meta["progress"])
        data_identity = json.dumps(state.meta["data"], sort_keys=True)
        settings = {"data": hashlib.sha256(data_identity.encode()).hexdigest()[:8]}
        settings |= _with_newer_defaults(flatten(state.meta["config"]))
    return Run(
        name=str(folder),
        settings=settings,
        finished=progress.concluded,
        best_update=progress.best_update,
        minutes=progress.seconds / 60,
        scores=_best_scores(folder, progress),
    )


def _with_newer_defaults(saved: dict[str, Any]) -> dict[str, Any]:
    """Add the defaults of settings that are newer than the run, and that its kind of model has."""
    defaults = Config().flat()
    if saved.get("model.kind", "transformer") != "transformer":
        defaults = {key: value for key, value in defaults.items() if not key.startswith("model.")}
    return defaults | saved


def _best_scores(folder: Path, progress: Progress) -> dict[str, Row]:
    """Return the rows of the best model's dev and test scores, by set."""
    best_update = progress.best_update
    scores = {
        row["set"]: row
        for row in read_rows(folder)
        if row["event"] in ("validation", "test") and row["update"] == best_update
    }
    if not scores and best_update is not None and progress.score_at(best_update) is not None:
        metrics = folder / "metrics.jsonl"
        log.warning(f"{metrics} lacks the scores of update {best_update:,}, the best")
    return scores


def _differing_keys(runs: Sequence[Run]) -> list[str]:
    keys = _distinct(key for run in runs for key in run.settings)
    return [key for key in keys if len({_fingerprint(run, [key]) for run in runs}) > 1]


def _grouped(runs: Sequence[Run], keys: Sequence[str]) -> list[Group]:
    """Group the runs that agree in the settings `keys`."""
    groups: dict[str, Group] = {}
    for run in runs:
        groups.setdefault(_fingerprint(run, keys), Group([])).runs.append(run)
    return list(groups.values())


def _fingerprint(run: Run, keys: Sequence[str]) -> str:
    """Return text that is equal for runs that agree in the settings `keys`."""
    values = []
    for key in keys:
        value = run.settings.get(key)
        if isinstance(value, float) and value.is_integer():  # 200.0 is 200
            value = int(value)
        values.append(value)
    return json.dumps(values, sort_keys=True)


def _nested(figures: Figures) -> dict[str, Any]:
    """Put the scores under `scores` and their set's name, and the run's own figures beside it."""
    nested: dict[str, Any] = {"scores": {}}
    for column, value in figures.items():
        if column.set_name:
            nested["scores"].setdefault(column.set_name, {})[column.key] = value
        else:
            nested[column.key] = value
    return nested


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
