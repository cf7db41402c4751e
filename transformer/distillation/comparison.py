"""Measuring a teacher and its student side by side, each with its own search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..data.dataset import DataSet, StoredCorpus
from ..evaluation.examples import EvalSet
from ..evaluation.scorer import Scorer
from ..log import WarningCounter
from ..translation import timing
from ..translation.translator import Translator
from .teacher import Teacher, model_files

ForCorpus = Callable[[StoredCorpus], tuple[Translator, str]]  # its translator, and its tag


@dataclass(frozen=True)
class Figures:
    """How good, how large and how fast a model or an ensemble is.

    Attributes:
        beam: The width of its search.
        bleu: Its BLEU on each dev and test set, by the set's name.
        megabytes: The size of its files; None for a model from the hub.
        lines_per_second: Over the first dev set, in batches.
        latency_ms: For one of that set's lines on its own.
    """

    beam: int
    bleu: dict[str, float]
    megabytes: float | None
    lines_per_second: float
    latency_ms: float


def compare(teacher: Teacher, student: Translator, file: Path, data: DataSet) -> dict[str, Figures]:
    """Measure the teacher, and the student that was loaded from `file`, on the held-out sets."""

    def as_teacher(corpus: StoredCorpus) -> tuple[Translator, str]:
        return teacher.translator_for(corpus), teacher.known_tag(corpus.tag)

    def as_student(corpus: StoredCorpus) -> tuple[Translator, str]:
        return student.in_direction(*corpus.languages or ()), corpus.tag

    scorers = {
        split.name: Scorer.for_text(as_student(split.corpora[0])[0].bleu_tokenizer, ["bleu"])
        for split in [*data.held_out("dev"), *data.held_out("test")]
    }
    teacher_files = [path for name in teacher.models for path in model_files(name)]
    return {
        "teacher": _measure(as_teacher, teacher_files, data, scorers),
        "student": _measure(as_student, [file], data, scorers),
    }


def _measure(
    for_corpus: ForCorpus, files: Sequence[Path], data: DataSet, scorers: dict[str, Scorer]
) -> Figures:
    dev = data.held_out("dev")[0]
    translator, tag = for_corpus(dev.corpora[0])
    timed = timing.measure(translator, dev.text()[0], tag=tag)

    bleu = {}
    for name, scorer in scorers.items():
        split = data.splits[name]
        translator, tag = for_corpus(split.corpora[0])
        sources, *references = split.text()
        if split is dev:
            hypotheses = timed.translations
        else:
            hypotheses = translator.translate(sources, tag=tag, warnings=WarningCounter.silent())
        examples = EvalSet.from_columns(references)
        bleu[name] = scorer.score(hypotheses, examples)["bleu"]
    return Figures(
        beam=translator.info.decode.beam,
        bleu=bleu,
        megabytes=sum(file.stat().st_size for file in files) / 1e6 if files else None,
        lines_per_second=timed.lines_per_second,
        latency_ms=1000 * timed.seconds_per_line,
    )
