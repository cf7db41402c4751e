"""`evaluate` for models that label."""

from typing import Any

from ...errors import InputError
from ...log import log
from ..evaluating.job import DEVICE_OPTIONS, READING_OPTIONS, Job, System
from .examples import complete_rows
from .labeller import Labeller
from .metrics import eval_set, label_scorer

LOADING_OPTIONS = (*DEVICE_OPTIONS, "unanswerable")


def evaluate_labellers(job: Job) -> dict[str, Any]:
    """Label a test set with each model, and score the results beside any files of predictions."""
    labellers = {system: _load(job, system) for system in job.models}
    first = labellers[job.models[0]]
    job.allow_only([*READING_OPTIONS, *LOADING_OPTIONS], f"a model for {first.task}")
    scorer = label_scorer(first.scheme, job.metrics)

    reading = job.model_options.reading
    paths = [*job.model_options.input, *job.references]
    reading.check_files([*paths, *job.output_files])
    file = first.open(paths, reading, with_answers=True)
    examples = file.read()
    with file.warnings() as warnings:
        rows = complete_rows(examples, first.task, warnings)
    if not first.scheme.facts.unanswerable and not all(examples[row].answers for row in rows):
        log.warning("some questions have no answer, but this model gives one; see --unanswerable")

    outputs = []
    with job.open_output() as write:
        for system in job.systems:
            if system.is_model:
                with file.warnings() as warnings:
                    predictions = labellers[system].label(examples, warnings)
                outputs.append([prediction.text for prediction in predictions])
            else:
                outputs.append(job.read_output(system.name, len(examples)))
        write(outputs[0])
    gold = eval_set(examples).take(rows)
    return job.report(scorer, [[lines[row] for row in rows] for lines in outputs], gold)


def _load(job: Job, system: System) -> Labeller:
    if len(system.names) > 1:
        raise InputError("models that label make no ensemble; give one, or compare with --systems")
    options = {name: job.options[name] for name in LOADING_OPTIONS if name in job.options}
    return Labeller.load(system.name, **options)
