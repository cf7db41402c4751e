"""The metrics of the tasks that label, from TorchMetrics and SeqScore. All are in percent."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from ... import extras
from ...errors import InputError
from ...evaluation.examples import EvalSet
from ...evaluation.metrics import FunctionMetric, Metric, registered_metric
from ...evaluation.scorer import Scorer
from .entities import ENTITY_TAG
from .examples import Example
from .schemes import Classes, Numbers, Scheme, Tags

_BINARY_LABELS = (["0", "1"], ["false", "true"], ["no", "yes"])  # F1 is that of the second
_TO_BIO = str.maketrans("SUEL", "BBII")


def label_scorer(scheme: Scheme, names: Sequence[str] = ()) -> Scorer:
    """Make a scorer of the metrics `names`, or else of all that suit the task."""
    _torchmetrics()  # report a missing extra before any work
    known = built_in(scheme)
    return Scorer({name: known.get(name) or _registered(name, known) for name in names or known})


def eval_set(examples: Sequence[Example]) -> EvalSet:
    """Return the answers and the texts of examples, for a scorer."""
    answers = [example.answers for example in examples]
    return EvalSet(answers, sources=[example.texts for example in examples])


def built_in(scheme: Scheme) -> dict[str, Metric]:
    """Return the metrics that suit a task, by name. The first is its usual one."""
    labels = scheme.labels.pieces
    if isinstance(scheme, Numbers):
        return {
            "pearson": FunctionMetric(partial(_correlation, "pearson_corrcoef")),
            "spearman": FunctionMetric(partial(_correlation, "spearman_corrcoef")),
        }
    if isinstance(scheme, Classes):
        return {
            "accuracy": FunctionMetric(partial(_class_metric, "accuracy", labels)),
            "f1": _class_f1(labels),
            "matthews": FunctionMetric(partial(_class_metric, "matthews_corrcoef", labels)),
        }
    if isinstance(scheme, Tags):
        metrics: dict[str, Metric] = {}
        if all(map(ENTITY_TAG.fullmatch, labels)):
            metrics["f1"] = FunctionMetric(_entity_f1, "of whole entities")
        metrics["accuracy"] = FunctionMetric(partial(_word_accuracy, labels), "of words")
        return metrics
    return {name: FunctionMetric(partial(_squad_metric, name)) for name in ("f1", "exact_match")}


def _registered(name: str, known: dict[str, Metric]) -> Metric:
    try:
        return registered_metric(name, built_in=())
    except InputError:
        raise InputError(
            f"the metric {name} does not suit this task; choose from {', '.join(known)}, "
            "or name your own code with --import"
        ) from None


def _torchmetrics() -> Any:
    return extras.require("torchmetrics.functional", "transformers")


def _gold(examples: EvalSet) -> list[str]:
    """List the one right output of each example."""
    return [reference for (reference,) in examples.references]


def _class_f1(labels: Sequence[str]) -> Metric:
    if [label.lower() for label in labels] in _BINARY_LABELS:
        function = partial(_class_metric, "f1_score", labels, average="none")
        return FunctionMetric(function, f"of the label {labels[1]}")
    function = partial(_class_metric, "f1_score", labels, average="macro")
    return FunctionMetric(function, "the mean over the labels")


def _class_metric(
    function: str,
    labels: Sequence[str],
    predictions: Sequence[str],
    examples: EvalSet,
    **options: Any,
) -> float:
    """Apply a function of TorchMetrics. Of a score for each class, take the second class's."""
    ids = {label: index for index, label in enumerate(labels)}
    other = len(ids)  # for a label that the model lacks, and an example without a prediction
    predicted = torch.tensor([ids.get(label, other) for label in predictions])
    gold = torch.tensor([ids.get(label, other) for label in _gold(examples)])
    metric = getattr(_torchmetrics(), function)
    values = metric(predicted, gold, task="multiclass", num_classes=other + 1, **options)
    return 100 * float(values[1] if values.ndim else values)


def _word_accuracy(labels: Sequence[str], predictions: Sequence[str], examples: EvalSet) -> float:
    words = EvalSet([(tag,) for tags in _gold(examples) for tag in tags.split()])
    return _class_metric("accuracy", labels, " ".join(predictions).split(), words)


def _entity_f1(predictions: Sequence[str], examples: EvalSet) -> float:
    """Count as conlleval does: an I- that continues nothing begins an entity."""

    def in_bio(lines: Sequence[str]) -> list[list[str]]:
        return [[tag[0].translate(_TO_BIO) + tag[1:] for tag in line.split()] for line in lines]

    scoring = extras.require("seqscore.scoring", "transformers")
    entities, _ = scoring.score_label_sequences(
        in_bio(predictions), in_bio(_gold(examples)), "BIO", repair="conlleval"
    )
    return 100 * float(entities.f1)


def _correlation(function: str, predictions: Sequence[str], examples: EvalSet) -> float:
    def numbers(texts: Sequence[str]) -> torch.Tensor:
        return torch.tensor([float(text or 0) for text in texts], dtype=torch.float64)

    metric = getattr(_torchmetrics(), function)
    with warnings.catch_warnings(action="ignore"):  # of constant values, which correlate by 0 here
        return 100 * float(metric(numbers(predictions), numbers(_gold(examples))).nan_to_num())


def _squad_metric(name: str, predictions: Sequence[str], examples: EvalSet) -> float:
    predicted = [{"id": str(row), "prediction_text": text} for row, text in enumerate(predictions)]
    gold = [
        {"id": str(row), "answers": {"text": answers or [""]}}
        for row, answers in enumerate(examples.references)
    ]
    return float(_torchmetrics().text.squad(predicted, gold)[name])
