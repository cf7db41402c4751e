"""Scoring output by several metrics, for every task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..errors import InputError
from .examples import EvalSet
from .metrics import DEFAULT_METRICS, Hypotheses, Metric, length_ratio, text_metric


@dataclass(frozen=True)
class Scorer:
    """Applies metrics by name. It leaves out the examples whose references are all blank.

    Attributes:
        metrics: By the keys that their scores get.
        measures_length: Whether the scores include `length_ratio`.
    """

    metrics: Mapping[str, Metric]
    measures_length: bool = False

    @classmethod
    def for_text(cls, tokenize: str, names: Sequence[str] = DEFAULT_METRICS) -> Self:
        """Make a scorer of written text. `tokenize` is BLEU's tokenizer."""
        return cls({name: text_metric(name, tokenize) for name in names}, measures_length=True)

    def score(self, hypotheses: Hypotheses, examples: EvalSet) -> dict[str, Any]:
        """Return each metric's score, their `signatures`, and BLEU's again as `signature`."""
        (hypotheses,), examples = _scorable([hypotheses], examples)
        scores: dict[str, Any] = {
            name: metric.score(hypotheses, examples) for name, metric in self.metrics.items()
        }
        if self.measures_length:
            scores.setdefault("length_ratio", length_ratio(hypotheses, examples))
        signatures = {
            name: metric.signature for name, metric in self.metrics.items() if metric.signature
        }
        if "bleu" in signatures:
            scores["signature"] = signatures["bleu"]
        return scores | {"signatures": signatures}

    def p_values(self, systems: Sequence[Hypotheses], examples: EvalSet) -> list[dict[str, float]]:
        """Test each system after the first against the first, under each metric."""
        systems, examples = _scorable(systems, examples)
        results: list[dict[str, float]] = [{} for _ in systems[1:]]
        for name, metric in self.metrics.items():
            for result, p_value in zip(results, metric.p_values(systems, examples), strict=True):
                result[name] = p_value
        return results


def _scorable(systems: Sequence[Hypotheses], examples: EvalSet) -> tuple[list[Hypotheses], EvalSet]:
    """Keep the examples that have a reference. sacreBLEU would not notice unequal lengths."""
    for hypotheses in systems:
        if len(hypotheses) != len(examples):
            raise InputError(
                f"there are {len(hypotheses):,} lines but {len(examples):,} references"
            )
    rows = examples.scorable_rows()
    if not rows:
        raise InputError("there are no lines with a reference to score")
    return [[hypotheses[row] for row in rows] for hypotheses in systems], examples.take(rows)
