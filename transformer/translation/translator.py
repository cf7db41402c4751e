"""Text in, text out."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

from ..backends import Backend, choose_backend
from ..config import checked
from ..corpus.arguments import as_rows, as_texts
from ..corpus.named import Corpora, PathName
from ..corpus.options import ReadOptions
from ..errors import InputError
from ..log import log
from ..memory.entries import Entries, Match
from ..memory.files import UNUSABLE, MemoryFiles, is_usable
from ..model.file import Model, load_model
from ..search.search import Rule
from ..search.settings import SearchSettings
from ..search.torch_engine import TorchEngine
from ..text.lines import normalize
from ..text.placeholders import Finder, placeholders_and_numbers
from ..text.splitting import Row
from ..vocabulary.base import Vocabularies
from ..vocabulary.unfamiliar import dropped_text, unfamiliar_tag
from .detail import Detail
from .glossary import Glossary
from .memory_lookup import MemoryLookup
from .protection import Speller
from .requests import request_for
from .results import Outcome, Translation, assemble, check_outcome
from .segments import Cutter, Line
from .warnings import LineWarnings

__all__ = ["LineWarnings", "Translation", "Translator"]
MOST_THREADS = 4_096
PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "auto", "fastest")
LOST = "a placeholder or a number is not in the translation; --protect keeps placeholders"
Lines = Sequence[str] | Sequence[Sequence[str]]


class Translator:
    """A model or an ensemble, ready for use. Make one with `Translator.load`."""

    def __init__(
        self,
        models: Sequence[Model],
        backend: Backend,
        vocabularies: Vocabularies | None = None,
        warn: Callable[[str], None] = log.warning,
        rules: Sequence[Rule] = (),
    ) -> None:
        self._networks = networks = [model.network.to(backend.device).eval() for model in models]
        self._info, self._vocabularies = models[0].info, vocabularies or networks[0].vocabularies
        self._runner = TorchEngine(networks, self._vocabularies.target, backend, rules)
        self._warn, memory = warn, models[0].memory
        self.memory_lookup = None if memory is None else MemoryLookup(memory, networks[0], backend)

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
        if not models:
            raise InputError("name a model to load")
        if precision not in PRECISIONS:
            log.warning(f"unknown precision {precision!r}; using fp32, not tf32, bf16 or fp16")
            precision = "fp32"
        if threads and not (isinstance(threads, Integral) and 0 < threads <= MOST_THREADS):
            raise InputError(
                f"threads cannot be {threads!r}; give a number from 1 to {MOST_THREADS:,}"
            )
        backend = choose_backend(device, precision, threads)
        with backend.working():
            loaded = [load_model(name, "generation") for name in models]
            if not memory:
                loaded = [replace(each, memory=each.memory and Entries()) for each in loaded]
            _check_ensemble(models, loaded)
            vocabularies = loaded[0].network.vocabularies
            if prompt is not None or turns:
                vocabularies = vocabularies.prompted(prompt, turns or (prompt or "").count("{}"))
            adapted = vocabularies.adapted(source_prefix, source_lang, target_lang)
            for model in loaded:
                model.network.vocabularies = adapted
                backend = backend.suited_to(model.network.to(backend.device))
            for model in loaded:
                backend.speed_up(model.network)
            codes = {"source_lang": source_lang, "target_lang": target_lang}
            info = loaded[0].info.model_copy(update={k: v for k, v in codes.items() if v})
            return cls([replace(loaded[0], info=info), *loaded[1:]], backend)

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
        recall, keep = self._recalling(), self._vocabularies.target.keeps_no_break_spaces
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
        line_warnings: LineWarnings | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """The `nbest` translations or samples of each line. `options` are the command's flags.

        Lines count from `first_line` or have `line_numbers`, for warnings and for sampling. The
        blocks of one input may share their `line_warnings`; the caller then counts the rest.
        """
        given = {key: value for key, value in options.items() if value is not None}
        settings = checked(SearchSettings, self._info.decode.model_dump() | given)
        for warning in settings.ignored(given):
            self._warn(warning)
        rows, warnings = as_rows(lines, self.sources), line_warnings or LineWarnings(self._warn)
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
            self._runner.predictor.max_positions or 1 << 30,
            tag,
            split,
            finder,
            None if glossary is None else Glossary.of(glossary),
            warnings,
        )
        cut = cutter.cut(rows, self._prefixes(prefixes, len(rows)), numbers)
        results = []
        for line, outcomes in zip(cut, self._search(cut, tag, settings), strict=True):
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
                more = Detail(self._runner, self._vocabularies, self._speller, tag)
                found = [more.add(each, line, outcomes, rank) for rank, each in enumerate(found)]
            if not finder and _has_lost_any(line.source, found[0].text):
                warnings.tally(LOST, line.number)
            results.append(found)
        if not line_warnings:
            warnings.count_the_rest()
        return results

    def score(
        self,
        lines: Lines,
        targets: Sequence[str],
        *,
        tag: str = "",
        batch_tokens: int | None = None,
        first_line: int = 1,
    ) -> list[Translation]:
        """How likely the model finds each target, given its line."""
        rows = self._rows(lines, self.sources)
        texts = self._targets(targets, len(rows), "targets")
        self._check_known(rows, tag, texts, "target", range(first_line, first_line + len(rows)))
        if not rows:
            return []
        encoded = self._vocabularies.encode([*map(list, zip(*rows, strict=True)), texts], tag)
        if self.memory_lookup:
            encoded[0], _ = self.memory_lookup.marked([row[0] for row in rows], encoded[0])
        found = self._runner.token_logprobs(list(zip(*encoded, strict=True)), batch_tokens)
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
        self, rows: list[Row], tag: str, targets: list[str], what: str, numbers: Sequence[int]
    ) -> None:
        vocabularies = self._vocabularies
        warnings = list(unfamiliar_tag(vocabularies, tag, [row[0] for row in rows], numbers))
        for vocabulary, lines in zip(vocabularies.sources, zip(*rows, strict=True), strict=False):
            warnings += dropped_text(vocabulary, lines, "source", numbers)
        if any(targets):
            warnings += dropped_text(vocabularies.target, targets, what, numbers)
        for warning in warnings:
            self._warn(warning)

    def _search(
        self, lines: list[Line], tag: str, settings: SearchSettings
    ) -> Iterator[list[Outcome]]:
        """For each line, the outcome of each of its parts."""
        places = [(line.number, at) for line in lines for at in range(len(line.parts))]
        parts, numbers = [part for line in lines for part in line.parts], [n for n, _ in places]
        prefixes = [part.prefix.rstrip() for part in parts]
        self._check_known([part.shown for part in parts], tag, prefixes, "prefix", numbers)
        model, target = self._runner.predictor, self._vocabularies.target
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
        every = [replace(each, key=(*each.key, sample)) for each in requests for sample in samples]
        found = iter(self._runner.search(every, settings))
        outcomes = (
            Outcome(part, request, [each for _ in samples for each in next(found)], own)
            for part, request, own in zip(parts, requests, matches, strict=True)
        )
        return ([next(outcomes) for _ in line.parts] for line in lines)


def _has_lost_any(source: str, translation: str) -> bool:
    wanted = Counter(placeholders_and_numbers(source))
    return bool(wanted and wanted - Counter(placeholders_and_numbers(translation)))


def _check_ensemble(names: Sequence[str | os.PathLike[str]], models: Sequence[Model]) -> None:
    def reading(model: Model) -> tuple[object, ...]:
        return model.network.matches, model.network.matches_by_source, model.memory

    fingerprints = [model.network.vocabularies.fingerprint for model in models]
    for name, model, fingerprint in zip(names, models, fingerprints, strict=True):
        if model.network.task != "generation":
            advice = "; use 'h5nmt predict'" * bool(model.info.labelling)
            raise InputError(
                f"{name} is a model for {model.network.task}, and writes no text{advice}"
            )
        if reading(model) != reading(models[0]):
            raise InputError(
                f"{names[0]} and {name} differ in their memories or in memory.matches, "
                "but the models of an ensemble must read the same input"
            )
        if fingerprint != fingerprints[0]:
            raise InputError(
                f"{names[0]} and {name} have different vocabularies or sources; "
                "an ensemble needs models prepared with --vocab-from"
            )
