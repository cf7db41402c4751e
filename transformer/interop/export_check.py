"""Comparing an export with its model: agreement, size and speed."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..backends import choose_backend
from ..data.dataset import DataSet
from ..errors import InputError, RunError
from ..evaluation.examples import EvalSet
from ..evaluation.scorer import Scorer
from ..log import WarningCounter
from ..model.file import Model
from ..text.directions import Languages
from ..translation import loading
from ..translation.plausibility import MAX_SCORED_CHARACTERS, are_plausible
from ..translation.timing import Timing, measure
from ..translation.translator import Translator
from ..vocabulary.base import Vocabularies, Vocabulary

DEV_LINES = 200
MADE_UP_LINES = 10
MADE_UP_PIECES = 8  # in a line
# Of a token's log-probability, on average. Rounding to int8 changes it by a few hundredths.
MAX_DIFFERENCE = 0.5
MAX_CHRF_LOSS = 3.0  # by a shortlist. One from all the training data costs well under a point


class DevLines(NamedTuple):
    """The lines that an export is checked on."""

    sources: list[str]
    references: list[list[str]]  # a list for each reference; none if the sources are made up
    tag: str = ""
    languages: Languages | None = None


def read_dev_lines(folder: Path | None, vocabularies: Vocabularies) -> DevLines:
    """Read the start of a data set's first dev set. Without one, make some lines up."""
    if folder:
        with DataSet(folder) as data:
            if data.task != "generation" or len(data.vocabularies.sources) != 1:
                raise InputError(f"{folder} does not hold pairs of a source and its translation")
            for dev in data.held_out("dev"):
                sources, *references = (side[:DEV_LINES] for side in dev.text())
                return DevLines(sources, references, dev.tag, dev.languages)
    return DevLines(_made_up_lines(vocabularies.sources[0]), [])


def check_export(model: Model, folder: Path, dev: DevLines, has_shortlist: bool) -> list[str]:
    """Translate some lines with a model and its export in `folder`, and return a report's lines.

    Raises:
        RunError: If the export computes something else than the model.
        InputError: If its shortlist spoils its translations.
    """
    lines = dev.sources
    backend = choose_backend("cpu", "fp32", threads=1)
    with backend.working():
        original = Translator.from_models([model], loading.speed_up([model], backend))
        export = Translator.load(folder, threads=1)
        if export.directions:
            languages = dev.languages or export.directions[0]
            original = original.in_direction(*languages)
            export = export.in_direction(*languages)
        timings = [measure(translator, lines, tag=dev.tag) for translator in (original, export)]
        difference = _score_difference(original, export, dev, timings[0].translations)
    if not difference <= MAX_DIFFERENCE:
        raise RunError(
            f"the export's log-probabilities differ from the model's by {difference:.2f} a token, "
            "so it was not kept; CTranslate2 cannot compute this model, or not in int8"
        )
    if has_shortlist and dev.references:
        pieces = len(model.network.vocabularies.target)
        _check_shortlist(export, dev, timings[0].translations, pieces)

    same = sum(map(str.__eq__, timings[0].translations, timings[1].translations))
    kind = "dev lines" if dev.references else "made-up lines (--check DATA takes its dev lines)"
    report = [
        f"checked on {len(lines):,} {kind}: {same:,} translations are the same, "
        f"and a token's log-probability differs by {difference:.3f}"
    ]
    weights = model.network.weights().values()
    sizes = [
        sum(weight.nbytes for weight in weights),
        sum(file.stat().st_size for file in folder.iterdir()),
    ]
    for name, size, timing in zip(("model", "export"), sizes, timings, strict=True):
        figures = [f"{size / 1e6:,.1f} MB", _speed(timing)]
        if dev.references:
            figures.insert(0, f"BLEU {_quality('bleu', timing.translations, dev, export):.1f}")
        report.append(f"{name}: {', '.join(figures)}")
    return report


def _check_shortlist(export: Translator, dev: DevLines, expected: list[str], pieces: int) -> None:
    """Refuse a shortlist from the wrong data. `expected` are the model's translations of `dev`."""
    advice = "give --shortlist all the data that the model was trained on, or leave it out"
    if not are_plausible(export, dev.sources, dev.references[0], tag=dev.tag, pieces=pieces):
        raise InputError(
            "the model predicts the dev references no better than by guessing, so the data "
            f"seems to be in the other direction, or in other languages; {advice}"
        )
    # In a batch, the other lines' lists would make up for what a line's own lacks.
    singly = export.translate(
        dev.sources, tag=dev.tag, batch_tokens=1, warnings=WarningCounter.silent()
    )
    before = _quality("chrf", expected, dev, export)
    after = _quality("chrf", singly, dev, export)
    if before - after > MAX_CHRF_LOSS:
        raise InputError(
            f"with this shortlist, the chrF of single dev lines falls from {before:.1f} to "
            f"{after:.1f}, so the export was not kept; {advice}"
        )


def _quality(metric: str, translations: list[str], dev: DevLines, export: Translator) -> float:
    """Score translations of the dev lines against their references."""
    examples = EvalSet.from_columns(list(map(export.detokenize, dev.references)))
    scorer = Scorer.for_text(export.bleu_tokenizer, [metric])
    return float(scorer.score(translations, examples)[metric])


def _made_up_lines(vocabulary: Vocabulary) -> list[str]:
    """String together random pieces, of those that are words."""
    texts = vocabulary.decode([[token] for token in range(len(vocabulary))])
    words = [text for text in texts if text.isalpha()] or [text for text in texts if text.strip()]
    drawn = np.random.default_rng(0).choice(words, (MADE_UP_LINES, MADE_UP_PIECES))
    return [" ".join(line) for line in drawn]


def _score_difference(
    original: Translator, export: Translator, dev: DevLines, targets: Sequence[str]
) -> float:
    """Return by how much the two differ in a line's mean log-probability, on average."""
    sources = [line[:MAX_SCORED_CHARACTERS] for line in dev.sources]
    targets = [line[:MAX_SCORED_CHARACTERS] for line in targets]
    means = []
    for translator in (original, export):
        scored = translator.score(sources, targets, tag=dev.tag, warnings=WarningCounter.silent())
        means.append([target.score for target in scored])
    return float(np.abs(np.diff(means, axis=0)).mean())


def _speed(timing: Timing) -> str:
    return (
        f"{timing.lines_per_second:,.0f} lines/s on one thread, "
        f"{1000 * timing.seconds_per_line:,.1f} ms for a single line"
    )
