"""sacreBLEU's metrics, with the checks that it leaves out; accuracy; and users' own metrics."""

import logging
import re
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.ter import TER
from sacrebleu.significance import PairedTest

from .. import registry
from ..errors import InputError
from ..log import log, progress_bar
from ..text.lines import is_blank

DEFAULT_METRICS = ("bleu", "chrf", "ter")
DISPLAY_NAMES = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++", "ter": "TER"}
RESAMPLES = 1_000
SLOW_TER_WORDS = 200  # from which one line can take seconds
References = Sequence[Sequence[str]]  # for each set, a line for each hypothesis
Measure = Callable[[list[str], list[list[str]]], float]
_TOKENIZERS = {
    "zh": ["zh", "zho", "chi", "cmn", "yue", "wuu"],
    # Other scripts without spaces. sacreBLEU's own choice for Japanese needs MeCab installed.
    "char": ["ja", "jpn", "th", "tha", "lo", "lao", "km", "khm", "my", "mya", "bo", "bod"],
}
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_HANGUL = re.compile("[\uac00-\ud7a3]")


def display_name(metric: str) -> str:
    return DISPLAY_NAMES.get(metric, metric)


def tokenizer_for(language: str | None) -> str:
    """The BLEU tokenizer for a language code such as `de`, `zh-CN` or `jpn_Jpan`."""
    primary = re.split("[-_]", (language or "").lower())[0]
    return next((name for name, codes in _TOKENIZERS.items() if primary in codes), "13a")


def bleu_problem(tokenize: str, references: Sequence[str]) -> str | None:
    """Why BLEU would say nothing about these references, if it would not."""
    text = "".join(references)
    if tokenize == "13a" and len(_UNSPACED.findall(text)) > len(text) / 2:
        return "the references have no spaces, so BLEU is near 0 unless its tokenizer is zh or char"
    if tokenize == "13a" and len(_HANGUL.findall(text)) > len(text) / 3:
        return (
            "the references are Korean, for which sacreBLEU chooses the tokenizer ko-mecab; as "
            "that needs MeCab (pip install 'sacrebleu[ko]'), h5nmt takes 13a unless told, and "
            "BLEU is lower than published figures"
        )
    if tokenize in ("13a", "none") and all(len(line.split()) < 4 for line in references):
        return "no reference has four words, so BLEU is near 0; chrF suits such text"
    return None


def accuracy(hypotheses: list[str], references: list[list[str]]) -> float:
    """The percentage of lines that equal one of their references."""
    rows = zip(hypotheses, *references, strict=True)
    return 100 * sum(hypothesis in right for hypothesis, *right in rows) / len(hypotheses)


def _length_ratio(hypotheses: list[str], references: list[list[Any]]) -> float:
    """In characters other than spaces, as chrF counts. Several references count by their mean."""

    def length(line: str) -> int:
        return sum(map(len, line.split()))

    rows = zip(*references, strict=True)
    expected = sum(fmean(length(line) for line in row if line) for row in rows)
    return sum(map(length, hypotheses)) / expected


class _PatientTer(TER):
    """TER is slow, so this shows progress, and aligns no pair twice for a significance test."""

    def __init__(self, unspaced: bool) -> None:
        super().__init__(normalized=unspaced, asian_support=unspaced)
        self._known: dict[tuple[str, str], list[float]] = {}

    def _extract_corpus_statistics(self, hypotheses: Sequence[str], references: Any) -> Any:
        with progress_bar("TER", " lines", total=len(hypotheses), delay=1) as self._bar:
            return super()._extract_corpus_statistics(hypotheses, references)

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: Any) -> list[float]:
        key = hypothesis, repr(ref_kwargs)
        if key not in self._known:
            if (words := len(hypothesis.split())) >= SLOW_TER_WORDS:
                log.info(
                    f"TER: aligning a line of {words:,} words, which is slow; "
                    "--metrics bleu chrf leaves TER out"
                )
            self._known[key] = super()._compute_segment_statistics(hypothesis, ref_kwargs)
        self._bar.update()
        return self._known[key]


class Scorer:
    """Scores hypotheses against one or more reference sets, each with a line per hypothesis.

    A blank reference is an absent one, and a line that has none at all is not scored.
    """

    def __init__(self, tokenize: str, metrics: Sequence[str] = DEFAULT_METRICS) -> None:
        if tokenize not in BLEU.TOKENIZERS:
            choices = ", ".join(BLEU.TOKENIZERS)
            raise InputError(f"unknown BLEU tokenizer {tokenize!r}; choose from {choices}")
        makers: dict[str, Callable[[], Metric]] = {
            "bleu": lambda: _bleu(tokenize),
            "chrf": CHRF,
            "chrf++": lambda: CHRF(word_order=2),
            "ter": lambda: _PatientTer(unspaced=tokenize in ("zh", "char", "ja-mecab")),
        }
        built_in: dict[str, Measure] = {"accuracy": accuracy}
        self._metrics = {name: makers[name]() for name in metrics if name in makers}
        self._measures: dict[str, Measure] = {
            name: built_in.get(name) or registry.lookup("metric", name, (*makers, *built_in))
            for name in metrics
            if name not in makers
        }

    def score(self, hypotheses: Sequence[str], references: References) -> dict[str, Any]:
        """Each metric's score, `length_ratio`, sacreBLEU's `signatures`, and BLEU's `signature`."""
        (lines,), given = _with_references([hypotheses], references)
        metrics = self._metrics.items()
        scores: dict[str, Any] = {name: m.corpus_score(lines, given).score for name, m in metrics}
        signatures = {name: str(metric.get_signature()) for name, metric in metrics}
        for name, measure in self._measures.items():
            scores[name] = float(measure(list(lines), _without_gaps(given)))
        scores.setdefault("length_ratio", _length_ratio(lines, given))
        if "bleu" in signatures:
            scores["signature"] = signatures["bleu"]
        return scores | {"signatures": signatures}

    def p_values(
        self, hypotheses: Sequence[str], baseline: Sequence[str], references: References
    ) -> dict[str, float]:
        """For each metric, the paired bootstrap's p-value for a difference between two systems."""
        systems, given = _with_references([baseline, hypotheses], references)
        logging.getLogger("sacrebleu").setLevel(logging.WARNING)
        named = list[tuple[str, Sequence[str]]](zip(("baseline", "system"), systems, strict=True))
        results: Any = PairedTest(named, self._metrics, given, "bs", RESAMPLES)()[1]
        columns = [column for name, column in results.items() if name != "System"]
        # The test counts resamples that differ by more than was seen, so equal scores look rare.
        return {
            name: 1.0 if ours.score == theirs.score else float(ours.p_value)
            for name, (theirs, ours) in zip(self._metrics, columns, strict=True)
        } | {
            name: _bootstrap(name, measure, systems, _without_gaps(given))
            for name, measure in self._measures.items()
        }


def _bleu(tokenize: str) -> BLEU:
    try:
        return BLEU(tokenize=tokenize, force=True)  # force: no warning about tokenised text
    except (ImportError, RuntimeError, OSError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"cannot use the BLEU tokenizer {tokenize!r}: {reason}") from None


def _with_references(
    systems: Sequence[Sequence[str]], references: References
) -> tuple[list[list[str]], list[list[Any]]]:
    """Only the lines that have a reference. The gaps are None, as sacreBLEU wants them."""
    count = len(systems[-1])
    for lines in (*systems, *references):
        if isinstance(lines, str) or len(lines) != count:
            raise InputError(f"there are {count:,} lines but {len(lines):,} references")
    given = [[None if is_blank(line) else line for line in lines] for lines in references]
    kept = [index for index, row in enumerate(zip(*given, strict=True)) if any(row)]
    if not kept:
        raise InputError("there are no lines with a reference to score")
    return _take(systems, kept), _take(given, kept)


def _take(columns: Sequence[Sequence[Any]], rows: Sequence[int]) -> list[list[Any]]:
    return [[column[row] for row in rows] for column in columns]


def _without_gaps(references: list[list[Any]]) -> list[list[str]]:
    """A line's first reference stands in for its absent ones."""
    firsts = [next(filter(None, row)) for row in zip(*references, strict=True)]
    return [
        [line or first for line, first in zip(lines, firsts, strict=True)] for lines in references
    ]


def _bootstrap(
    name: str, measure: Measure, systems: list[list[str]], references: list[list[str]]
) -> float:
    """sacreBLEU's test, for a metric that is a plain function of the lines."""

    def difference(rows: Sequence[int]) -> float:
        first, second = (measure(lines, _take(references, rows)) for lines in _take(systems, rows))
        return abs(float(first) - float(second))

    count, generator = len(systems[0]), np.random.default_rng(0)
    if not (seen := difference(range(count))):
        return 1.0
    differences = np.zeros(RESAMPLES)
    with progress_bar(name, " resamples", total=RESAMPLES, delay=1) as bar:
        for index in range(RESAMPLES):
            differences[index] = difference(generator.integers(count, size=count).tolist())
            bar.update()
    return float(np.sum(differences - differences.mean() > seen) + 1) / (RESAMPLES + 1)
