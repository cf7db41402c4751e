"""Measuring a teacher and its student side by side, each with its own search."""

import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data.dataset import DataSet
from ..evaluation.examples import EvalSet
from ..evaluation.scorer import Scorer
from ..log import WarningCounter
from ..translation.translator import Translator

SINGLE_LINES = 25  # whose median time is the latency


@dataclass(frozen=True)
class Figures:
    """How good, how large and how fast a model or an ensemble is.

    Attributes:
        beam: The width of its search.
        bleu: Its BLEU on each dev and test set, by the set's name.
        megabytes: The size of its files; None for a model from the hub.
        lines_per_second: Over those sets, in batches.
        latency_ms: The median time of a dev line on its own.
    """

    beam: int
    bleu: dict[str, float]
    megabytes: float | None
    lines_per_second: float
    latency_ms: float


def measure(
    translator: Translator,
    files: Sequence[Path],
    data: DataSet,
    *,
    tags: Mapping[str, str],
    tokenize: str,
) -> Figures:
    """Measure one side of the comparison.

    Args:
        translator: The model or the ensemble.
        files: Those that it was loaded from.
        data: Has the dev and test sets.
        tags: The tag to translate each set with, by its name.
        tokenize: BLEU's tokenizer.
    """

    def timed(lines: list[str], set_name: str) -> tuple[list[str], float]:
        start = time.perf_counter()
        texts = translator.translate(lines, tag=tags[set_name], warnings=WarningCounter.silent())
        return texts, time.perf_counter() - start

    # The single lines go first, as their median does not mind that the first call is slow.
    dev = data.held_out("dev")[0]
    single_seconds = [timed([line], dev.name)[1] for line in dev.text()[0][:SINGLE_LINES]]

    scorer = Scorer.for_text(tokenize, ["bleu"])
    bleu = {}
    lines = 0
    seconds = 0.0
    for split in [*data.held_out("dev"), *data.held_out("test")]:
        sources, *references = split.text()
        hypotheses, set_seconds = timed(sources, split.name)
        examples = EvalSet.from_columns([translator.detokenize(texts) for texts in references])
        bleu[split.name] = scorer.score(hypotheses, examples)["bleu"]
        lines += len(sources)
        seconds += set_seconds
    return Figures(
        beam=translator.info.decode.beam,
        bleu=bleu,
        megabytes=sum(file.stat().st_size for file in files) / 1e6 if files else None,
        lines_per_second=lines / seconds,
        latency_ms=1000 * statistics.median(single_seconds),
    )
