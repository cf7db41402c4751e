"""The work of one call of `Translator.search`: cut, search, check the numbers, and put together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..log import WarningCounter
from ..memory.entries import Match
from ..search.constraints import search_with_constraints
from ..search.engine import SCORING
from ..search.settings import SearchSettings
from .detail import with_detail
from .handling import TextHandling
from .icu_lines import IcuLine
from .loaded import LoadedModel
from .mbr import by_agreement
from .number_check import numbers_to_protect
from .requests import request_for
from .results import Outcome, Translation, assemble, used_matches
from .segmenter import Segmenter
from .segments import Input, Line, Segment
from .speller import NoStandInError
from .unknown_letters import with_capitals_recovered

_LOST_NUMBER = "with a number that is not in the translation"


@dataclass
class Pipeline:
    """Translates lines under one set of options.

    Attributes:
        model: What translates.
        handling: The options that concern text.
        settings: Those of the search.
        tag: The corpus tag to put before each source.
        warnings: Receives the warnings.
        detail: Whether to add the tokens' log-probabilities and an alignment.
        limit_was_given: Whether the user chose the length limit, and so needs no warning of it.
        between_steps: Handed on to the engine.
    """

    model: LoadedModel
    handling: TextHandling
    settings: SearchSettings
    tag: str
    warnings: WarningCounter
    detail: bool = False
    limit_was_given: bool = False
    between_steps: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        self._segmenter = Segmenter(self.model, self.handling, self.tag, self.warnings)

    def translate(self, inputs: Sequence[Input]) -> list[list[Translation]]:
        """Return the `nbest` translations, or samples, of each line."""
        messages, texts_by_line = self._take_apart(inputs)
        texts = [text for line_texts in texts_by_line for text in line_texts]
        translated = iter(self._translate_lines(self._segmenter.cut(texts)))
        results = []
        for message, line_texts in zip(messages, texts_by_line, strict=True):
            parts = list(islice(translated, len(line_texts)))
            if message is None:
                results.append(parts[0])
            else:
                by_rank = zip(*parts, strict=True)
                results.append(
                    [message.join(rank, self.settings.length_penalty) for rank in by_rank]
                )
        return results

    def segments(self, inputs: Sequence[Input]) -> list[list[Segment]]:
        """Return the segments that the model would get of each line, and translate nothing."""
        _, texts_by_line = self._take_apart(inputs)
        return [
            [segment for line in self._segmenter.cut(texts) for segment in line.segments]
            for texts in texts_by_line
        ]

    def _take_apart(
        self, inputs: Sequence[Input]
    ) -> tuple[list[IcuLine | None], list[list[Input]]]:
        """Return, for each line, its ICU message if it is one, and the texts to translate."""
        messages = [
            IcuLine.parse(line) if self.handling.keep_placeholders else None for line in inputs
        ]
        pairs = zip(messages, inputs, strict=True)
        return messages, [message.inputs if message else [line] for message, line in pairs]

    def _translate_lines(self, lines: list[Line]) -> list[list[Translation]]:
        indexed = [
            (index, segment) for line in lines for index, segment in enumerate(line.segments)
        ]
        segments = [segment for _, segment in indexed]
        self.model.warn_of_unfamiliar_input(
            self.warnings,
            rows=[segment.shown for segment in segments],
            tag=self.tag,
            targets=[segment.prefix.rstrip() for segment in segments],
            targets_name="prefix",
            line_numbers=[segment.line.number for segment in segments],
        )
        outcomes = self._search(indexed)
        if self.handling.keep_numbers:
            self._mend_numbers(indexed, outcomes)
        if self.handling.keep_placeholders and SCORING in self.model.engine.features:
            outcomes = [self._recover_capitals(outcome) for outcome in outcomes]
        for outcome in outcomes:
            self._warn_of(outcome)
        remaining = iter(outcomes)
        return [
            self._translations(line, list(islice(remaining, len(line.segments)))) for line in lines
        ]

    def _search(self, indexed: Sequence[tuple[int, Segment]]) -> list[Outcome]:
        """Search for segments, each of which comes with its index in its line."""
        model = self.model
        target = model.vocabularies.target
        segments = [segment for _, segment in indexed]
        requests = [
            request_for(segment, index, self.settings, target, model.engine)
            for index, segment in indexed
        ]
        matches: list[list[Match]] = [[] for _ in segments]
        if model.memory_lookup and segments:
            # Only now, so that matches change neither where a line is cut nor its length limit.
            normalize = model.vocabularies.whitespace.normalize_source
            marked, matches = model.memory_lookup.marked(
                [normalize(segment.original[0]) for segment in segments],
                [segment.ids[0] for segment in segments],
            )
            requests = [
                replace(request, sources=[ids, *request.sources[1:]])
                for request, ids in zip(requests, marked, strict=True)
            ]

        settings = self.settings.for_engine()
        samples = settings.nbest if settings.sample else 1
        repeated = [
            replace(request, sampling_key=(*request.sampling_key, sample))
            for request in requests
            for sample in range(samples)
        ]
        results = iter(
            search_with_constraints(model.engine, repeated, settings, self.between_steps)
        )
        outcomes = []
        for segment, request, segment_matches in zip(segments, requests, matches, strict=True):
            hypotheses = [
                hypothesis for ranked in islice(results, samples) for hypothesis in ranked
            ]
            if self.settings.mbr:
                texts = [model.speller.text(hypothesis.ids) for hypothesis in hypotheses]
                chosen = by_agreement(texts)[: self.settings.nbest]
                hypotheses = [hypotheses[index] for index in chosen]
            outcomes.append(Outcome(segment, request, hypotheses, segment_matches))
        return outcomes

    def _mend_numbers(self, indexed: list[tuple[int, Segment]], outcomes: list[Outcome]) -> None:
        """Search again for each segment that lost a number, with a stand-in for that number.

        The model sees numbers as they are at first, so that it can give them the form of the
        target language. A second search may lose another number, and so need a third.
        """
        can_score = SCORING in self.model.engine.features
        score_variants = self._score_variants if can_score else None
        to_check = list(range(len(outcomes)))
        while to_check:
            retries: dict[int, tuple[int, Segment]] = {}
            for position in to_check:
                outcome = outcomes[position]
                if not self._can_mend_numbers(outcome.segment):
                    continue
                lost = numbers_to_protect(outcome, self.model.speller, score_variants)
                if not lost:
                    continue
                try:
                    masked = self._segmenter.with_numbers_masked(outcome.segment, lost)
                except NoStandInError:
                    self.warnings.add(_LOST_NUMBER, outcome.segment.line.number)
                else:
                    retries[position] = indexed[position][0], masked
            to_check = []
            retried = self._search(list(retries.values())) if retries else []
            for position, outcome in zip(retries, retried, strict=True):
                if outcome.hypotheses:
                    outcomes[position] = outcome
                    to_check.append(position)
                else:  # an engine without constraints may find none
                    self.warnings.add(_LOST_NUMBER, outcome.segment.line.number)

    def _can_mend_numbers(self, segment: Segment) -> bool:
        source = segment.masked[0]
        if not any(map(str.isdecimal, source)):
            return False
        if any(map(str.isdecimal, segment.prefix)):  # the user has chosen how they are written
            return False
        # In text that comes cut into subwords, such as "4@@ 82", the numbers are not whole.
        vocabulary = self.model.vocabularies.sources[0]
        return vocabulary.detokenize(source).split() == source.split()

    def _score_variants(
        self, outcome: Outcome, variants: Sequence[Segment], target_ids: list[int]
    ) -> list[np.ndarray]:
        if self.between_steps:
            self.between_steps()
        sources = [segment.ids for segment in self._segmenter.encoded_anew(variants)]
        return self.model.score_ids(sources, target_ids, outcome.matches)

    def _recover_capitals(self, outcome: Outcome) -> Outcome:
        """Add the text of each hypothesis that has an unknown token in place of a capital."""
        speller = self.model.speller
        target = self.model.vocabularies.target

        def logprob_of(text: str) -> float:
            target_ids = target.encode([text])[0][:-1]
            (logprobs,) = self._score_variants(outcome, [outcome.segment], target_ids)
            return float(logprobs.sum())

        recovered = {}
        for hypothesis in outcome.hypotheses:
            if target.unknown in hypothesis.ids:
                text = speller.text(hypothesis.ids)
                recovered[tuple(hypothesis.ids)] = with_capitals_recovered(
                    text, speller, logprob_of
                )
        return outcome._replace(recovered=recovered)

    def _warn_of(self, outcome: Outcome) -> None:
        line = outcome.segment.line.number
        if not outcome.hypotheses:
            message = f"line {line:,}: the model allows no translation under these settings"
            if outcome.segment.protection:
                message += "; it gets only its placeholders and terms"
            self.warnings.add("with no translation under these settings", line, message=message)
            return
        if outcome.is_truncated(0) and not self.limit_was_given:
            self.warnings.add(
                "with a translation that stops at the limit",
                line,
                message=f"line {line:,}: the translation stops at the limit of "
                f"{outcome.request.limit} tokens; --max-length raises it",
            )
        unknown = self.model.vocabularies.target.unknown
        if unknown is None or unknown not in outcome.hypotheses[0].ids:
            return
        mark = self.model.speller.text([unknown])
        if outcome.recovered and mark.strip() not in outcome.text(0, self.model.speller):
            self.warnings.add("with a capital that the vocabulary lacks, so it is inferred", line)
        else:
            self.warnings.add(
                "with a translation that the vocabulary cannot spell",
                line,
                message=f"line {line:,}: the model's vocabulary cannot spell some of the "
                f"translation, which has {mark} in its place",
            )

    def _translations(self, line: Line, outcomes: list[Outcome]) -> list[Translation]:
        translations = []
        for rank in range(self.settings.nbest):
            translation = assemble(
                line, outcomes, rank, self.settings.length_penalty, self.model.speller
            )
            if self.model.memory_lookup:
                translation = replace(translation, matches=used_matches(line, outcomes))
            if self.detail:
                translation = with_detail(translation, line, outcomes, rank, self.model, self.tag)
            translations.append(translation)
        return translations
