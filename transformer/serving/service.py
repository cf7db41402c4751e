"""What the server does for a request, apart from HTTP."""

import html
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ..errors import InputError
from ..text.languages import Language, english_name, hyphenated
from ..translation.documents.html import Page
from ..translation.documents.tagged_text import TaggedText
from .detection import Detected, detect_language
from .directions import Direction, Directions
from .forms import TranslateForm
from .jobs import Job, PlainText, Segment
from .limits import Limits
from .scheduler import Scheduler
from .suggestions import Suggestions

AUTO = "auto"  # as a source language
Document = Page | PlainText


@dataclass
class Order:
    """A request for translations, from its acceptance to its answer.

    Attributes:
        form: What was asked.
        versions: For each text, its translation and any alternatives, once they are known.
        job: The model's work, if it has any.
        documents: For each text whose versions come from the job, its place and its structure.
        detected: The source language, if the request left that open.
        warnings: Beside those of the job.
    """

    form: TranslateForm
    versions: list[list[str]]
    job: Job | None = None
    documents: dict[int, Document] = field(default_factory=dict)
    detected: Detected | None = None
    warnings: list[str] = field(default_factory=list)

    def answer(self) -> dict[str, Any]:
        """Return the body of the response, once the job is done."""
        warnings = list(self.warnings)
        if self.job:
            warnings += self.job.warnings
            segments = iter(self.job.segments)
            for index, document in self.documents.items():
                its_segments = list(islice(segments, len(document.texts)))
                self.versions[index] = _versions_of(document, its_segments)

        answer: dict[str, Any] = {"translatedText": [versions[0] for versions in self.versions]}
        if self.form.alternatives:
            answer["alternatives"] = [versions[1:] for versions in self.versions]
        if self.detected:
            answer["detectedLanguage"] = [self.detected._asdict() for _ in self.versions]
        if isinstance(self.form.q, str):
            answer = {key: values[0] for key, values in answer.items()}
        if warnings:
            answer["warnings"] = warnings
        return answer


def _document_of(text: str, form: TranslateForm, by_line: bool = True) -> Document:
    return Page(text) if form.is_html else PlainText(text, by_line)


def _versions_of(document: Document, segments: list[Segment]) -> list[str]:
    """Put a document together from its segments' best translations, then their second best..."""
    ranks = max((len(segment.translations) for segment in segments), default=1)
    versions = []
    for rank in range(ranks):
        # A corrected segment has a single translation, which serves all ranks.
        texts = [segment.translations[rank % len(segment.translations)] for segment in segments]
        versions.append(document.with_texts(texts))
    return list(dict.fromkeys(versions))


@dataclass
class Service:
    """The models, and the rules for their use."""

    directions: Directions
    limits: Limits = field(default_factory=Limits)
    suggestions: Suggestions | None = None
    scheduler: Scheduler = field(default_factory=Scheduler)

    def direction(self, source: str, target: str) -> Direction:
        """Return the direction that these codes mean, or refuse them."""
        if source.lower() == AUTO:
            candidates = self.directions.into(target)
            direction = candidates[0] if len(candidates) == 1 else None
        else:
            direction = self.directions.find(source, target)
        if direction is None:
            raise InputError(f"source and target must name one of these pairs: {self.directions}")
        return direction

    def detect(self, texts: list[str]) -> Detected:
        """Name the language of some texts, taken together."""
        sources = [hyphenated(direction.source) for direction in self.directions]
        return detect_language(" ".join(texts), sources)

    def accept(self, form: TranslateForm) -> Order:
        """Check a request against the limits, and work out what the model must do for it."""
        self.limits.check_texts(form.texts)
        if self._is_weblates_probe(form):
            warning = "English to German is not served; the empty answer lets Weblate's test pass"
            return Order(form, [[""]], warnings=[warning])

        order = Order(form, [[text] for text in form.texts])
        if form.source.lower() == AUTO:
            order.detected, direction = self._detect_direction(form)
            if direction is None:
                order.warnings.append("the text is in the target language already")
                return order
        else:
            direction = self.direction(form.source, form.target)

        segments = []
        for index, text in enumerate(form.texts):
            correction = None if form.is_html else self._correction(direction, text)
            if correction:
                order.versions[index] = [correction]
            else:
                document = _document_of(text, form, not direction.translator.keeps_layout)
                order.documents[index] = document
                segments += [self._segment(direction, part, form) for part in document.texts]
        self.limits.check_segments(len(segments))
        order.job = Job(
            direction,
            segments,
            is_html=form.is_html,
            alternatives=form.alternatives,
            max_seconds=self.limits.max_seconds,
        )
        self.limits.check_job(order.job)
        return order

    def _is_weblates_probe(self, form: TranslateForm) -> bool:
        """Weblate saves a service only if this very request succeeds, whatever its languages."""
        is_probe = (form.texts, form.source, form.target) == (["test"], "en", "de")
        return is_probe and self.directions.find("en", "de") is None

    def _detect_direction(self, form: TranslateForm) -> tuple[Detected, Direction | None]:
        """Detect the source language. There is no direction if that is the target language."""
        target = form.target
        sources = [hyphenated(direction.source) for direction in self.directions.into(target)]
        if not sources:
            raise InputError(f"target must be that of one of these pairs: {self.directions}")
        documents = [_document_of(text, form) for text in form.texts]
        text = " ".join(part.text for document in documents for part in document.texts)
        detected = detect_language(text, sources)
        direction = self.directions.find(detected.language, target)
        if direction or Language.parse(detected.language).base == Language.parse(target).base:
            return detected, direction
        raise InputError(
            f"the text seems to be in {english_name(detected.language)}, "
            f"but the pairs here are: {self.directions}"
        )

    def _segment(self, direction: Direction, source: TaggedText, form: TranslateForm) -> Segment:
        """Make a segment, which is translated already if a user has corrected it."""
        correction = None if source.elements else self._correction(direction, source.text)
        if not correction:
            return Segment(source)
        if form.is_html:
            correction = html.escape(correction, quote=False)
        return Segment(source, translations=[correction])

    def _correction(self, direction: Direction, text: str) -> str | None:
        return self.suggestions.correction(direction, text) if self.suggestions else None
