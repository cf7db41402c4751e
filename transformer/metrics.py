"""BLEU, chrF and TER from sacreBLEU, with the checks that it leaves out."""

import logging
import re
from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics.base import Metric
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from sacrebleu.metrics.ter import TER
from sacrebleu.significance import PairedTest

from . import registry
from .errors import InputError

ALL_METRICS = ("bleu", "chrf", "ter")
_TOKENIZERS = {
    "zh": ["zh", "zho", "chi", "cmn", "yue", "wuu"],
    # Other scripts without spaces. sacreBLEU's own choice for Japanese needs MeCab installed.
    "char": ["ja", "jpn", "th", "tha", "lo", "lao", "km", "khm", "my", "mya", "bo", "bod"],
}
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def tokenizer_for(language: str | None) -> str:
    """The BLEU tokenizer for a language code such as `de`, `zh-CN` or `jpn_Jpan`."""
    primary = re.split("[-_]", (language or "").lower())[0]
    return next((name for name, codes in _TOKENIZERS.items() if primary in codes), "13a")


def bleu_problem(tokenize: str, references: Sequence[str]) -> str | None:
    """Why BLEU would say nothing about these references, if it would not."""
    text = "".join(references)
    if tokenize == "13a" and len(_UNSPACED.findall(text)) > len(text) / 2:
        return "the references have no spaces, so BLEU is near 0 unless its tokenizer is zh or char"
    if tokenize in ("13a", "none") and all(len(line.split()) < 4 for line in references):
        return "no reference has four words, so BLEU is near 0; chrF suits such text"
    return None


class Scorer:
    """Scores hypotheses against one or more reference sets, each with a line per hypothesis."""

    def __init__(self, tokenize: str, metrics: Sequence[str] = ALL_METRICS) -> None:
        if tokenize not in BLEU.TOKENIZERS:
            choices = ", ".join(BLEU.TOKENIZERS)
            raise InputError(f"unknown BLEU tokenizer {tokenize!r}; choose from {choices}")
        try:
            bleu = BLEU(tokenize=tokenize, force=True)  # force: no warning about tokenised text
        except (ImportError, RuntimeError, OSError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"cannot use the BLEU tokenizer {tokenize!r}: {reason}") from None
        unspaced = tokenize in ("zh", "char", "ja-mecab")
        ter = TER(normalized=unspaced, asian_support=unspaced)
        known: dict[str, Metric] = {"bleu": bleu, "chrf": CHRF(), "ter": ter}
        self._metrics = {name: known[name] for name in metrics if name in known}
        self._registered = {
            name: registry.lookup("metric", name, tuple(known))
            for name in metrics
            if name not in known
        }

    def score(
        self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]
    ) -> dict[str, Any]:
        """Each metric's score, their `signatures`, and BLEU's again as `signature`."""
        _check_shapes(hypotheses, references)
        metrics = self._metrics.items()
        scores = {name: m.corpus_score(hypotheses, references).score for name, m in metrics}
        signatures = {name: str(metric.get_signature()) for name, metric in metrics}
        for name, score in self._registered.items():
            scores[name] = float(score(list(hypotheses), [list(lines) for lines in references]))
        return scores | {"signature": signatures["bleu"], "signatures": signatures}

    def p_values(
        self,
        hypotheses: Sequence[str],
        baseline: Sequence[str],
        references: Sequence[Sequence[str]],
    ) -> dict[str, float]:
        """For each metric, the paired bootstrap's p-value for a difference between two systems."""
        _check_shapes(hypotheses, [baseline, *references])
        logging.getLogger("sacrebleu").setLevel(logging.WARNING)
        systems = [("baseline", baseline), ("system", hypotheses)]
        results: Any = PairedTest(systems, self._metrics, references, test_type="bs")()[1]
        columns = [column for name, column in results.items() if name != "System"]
        # The test counts resamples that differ by more than was seen, so equal scores look rare.
        return {
            name: 1.0 if ours.score == theirs.score else float(ours.p_value)
            for name, (theirs, ours) in zip(self._metrics, columns, strict=True)
        }


def _check_shapes(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    if not hypotheses:
        raise InputError("there are no lines to score")
    for lines in references:
        if isinstance(lines, str) or len(lines) != len(hypotheses):
            raise InputError(f"there are {len(hypotheses):,} lines but {len(lines):,} references")
