"""The metrics of the tasks that label, from TorchMetrics and SeqScore. All are in percent."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ... import extras, registry
from ...errors import InputError
from .entities import ENTITY_TAG
from .schemes import Classes, Numbers, Scheme, Tags

Answers = Sequence[Sequence[str]]  # for each example, those that are right
Measure = Callable[[Sequence[str], Answers], float]
_BINARY = (["0", "1"], ["false", "true"], ["no", "yes"])  # F1 is that of the second
_AS_BIO = str.maketrans("SUEL", "BBII")


def _torchmetrics() -> Any:
    return extras.require("torchmetrics.functional", "transformers")


def _of_labels(
    function: str, labels: Sequence[str], ours: Sequence[str], answers: Answers, **options: Any
) -> float:
    ids = {label: index for index, label in enumerate(labels)}
    sides = ours, [answer for (answer,) in answers]
    # An example without text has no prediction, which is a class of its own.
    found = (torch.tensor([ids.get(label, len(ids)) for label in side]) for side in sides)
    measure = getattr(_torchmetrics(), function)
    values = measure(*found, task="multiclass", num_classes=len(ids) + 1, **options)
    return 100 * float(values[1] if values.ndim else values)


def _of_words(labels: Sequence[str], ours: Sequence[str], answers: Answers) -> float:
    right = [(tag,) for (tags,) in answers for tag in tags.split()]
    return _of_labels("accuracy", labels, " ".join(ours).split(), right)


def _of_entities(ours: Sequence[str], answers: Answers) -> float:
    """As conlleval counts: an I- that continues nothing begins an entity."""
    sides = ours, [tags for (tags,) in answers]
    tags = ([[t[0].translate(_AS_BIO) + t[1:] for t in line.split()] for line in s] for s in sides)
    scoring = extras.require("seqscore.scoring", "transformers")
    return 100 * float(scoring.score_label_sequences(*tags, "BIO", repair="conlleval")[0].f1)


def _of_numbers(function: str, ours: Sequence[str], answers: Answers) -> float:
    sides = ours, [answer for (answer,) in answers]
    values = (torch.tensor([float(x or 0) for x in side], dtype=torch.float64) for side in sides)
    with warnings.catch_warnings(action="ignore"):  # of constant values, which correlate by 0 here
        return 100 * float(getattr(_torchmetrics(), function)(*values).nan_to_num())


def _of_spans(key: str, ours: Sequence[str], answers: Answers) -> float:
    found = [{"id": str(at), "prediction_text": text} for at, text in enumerate(ours)]
    right = [{"id": str(at), "answers": {"text": own or [""]}} for at, own in enumerate(answers)]
    return float(_torchmetrics().text.squad(found, right)[key])


def _own(function: Callable[..., float], ours: Sequence[str], answers: Answers) -> float:
    return float(function(list(ours), [[own[0] if own else "" for own in answers]]))


def built_in(scheme: Scheme) -> dict[str, tuple[Measure, str]]:
    """By name, each with a note on its meaning. The first is the task's usual one."""
    labels = scheme.labels.pieces
    if isinstance(scheme, Numbers):
        names = "pearson", "spearman"
        return {name: (partial(_of_numbers, f"{name}_corrcoef"), "") for name in names}
    if isinstance(scheme, Classes):
        is_binary = [label.lower() for label in labels] in _BINARY
        f1 = partial(_of_labels, "f1_score", labels, average="none" if is_binary else "macro")
        return {
            "accuracy": (partial(_of_labels, "accuracy", labels), ""),
            "f1": (f1, f"of the label {labels[1]}" if is_binary else "the mean over the labels"),
            "matthews": (partial(_of_labels, "matthews_corrcoef", labels), ""),
        }
    if isinstance(scheme, Tags):
        has_entities = all(map(ENTITY_TAG.fullmatch, labels))
        entities: dict[str, tuple[Measure, str]] = {"f1": (_of_entities, "of whole entities")}
        return (entities if has_entities else {}) | {
            "accuracy": (partial(_of_words, labels), "of words")
        }
    return {name: (partial(_of_spans, name), "") for name in ("f1", "exact_match")}


class LabelScorer:
    def __init__(self, scheme: Scheme, metrics: Sequence[str] = ()) -> None:
        """Without `metrics`, all that suit the task."""
        _torchmetrics()
        known = built_in(scheme)
        self._measures = {
            name: known.get(name) or _lookup(name, known) for name in metrics or known
        }

    def score(self, predictions: Sequence[str], answers: Answers) -> dict[str, Any]:
        measures = self._measures.items()
        scores = {name: measure(predictions, answers) for name, (measure, _) in measures}
        return scores | {"signatures": {name: note for name, (_, note) in measures if note}}


def _lookup(name: str, known: dict[str, Any]) -> tuple[Measure, str]:
    try:
        return partial(_own, registry.lookup("metric", name)), ""
    except InputError:
        raise InputError(
            f"the metric {name} does not suit this task; choose from {', '.join(known)}, "
            "or name your own code with --import"
        ) from None
