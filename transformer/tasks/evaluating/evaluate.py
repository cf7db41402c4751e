"""The public function `evaluate`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ... import registry
from ...corpus.named import PathName, as_corpora
from ...errors import InputError
from ...model.exported import is_export
from .job import Job, System
from .text import evaluate_files, evaluate_models

Paths = PathName | Sequence[PathName]
# For these options False is a choice. For the others it is the same as leaving them out.
_SWITCHES = ("protect",)


def evaluate(
    *models: PathName,
    input: Paths = (),
    ref: Paths = (),
    hyp: PathName | None = None,
    baseline: Paths = (),
    baseline_text: PathName | None = None,
    systems: Paths = (),
    metrics: str | Sequence[str] = (),
    output: PathName | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Score a model or a file of translations, and return what `h5nmt evaluate --json` prints.

    Args:
        models: A model file, a run or `hf:NAME`. Several make an ensemble.
        input: One file for each source, or a table. Without it, a model reads standard input.
        ref: The files of the references, unless the table has them.
        hyp: A file of translations to score, in place of a model.
        baseline: A model or an ensemble to compare with.
        baseline_text: A file of translations to compare with.
        systems: Further models or files of output. Each is tested against the first system.
        metrics: Their names. The default is BLEU, chrF and TER, or all that suit the model's task.
        output: A file in which to keep the model's output.
        options: The command's other flags, such as `beam`, `tokenize` or `columns`.
    """
    first = _systems(models, hyp)
    rival = _systems(_paths(baseline), baseline_text)
    listed = [System.named(name) for name in _paths(systems)]
    if len(first) > 1 or not (first or listed):
        raise InputError(
            "give either a MODEL to translate with, or translations with --hyp FILE, "
            "or several of them with --systems"
        )
    if len(rival) + bool(listed) > 1:
        raise InputError("give only one of --baseline, --baseline-text and --systems")
    if output and not models:
        raise InputError("--output keeps the output of the MODEL, but none is given; leave it out")

    compared = [*first, *rival, *listed]
    has_model = any(system.is_model for system in compared)
    inputs = _paths(input) or (["-"] if has_model else [])
    job = Job(
        systems=compared,
        comparison="table" if listed else "baseline" if rival else "none",
        references=_paths(ref),
        metrics=list(dict.fromkeys([metrics] if isinstance(metrics, str) else metrics)),
        output=os.fspath(output) if output else None,
        options=_as_flags(options | {"input": inputs}),
    )
    if not has_model:
        return evaluate_files(job)
    task = _common_task(job.models)
    if registry.is_built_in("evaluation", task):
        return registry.lookup("evaluation", task)(job)
    return evaluate_models(job)


def _paths(given: Paths) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [os.fspath(path) for path in given]


def _systems(models: Sequence[PathName], output_file: PathName | None) -> list[System]:
    """List those that are given: the ensemble of `models`, and the one that wrote the file."""
    systems = []
    if models:
        systems.append(System(tuple(_paths(models)), is_model=True))
    if output_file:
        systems.append(System((os.fspath(output_file),), is_model=False))
    return systems


def _as_flags(options: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the options that are set, in the form that the command gives them."""
    flags = {}
    for name, value in options.items():
        is_off = value is False and name not in _SWITCHES
        if not is_off and value not in (None, "", (), []):
            flags[name] = value
    for name in ("format", "encoding"):
        if isinstance(flags.get(name), Mapping):
            flags[name] = [f"{os.fspath(file)}={choice}" for file, choice in flags[name].items()]
        elif isinstance(flags.get(name), str):
            flags[name] = [flags[name]]
    if "memory" in flags:
        flags["memory"] = [corpus.paths for corpus in as_corpora(flags["memory"])]
    if "memory_targets" in flags:
        flags["memory_targets"] = _paths(flags["memory_targets"])
    return flags


def _common_task(models: Sequence[System]) -> str:
    """Return the task of the models, which must all have the same."""
    first, *others = (system.names[0] for system in models)
    task = _task_of(first)
    for name in others:
        if _task_of(name) != task:
            raise InputError(
                f"{first} is a model for {task} but {name} for {_task_of(name)}, "
                "so they cannot be compared"
            )
    return task


def _task_of(name: str) -> str:
    if is_export(name):
        return "generation"
    from ...model.file import task_of  # imports torch, which exports and files do not need

    return task_of(name)
