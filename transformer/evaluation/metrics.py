"""Metrics: sacreBLEU's, plain functions of the lines, and users' own."""

import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, Protocol

import numpy as np
from sacrebleu.metrics import base
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.ter import TER
from sacrebleu.significance import PairedTest

from .. import registry
from ..errors import InputError
from ..log import log, progress_bar
from .examples import EvalSet

DEFAULT_METRICS = ("bleu", "chrf", "ter")
TEXT_METRICS = ("bleu", "chrf", "chrf++", "ter", "accuracy")
DISPLAY_NAMES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}
RESAMPLES = 1_000  # of a paired bootstrap
SLOW_TER_WORDS = 200  # from which one line can take seconds
Hypotheses = Sequence[str]


class Metric(Protocol):
    """A score of a whole set of outputs."""

    @property
    def signature(self) -> str:
        """How the last score was computed, or what it means. It may be empty."""

    def score(self, hypotheses: Hypotheses, examples: EvalSet) -> float: ...

    def p_values(self, systems: Sequence[Hypotheses], examples: EvalSet) -> list[float]:
        """Test each system after the first against the first, by a paired bootstrap."""


@dataclass
class SacreBleuMetric:
    """One of sacreBLEU's metrics, with sacreBLEU's own significance test."""

    metric: base.Metric

    @property
    def signature(self) -> str:
        return str(self.metric.get_signature())

    def score(self, hypotheses: Hypotheses, examples: EvalSet) -> float:
        references: Any = examples.reference_columns()
        return float(self.metric.corpus_score(hypotheses, references).score)

    def p_values(self, systems: Sequence[Hypotheses], examples: EvalSet) -> list[float]:
        logging.getLogger("sacrebleu").setLevel(logging.WARNING)
        named = [(str(number), lines) for number, lines in enumerate(systems)]
        references: Any = examples.reference_columns()
        columns: Any = PairedTest(named, {"metric": self.metric}, references, "bs", RESAMPLES)()[1]
        (results,) = (column for name, column in columns.items() if name != "System")
        baseline, *others = results
        # The test counts resamples that differ by more than was seen, so equal scores look rare.
        return [1.0 if other.score == baseline.score else float(other.p_value) for other in others]


@dataclass
class FunctionMetric:
    """Any function of the hypotheses and their examples."""

    function: Callable[[Hypotheses, EvalSet], float]
    signature: str = ""

    def score(self, hypotheses: Hypotheses, examples: EvalSet) -> float:
        return float(self.function(hypotheses, examples))

    def p_values(self, systems: Sequence[Hypotheses], examples: EvalSet) -> list[float]:
        """Apply sacreBLEU's test, scoring each resample anew."""

        def gaps_to_first(rows: Sequence[int]) -> np.ndarray:
            sample = examples.take(rows)
            scores = [self.score([lines[row] for row in rows], sample) for lines in systems]
            return np.abs(np.subtract(scores[1:], scores[0]))

        count = len(examples)
        observed = gaps_to_first(range(count))
        if not observed.any():
            return [1.0] * len(observed)
        generator = np.random.default_rng(0)
        gaps = np.zeros((RESAMPLES, len(observed)))
        with progress_bar("bootstrap", " resamples", total=RESAMPLES, delay=1) as bar:
            for index in range(RESAMPLES):
                gaps[index] = gaps_to_first(generator.integers(count, size=count).tolist())
                bar.update()
        larger = np.sum(gaps - gaps.mean(axis=0) > observed, axis=0)
        return np.where(observed, (larger + 1) / (RESAMPLES + 1), 1.0).tolist()


def display_name(metric: str) -> str:
    return DISPLAY_NAMES.get(metric, metric)


def text_metric(name: str, tokenize: str) -> Metric:
    """Return the metric of that name for written text. `tokenize` is BLEU's tokenizer."""
    if tokenize not in BLEU.TOKENIZERS:
        choices = ", ".join(BLEU.TOKENIZERS)
        raise InputError(f"unknown BLEU tokenizer {tokenize!r}; choose from {choices}")
    match name:
        case "bleu":
            return SacreBleuMetric(_bleu(tokenize))
        case "chrf":
            return SacreBleuMetric(CHRF())
        case "chrf++":
            return SacreBleuMetric(CHRF(word_order=2))
        case "ter":
            return SacreBleuMetric(_CachedTer(unspaced=tokenize in ("zh", "char", "ja-mecab")))
        case "accuracy":
            return FunctionMetric(_accuracy)
    return registered_metric(name, built_in=TEXT_METRICS)


def registered_metric(name: str, built_in: tuple[str, ...]) -> Metric:
    """Return a user's metric. If there is none, the message lists those `built_in` too."""
    return FunctionMetric(
        partial(_call_registered, name, registry.lookup("metric", name, built_in))
    )


def length_ratio(hypotheses: Hypotheses, examples: EvalSet) -> float:
    """Divide the output's length by the references', in characters other than spaces.

    Several references count by their mean length.
    """

    def length(line: str) -> int:
        return sum(map(len, line.split()))

    rows = zip(*examples.reference_columns(), strict=True)
    expected = sum(fmean(length(line) for line in row if line) for row in rows)
    return sum(map(length, hypotheses)) / expected


def _accuracy(hypotheses: Hypotheses, examples: EvalSet) -> float:
    """Return the percentage of lines that equal one of their references."""
    pairs = zip(hypotheses, examples.references, strict=True)
    right = sum(bool(line) and line in references for line, references in pairs)
    return 100 * right / len(hypotheses)


def _call_registered(
    name: str, function: Callable[..., float], hypotheses: Hypotheses, examples: EvalSet
) -> float:
    """Call a user's function. An example's first reference stands in for its absent ones."""
    columns = examples.reference_columns()
    firsts = [next(filter(None, row), "") for row in zip(*columns, strict=True)]
    references = [
        [line or first for line, first in zip(column, firsts, strict=True)] for column in columns
    ]
    parameter = inspect.signature(function).parameters.get("sources")
    if parameter and examples.sources:
        sources = [list(column) for column in zip(*examples.sources, strict=True)]
        return function(list(hypotheses), references, sources=sources)
    if parameter and parameter.default is parameter.empty:
        raise InputError(f"the metric {name} needs the sources; give them with -i")
    return function(list(hypotheses), references)


def _bleu(tokenize: str) -> BLEU:
    try:
        return BLEU(tokenize=tokenize, force=True)  # force: no warning about tokenised text
    except (ImportError, RuntimeError, OSError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"cannot use the BLEU tokenizer {tokenize!r}: {reason}") from None


class _CachedTer(TER):
    """TER is slow, so this shows progress, and aligns no pair twice for a significance test."""

    def __init__(self, unspaced: bool) -> None:
        super().__init__(normalized=unspaced, asian_support=unspaced)
        self._statistics: dict[tuple[str, str], list[float]] = {}

    def _extract_corpus_statistics(self, hypotheses: Sequence[str], references: Any) -> Any:
        with progress_bar("TER", " lines", total=len(hypotheses), delay=1) as self._bar:
            return super()._extract_corpus_statistics(hypotheses, references)

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: Any) -> list[float]:
        key = hypothesis, repr(ref_kwargs)
        if key not in self._statistics:
            words = len(hypothesis.split())
            if words >= SLOW_TER_WORDS:
                log.info(
                    f"TER: aligning a line of {words:,} words, which is slow; "
                    "--metrics bleu chrf leaves TER out"
                )
            self._statistics[key] = super()._compute_segment_statistics(hypothesis, ref_kwargs)
        self._bar.update()
        return self._statistics[key]
