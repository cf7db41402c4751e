"""Text in, text out. This module does not import torch: only loading a torch model does."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from ..config import checked
from ..corpus.arguments import as_rows, as_texts
from ..corpus.named import Corpora, PathName
from ..corpus.options import ReadOptions
from ..errors import InputError
from ..log import WarningCounter
from ..memory.entries import Entries, Match
from ..memory.files import UNUSABLE, MemoryFiles, is_usable
from ..memory.lookup import MemoryLookup
from ..model.info import ModelInfo
from ..search.constraints import search_with_constraints
from ..search.engine import PREFIX, SCORING, Engine, require
from ..search.settings import SearchSettings
from ..text.lines import normalize
from ..text.placeholders import Finder, placeholders_and_numbers
from ..text.splitting import Row
from ..vocabulary.base import Vocabularies
from ..vocabulary.unfamiliar import warn_of_dropped_text, warn_of_unfamiliar_tag
from .detail import Detail
from .glossary import Glossary
from .protection import Speller
from .requests import request_for
from .results import Outcome, Translation, assemble, check_outcome
from .segments import Cutter, Line

if TYPE_CHECKING:
    from ..backends import Backend
    from ..model.file import Model

__all__ = ["Translation", "Translator"]
LOST = "where a placeholder or a number is not in the translation; --protect keeps placeholders"
Lines = Sequence[str] | Sequence[Sequence[str]]


class Translator:
    """A model or an ensemble, ready for use. Make one with `Translator.load`.

    Args:
        engine: Searches and scores the model's token ids.
        vocabularies: The model's.
        info: What the model records about itself.
        memory_lookup: Its translation memory, if it reads one.
    """

    def __init__(
        self,
        engine: Engine,
        vocabularies: Vocabularies,
        info: ModelInfo,
        memory_lookup: MemoryLookup | None = None,
    ) -> None:
        self._engine = engine
        self._vocabularies = vocabularies
        self._info = info
        self.memory_lookup = memory_lookup

    @classmethod
    def from_models(
        cls,
        models: Sequence["Model"],
        backend: "Backend",
        check_stop: Callable[[], None] | None = None,
    ) -> Self:
        """Make a translator of torch models that are loaded already.

        Args:
            models: One, or an ensemble. Their networks are put into evaluation mode.
            backend: The device.
            check_stop: Called often during each search, in any thread. It raises to end it.
        """
        from ..search.torch_engine import TorchEngine
        from .retrieving import lookup_for

        engine = TorchEngine([model.network for model in models], backend, check_stop)
        first = models[0]
        lookup = None if first.memory is None else lookup_for(first.memory, first.network, backend)
        return cls(engine, first.network.vocabularies, first.info, lookup)

    @classmethod
    def load(
        cls,
        *models: str | os.PathLike[str],
        device: str = "auto",
        precision: str = "fp32",
        threads: int | None = None,
        source_prefix: str | None = None,
        source_lang: str | None = None,
        target_lang: str | None = None,
        memory: bool = True,
        prompt: str | None = None,
        turns: int | None = None,
    ) -> Self:
        """Load a model file, a run's best model or `hf:NAME`; or several, as an ensemble.

        With `memory=False`, a model's translation memory starts empty. A pretrained decoder-only
        model reads its sources in the form `prompt`, or as so many `turns` of a dialogue.
        """
        from . import loading

        backend = loading.checked_backend(device, precision, threads)
        with backend.working():
            loaded = loading.adapt_input(
                loading.load_ensemble(models, keep_memory=memory),
                source_prefix=source_prefix,
                source_lang=source_lang,
                target_lang=target_lang,
                prompt=prompt,
                turns=turns,
            )
            return cls.from_models(loaded, loading.speed_up(loaded, backend))

    @property
    def tags(self) -> tuple[str, ...] | None:
        """The tags of the training corpora, with "" for none; or None if they are not recorded."""
        return self._vocabularies.tags

    @property
    def sources(self) -> int:
        """How many source texts make one input."""
        return len(self._vocabularies.sources)

    @property
    def is_language_model(self) -> bool:
        """Such a model takes no source: it continues each line, and scores targets alone."""
        return self._vocabularies.sourceless

    @property
    def bleu_tokenizer(self) -> str:
        return self._info.tokenize

    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The codes of the source and the target, where they are known."""
        return self._info.source_lang, self._info.target_lang

    def detokenize(self, references: Sequence[str]) -> list[str]:
        """References in the form that translations have, for instance with `@@` pieces joined."""
        return [self._vocabularies.target.detokenize(line) for line in references]

    def remember(self, source: str, target: str) -> None:
        """Add a pair to the memory, for as long as this translator lasts. The newest wins a tie."""
        (source,), (target,) = self._rows([source], 1)[0], self._targets([target], 1, "targets")
        if not is_usable(source, target):
            raise InputError(f"the memory cannot take a pair with {UNUSABLE}")
        self._recalling().add(Entries([source], [target]))

    def remember_files(
        self,
        pairs: Corpora = (),
        targets: PathName | Sequence[PathName] = (),
        *,
        reading: ReadOptions | None = None,
    ) -> None:
        """The same for corpora as `prepare` takes them, and for files of target-language text."""
        recall, keep = self._recalling(), self._vocabularies.whitespace
        recall.add(
            MemoryFiles.of(pairs, targets).read(self.sources, reading or ReadOptions(), keep)
        )

    def _recalling(self) -> MemoryLookup:
        if not self.memory_lookup:
            raise InputError(
                "this model cannot read a memory; train one on data from 'h5nmt prepare --memory'"
            )
        return self.memory_lookup

    def translate(self, lines: Lines, **options: Any) -> list[str]:
        """The best translation of each line. With several sources, a line is a tuple of them."""
        return [results[0].text for results in self.search(lines, **options)]

    def search(
        self,
        lines: Lines,
        *,
        prefixes: Sequence[str] | None = None,
        tag: str = "",
        split: str = "auto",
        protect: bool = False,
        protect_patterns: Sequence[str] = (),
        glossary: Glossary | Mapping[str, str] | PathName | None = None,
        detail: bool = False,
        first_line: int = 1,
        line_numbers: Sequence[int] | None = None,
        warnings: WarningCounter | None = None,
        between_steps: Callable[[], None] | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """The `nbest` translations or samples of each line. `options` are the command's flags.

        Lines count from `first_line` or have `line_numbers`, for warnings and for sampling. The
        blocks of one input may share their `warnings`, which the caller then reports.
        """
        given = {key: value for key, value in options.items() if value is not None}
        settings = checked(SearchSettings, self._info.decode.model_dump() | given)
        require(self._engine, settings.changed_fields)
        if detail:
            require(self._engine, [SCORING])
        is_own_counter = warnings is None
        warnings = warnings or WarningCounter()
        for message in settings.without_effect(given):
            warnings.add(message, message=message)
        rows = as_rows(lines, self.sources)
        if self.is_language_model:
            if prefixes and any(prefixes):
                raise InputError("a language model continues each line, so it takes no prefix")
            rows, prefixes = [("",)] * len(rows), [line and f"{line} " for (line,) in rows]
        numbers = line_numbers or range(first_line, first_line + len(rows))
        patterns = [protect_patterns] if isinstance(protect_patterns, str) else protect_patterns
        finder = Finder(patterns) if protect or patterns else None
        cutter = Cutter(
            self._vocabularies,
            self._speller,
            self._info,
            self._engine.max_positions or 1 << 30,
            tag,
            split,
            finder,
            None if glossary is None else Glossary.of(glossary),
            warnings,
        )
        prefixes = self._prefixes(prefixes, len(rows))
        if any(prefixes):
            require(self._engine, [PREFIX])
        cut = cutter.cut(rows, prefixes, numbers)
        searched = self._search(cut, tag, settings, warnings, between_steps)
        results = []
        for line, outcomes in zip(cut, searched, strict=True):
            for outcome in outcomes:
                check_outcome(outcome, line.number, "max_length" in given, warnings)
            found = [
                assemble(line, outcomes, rank, settings, self._speller)
                for rank in range(settings.nbest)
            ]
            if self.memory_lookup:
                matches = tuple(match for each in outcomes for match in each.matches)
                found = [replace(each, matches=matches) for each in found]
            if detail:
                more = Detail(
                    self._engine, self.memory_lookup, self._vocabularies, self._speller, tag
                )
                found = [more.add(each, line, outcomes, rank) for rank, each in enumerate(found)]
            if not finder and _has_lost_any(line.source, found[0].text):
                warnings.add(LOST, line.number)
            results.append(found)
        if is_own_counter:
            warnings.report()
        return results

    def score(
        self,
        lines: Lines,
        targets: Sequence[str],
        *,
        tag: str = "",
        batch_tokens: int | None = None,
        first_line: int = 1,
        warnings: WarningCounter | None = None,
    ) -> list[Translation]:
        """How likely the model finds each target, given its line."""
        rows = self._rows(lines, self.sources)
        texts = self._targets(targets, len(rows), "targets")
        require(self._engine, [SCORING])
        numbers = range(first_line, first_line + len(rows))
        with _counting(warnings) as warnings:
            self._check_known(rows, tag, texts, "target", numbers, warnings)
        if not rows:
            return []
        encoded = self._vocabularies.encode([*map(list, zip(*rows, strict=True)), texts], tag)
        if self.memory_lookup:
            encoded[0], _ = self.memory_lookup.marked([row[0] for row in rows], encoded[0])
        found = self._engine.score(list(zip(*encoded, strict=True)), batch_tokens)
        return [
            Translation(text, float(each.sum()), len(each), float(each.mean()))
            for text, each in zip(texts, found, strict=True)
        ]

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self._vocabularies)

    @staticmethod
    def _rows(lines: Lines, sources: int) -> list[Row]:
        return [tuple(map(normalize, row)) for row in as_rows(lines, sources)]

    def _targets(self, texts: Sequence[str], count: int, what: str) -> list[str]:
        return list(map(self._vocabularies.target.normalize_target, as_texts(texts, what, count)))

    def _prefixes(self, given: Sequence[str] | None, count: int) -> list[str]:
        """Normalised, but for a last space, which says that the last word is whole."""
        texts = as_texts([""] * count if given is None else given, "prefixes", count)
        pairs = zip(self._targets(texts, count, "prefixes"), texts, strict=True)
        return [clean and clean + " " * text[-1].isspace() for clean, text in pairs]

    def _check_known(
        self,
        rows: list[Row],
        tag: str,
        targets: list[str],
        what: str,
        numbers: Sequence[int],
        warnings: WarningCounter,
    ) -> None:
        vocabularies = self._vocabularies
        warn_of_unfamiliar_tag(warnings, vocabularies, tag, [row[0] for row in rows], numbers)
        for vocabulary, lines in zip(vocabularies.sources, zip(*rows, strict=True), strict=False):
            warn_of_dropped_text(warnings, vocabulary, lines, "source", numbers)
        if any(targets):
            warn_of_dropped_text(warnings, vocabularies.target, targets, what, numbers)

    def _search(
        self,
        lines: list[Line],
        tag: str,
        settings: SearchSettings,
        warnings: WarningCounter,
        between_steps: Callable[[], None] | None,
    ) -> Iterator[list[Outcome]]:
        """For each line, the outcome of each of its parts."""
        places = [(line.number, at) for line in lines for at in range(len(line.parts))]
        parts, numbers = [part for line in lines for part in line.parts], [n for n, _ in places]
        prefixes = [part.prefix.rstrip() for part in parts]
        self._check_known(
            [part.shown for part in parts], tag, prefixes, "prefix", numbers, warnings
        )
        model, target = self._engine, self._vocabularies.target
        requests = [
            request_for(*each, settings, target, model) for each in zip(parts, places, strict=True)
        ]
        matches: list[list[Match]] = [[] for _ in parts]
        if (
            self.memory_lookup and parts
        ):  # only now, so that matches change neither splits nor limits
            texts = [normalize(part.original[0]) for part in parts]
            marked, matches = self.memory_lookup.marked(texts, [part.ids[0] for part in parts])
            requests = [
                replace(r, sources=[ids, *r.sources[1:]])
                for r, ids in zip(requests, marked, strict=True)
            ]
        samples = range(settings.nbest if settings.sample else 1)
        every = [
            replace(each, sampling_key=(*each.sampling_key, sample))
            for each in requests
            for sample in samples
        ]
        found = iter(search_with_constraints(self._engine, every, settings, between_steps))
        outcomes = (
            Outcome(part, request, [each for _ in samples for each in next(found)], own)
            for part, request, own in zip(parts, requests, matches, strict=True)
        )
        return ([next(outcomes) for _ in line.parts] for line in lines)


def _has_lost_any(source: str, translation: str) -> bool:
    wanted = Counter(placeholders_and_numbers(source))
    return bool(wanted and wanted - Counter(placeholders_and_numbers(translation)))


def _counting(warnings: WarningCounter | None) -> AbstractContextManager[WarningCounter]:
    """Use the caller's counter, or else one that reports at the end of the call."""
    return nullcontext(warnings) if warnings else WarningCounter()
