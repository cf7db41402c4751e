"""A request's work for the model, which is done a slice at a time."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..log import WarningCounter
from ..text.lines import is_blank
from ..translation.documents.tag_translation import kept_spans, translate_tagged
from ..translation.documents.tagged_text import TaggedText
from ..translation.translator import SentenceSize
from .directions import Direction

# Work is counted in source tokens, as if all were searched with the usual beam and no constraints.
SENTENCE_WORK = 4  # on top of its tokens
SHORT_WORK = 200  # of a whole job that counts as short
SLICE_WORK = 800
USUAL_BEAM = 5
_LINE = re.compile(r"[^\r\n]*(?:\r\n|[\r\n]|\Z)")


class PlainText:
    """A text with the interface of an HTML `Page`. Its line breaks and indentation stay.

    Args:
        text: As the request has it.
        by_line: Whether each line is translated on its own.
    """

    def __init__(self, text: str, by_line: bool = True) -> None:
        self.texts: list[TaggedText] = []
        self._gaps = [""]  # the white space before each of `texts`, and after the last
        for number, line in enumerate(_LINE.findall(text) if by_line else [text], 1):
            if is_blank(line):
                self._gaps[-1] += line
                continue
            leading, words, trailing = line.partition(line.strip())
            self._gaps[-1] += leading
            self.texts.append(TaggedText(words, number, words))
            self._gaps.append(trailing)

    def with_texts(self, translations: Sequence[str]) -> str:
        """Return the text with each of `texts` replaced by its translation."""
        pairs = zip(self._gaps, [*translations, ""], strict=True)
        return "".join(gap + translation for gap, translation in pairs)


@dataclass(eq=False)
class Segment:
    """A line of plain text, or a paragraph or the like of a page. A slice has whole segments."""

    source: TaggedText
    sentences: Sequence[SentenceSize] = ()
    translations: list[str] = field(default_factory=list)  # the best first

    @property
    def work(self) -> int:
        """Estimate it. A constrained search tries each constraint at each step, in a wider beam."""
        return sum(
            (SENTENCE_WORK + sentence.tokens) * (1 + sentence.constraints)
            for sentence in self.sentences
        )


class Job:
    """The segments of one request.

    Args:
        direction: Its model and options.
        segments: Those that have a translation already are not given to the model.
        is_html: Whether the segments are markup.
        alternatives: How many translations are wanted beside the best.
        max_seconds: The model's time that it may take.

    Attributes:
        done: Resolved when all segments are translated. Cancel it to abandon the job.
        warnings: For the client.
        seconds_left: Of `max_seconds`.
    """

    def __init__(
        self,
        direction: Direction,
        segments: list[Segment],
        *,
        is_html: bool,
        alternatives: int,
        max_seconds: float,
    ) -> None:
        self.direction = direction
        self.segments = segments
        self.is_html = is_html
        self.alternatives = alternatives
        self.max_seconds = max_seconds
        self.seconds_left = max_seconds
        self.done: Future[None] = Future()
        self.warnings: list[str] = []

        untranslated = [segment for segment in segments if not segment.translations]
        self._measure(untranslated)
        self.work = self.weight * sum(segment.work for segment in untranslated)
        # Segments of like size make efficient batches.
        self._pending = deque(sorted(untranslated, key=lambda segment: segment.work))

    @property
    def weight(self) -> int:
        """By how much its alternatives multiply its work. The usual beam holds a few for free."""
        return 1 if self.alternatives < USUAL_BEAM else 2

    @property
    def is_short(self) -> bool:
        """Whether it is done in one slice, which it can share with others."""
        return self.work <= SHORT_WORK

    @property
    def options(self) -> dict[str, Any]:
        """Those of its search."""
        options = dict(self.direction.options)
        if self.alternatives:
            options["nbest"] = 1 + self.alternatives
            options["beam"] = max(options.get("beam") or USUAL_BEAM, options["nbest"])
            if options.get("mbr"):
                options["mbr"] = max(options["mbr"], options["nbest"])
        return options

    def can_join(self, other: "Job") -> bool:
        """Tell whether one search can serve both."""
        same_kind = self.is_html == other.is_html and self.alternatives == other.alternatives
        return self.direction is other.direction and same_kind

    def next_slice(self) -> list[Segment]:
        """Return the segments to translate next. They stay pending until `advance`."""
        segments: list[Segment] = []
        work = 0
        for segment in self._pending:
            work += self.weight * segment.work
            if segments and work > SLICE_WORK:
                break
            segments.append(segment)
        return segments

    def advance(self) -> None:
        """Take note of the segments that are translated now, and finish if all are."""
        while self._pending and self._pending[0].translations:
            self._pending.popleft()
        if not self._pending:
            with suppress(InvalidStateError):  # it has just been cancelled
                self.done.set_result(None)

    def fail(self, error: Exception) -> None:
        """End the job with an error for its client."""
        with suppress(InvalidStateError):
            self.done.set_exception(error)

    def _measure(self, segments: list[Segment]) -> None:
        sources = [segment.source for segment in segments]
        sizes = self.direction.translator.measure(
            [source.text for source in sources],
            protected_spans=[kept_spans(source, source.text) for source in sources],
            **self.options,
        )
        for segment, sentences in zip(segments, sizes, strict=True):
            segment.sentences = sentences


class _JobWarnings(WarningCounter):
    """Gives each warning of a shared search to the job whose segment it is about."""

    def __init__(self, owners: list[Job]) -> None:
        super().__init__()
        self._owners = owners

    def add(self, problem: str, *lines: int, message: str = "") -> None:
        warning = f"a line {problem}"
        for line in lines:
            warnings = self._owners[line - 1].warnings
            if warning not in warnings:
                warnings.append(warning)


def translate_next_slices(jobs: list[Job], between_steps: Callable[[], None]) -> None:
    """Translate the next slice of each job, all in one search.

    Args:
        jobs: Which can all join the first.
        between_steps: Called often meanwhile.
    """
    segments = []
    owners = []
    for job in jobs:
        for segment in job.next_slice():
            segments.append(segment)
            owners.append(job)

    translator = jobs[0].direction.translator
    sources = [segment.source for segment in segments]
    options: dict[str, Any] = jobs[0].options | {
        "line_numbers": range(1, len(segments) + 1),
        "warnings": _JobWarnings(owners),
        "between_steps": between_steps,
    }
    if jobs[0].is_html:
        results = translate_tagged(translator, sources, **options)
    else:
        searched = translator.search([source.text for source in sources], **options)
        results = [[translation.text for translation in nbest] for nbest in searched]

    for segment, translations in zip(segments, results, strict=True):
        segment.translations = translations
    for job in jobs:
        job.advance()
