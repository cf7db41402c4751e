"""Text in, text out."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch

from .backends import Backend, choose_backend
from .backends.memory import within_memory
from .config import checked
from .data.buckets import batches_by_length
from .data.sequences import Sequences
from .errors import InputError
from .log import log
from .memory.entries import Entries, Match
from .memory.files import UNUSABLE, MemoryFiles, is_usable
from .model.batch import Batch, Side
from .model.file import Model, load_model
from .model.interface import Predictor, forced_scores
from .recall import Recall
from .search.ensemble import Ensemble
from .search.finished import Hypothesis
from .search.search import Rule, search
from .search.settings import Alphabet, Request, SearchSettings
from .text.arguments import as_rows, as_texts
from .text.named import Corpora, PathName
from .text.options import ReadOptions
from .text.splitting import Row, split_row
from .text.unfamiliar import dropped_text, unfamiliar_tag
from .text.vocabulary import Vocabularies

SCORE_BATCH_TOKENS = 2_048
MOST_THREADS = 4_096
MOST_LINES_NAMED = 5  # in warnings of one kind
PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "auto", "fastest")
Lines = Sequence[str] | Sequence[Sequence[str]]


@dataclass(frozen=True)
class Translation:
    text: str
    logprob: float  # the sum over its tokens, the end of the sentence included
    tokens: int
    score: float  # `logprob` per token, or in search under the length penalty
    truncated: bool = False  # the length limit ended it, not the model
    matches: tuple[Match, ...] | None = None  # what the model read, if it has a memory


class LineWarnings:
    """Warnings about single lines: the first few of each kind in full, and the rest as a count."""

    def __init__(self, warn: Callable[[str], None] = log.warning) -> None:
        self._warn = warn
        self._lines: Counter[str] = Counter()
        self._latest: dict[str, int] = {}

    def add(self, kind: str, line: int, message: str) -> None:
        if self._latest.get(kind) != line:  # its pieces and samples come one after another
            self._latest[kind] = line
            self._lines[kind] += 1
            if self._lines[kind] <= MOST_LINES_NAMED:
                self._warn(message)

    def count_the_rest(self) -> None:
        for kind, lines in self._lines.items():
            if lines > MOST_LINES_NAMED:
                self._warn(f"{lines - MOST_LINES_NAMED:,} later line(s) also have {kind}")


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
        networks = [model.network.to(backend.device).eval() for model in models]
        self._predictor: Predictor = networks[0] if len(networks) == 1 else Ensemble(networks)
        self._networks = networks
        self._backend, self._warn, self._rules = backend, warn, rules
        self._info, self._vocabularies = models[0].info, vocabularies or networks[0].vocabularies
        memory = models[0].memory
        self.recall = None if memory is None else Recall(memory, networks[0], backend)
        self._alphabet = Alphabet(self._vocabularies.target, backend)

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
    ) -> Self:
        """Load a model file, a run's best model or `hf:NAME`; or several, as an ensemble.

        With `memory=False`, a model's translation memory starts empty.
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
            loaded = [load_model(name) for name in models]
            if not memory:
                loaded = [replace(each, memory=each.memory and Entries()) for each in loaded]
            _check_ensemble(models, loaded)
            vocabularies = loaded[0].network.vocabularies
            adapted = vocabularies.adapted(source_prefix, source_lang, target_lang)
            for model in loaded:
                model.network.vocabularies = adapted
                backend = backend.suited_to(model.network.to(backend.device))
            for model in loaded:
                backend.speed_up(model.network)
            return cls(loaded, backend)

    @property
    def sources(self) -> int:
        """How many source texts make one input."""
        return len(self._vocabularies.sources)

    @property
    def bleu_tokenizer(self) -> str:
        return self._info.tokenize

    def present(self, references: Sequence[str]) -> list[str]:
        """References in the form that translations have, for instance with `@@` pieces joined."""
        return [self._vocabularies.target.present(line) for line in references]

    def remember(self, source: str, target: str) -> None:
        """Add a pair to the memory, for as long as this translator lasts. The newest wins a tie."""
        (source,), (target,) = as_rows([source], 1)[0], self._targets([target], [()], "targets")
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

    def _recalling(self) -> Recall:
        if not self.recall:
            raise InputError(
                "this model cannot read a memory; train one on data from 'h5nmt prepare --memory'"
            )
        return self.recall

    def translate(self, lines: Lines, **options: Any) -> list[str]:
        """The best translation of each line. With several sources, a line is a tuple of them."""
        return [results[0].text for results in self.search(lines, **options)]

    def search(
        self,
        lines: Lines,
        *,
        prefixes: Sequence[str] | None = None,
        tag: str = "",
        first_line: int = 1,
        line_warnings: LineWarnings | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """The `nbest` translations or samples of each line. `options` are the command's flags.

        Lines count from `first_line`, for warnings and for sampling. The blocks of one input
        may share their `line_warnings`; the caller then counts the rest.
        """
        given = {key: value for key, value in options.items() if value is not None}
        settings = checked(SearchSettings, self._info.decode.model_dump() | given)
        for warning in settings.ignored(given):
            self._warn(warning)
        rows = as_rows(lines, self.sources)
        prefixes = self._targets(
            [""] * len(rows) if prefixes is None else prefixes, rows, "prefixes"
        )
        self._check_known(rows, tag, prefixes, "prefix", first_line)
        warnings = line_warnings or LineWarnings(self._warn)
        requests = list(self._requests(rows, prefixes, tag, first_line, settings, warnings))
        matches: dict[int, list[Match]] = defaultdict(list)
        if self.recall:
            requests = self._with_matches(requests, self.recall, matches)
        parts: dict[int, dict[int, list[Hypothesis]]] = defaultdict(lambda: defaultdict(list))
        limits: dict[int, dict[int, int]] = defaultdict(dict)
        for request, found in zip(requests, self._run(requests, settings), strict=True):
            line, part, _ = request.key
            limits[line][part] = request.limit
            if not found:
                warnings.add(
                    "no translation under these settings",
                    line,
                    f"line {line:,}: the model allows no translation under these settings",
                )
            elif len(found[0].ids) == request.limit and "max_length" not in given:
                warnings.add(
                    "a translation that stops at the limit",
                    line,
                    f"line {line:,}: the translation stops at the limit of {request.limit} tokens; "
                    "--max-length raises it",
                )
            parts[line][part] += found
        if not line_warnings:
            warnings.count_the_rest()
        return [
            [
                replace(
                    self._join(parts[line], limits[line], rank, settings),
                    matches=tuple(matches[line]) if self.recall else None,
                )
                for rank in range(settings.nbest)
            ]
            for line in range(first_line, first_line + len(rows))
        ]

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
        rows = as_rows(lines, self.sources)
        texts = self._targets(targets, rows, "targets")
        self._check_known(rows, tag, texts, "target", first_line)
        if not rows:
            return []
        block = [*(list(side) for side in zip(*rows, strict=True)), texts]
        encoded = self._vocabularies.encode(block, tag)
        if self.recall:
            encoded[0], _ = self.recall.marked(block[0], encoded[0])
        sides = [Sequences.from_lists(ids) for ids in encoded]
        lengths, room = [side.lengths for side in sides], self._predictor.max_positions
        if room and (longest := np.max(lengths)) > room:
            raise InputError(f"a line has {longest:,} tokens, but this model takes only {room:,}")
        sums = np.zeros(len(rows))

        @torch.inference_mode()
        def score_batch(members: np.ndarray) -> None:
            batch = self._backend.send(Batch.pad([side.take(members) for side in sides]))
            with self._backend.autocast():
                sums[members] = forced_scores(self._predictor, batch)[0].cpu().numpy()

        self._each(score_batch, batches_by_length(lengths, batch_tokens or SCORE_BATCH_TOKENS))
        results = zip(texts, sums.tolist(), lengths[-1].tolist(), strict=True)
        return [Translation(text, total, count, total / count) for text, total, count in results]

    def _each(self, work: Callable[[np.ndarray], None], batches: list[np.ndarray]) -> None:
        # The longest first, so that no lane is left alone with a slow batch at the end.
        with self._backend.working():
            self._backend.run_each(partial(within_memory, work), batches[::-1], self._networks)

    def _targets(self, texts: Sequence[str], rows: list[Row], what: str) -> list[str]:
        normalize = self._vocabularies.target.normalize_target
        return list(map(normalize, as_texts(texts, what, len(rows))))

    def _check_known(
        self, rows: list[Row], tag: str, targets: list[str], what: str, first_line: int
    ) -> None:
        vocabularies = self._vocabularies
        warnings = list(unfamiliar_tag(vocabularies, tag, [row[0] for row in rows], first_line))
        for vocabulary, lines in zip(vocabularies.sources, zip(*rows, strict=True), strict=False):
            warnings += dropped_text(vocabulary, lines, "source", first_line)
        if any(targets):
            warnings += dropped_text(vocabularies.target, targets, what, first_line)
        for warning in warnings:
            self._warn(warning)

    def _encode(self, rows: Sequence[Row], tag: str) -> list[list[list[int]]]:
        """For each row, the ids of each source."""
        sides = self._vocabularies.encode([list(side) for side in zip(*rows, strict=True)], tag)
        return [list(sources) for sources in zip(*sides, strict=True)]

    def _requests(
        self,
        rows: list[Row],
        prefixes: list[str],
        tag: str,
        first_line: int,
        settings: SearchSettings,
        warnings: LineWarnings,
    ) -> Iterator[Request]:
        """One request for each sample of each part of each line that is not blank."""
        if not rows:
            return
        room = self._predictor.max_positions or 1 << 30
        familiar = min(max(self._info.longest_source, 16), room)
        # Even an empty prefix has ids, where a vocabulary starts targets with a language code.
        no_prefix, *starts = (ids[:-1] for ids in self._vocabularies.target.encode(["", *prefixes]))

        def fits(row: Row) -> bool:
            return max(map(len, self._encode([row], tag)[0])) <= familiar

        for index, sources in enumerate(self._encode(rows, tag)):
            if not any(rows[index]):
                continue
            line, length = first_line + index, max(map(len, sources))
            texts, parts = [rows[index]], [sources]
            if length > min(2 * familiar, room):
                parts = self._encode(texts := split_row(rows[index], fits), tag)
                warnings.add(
                    "far more tokens than any in training, and are translated in pieces",
                    line,
                    f"line {line:,} has {length:,} tokens, far more than any in training "
                    f"({self._info.longest_source:,}); translating it in {len(parts):,} pieces",
                )
            for part, ids in enumerate(parts):
                prefix = no_prefix if part else starts[index]
                limit = min(settings.limit(max(map(len, ids)), len(prefix)), room - 1)
                if len(prefix) > limit:
                    raise InputError(f"line {line:,}: the prefix is longer than this model takes")
                for sample in range(settings.nbest if settings.sample else 1):
                    yield Request(ids, prefix, limit, (line, part, sample), texts[part][0])

    def _with_matches(
        self, requests: list[Request], recall: Recall, by_line: dict[int, list[Match]]
    ) -> list[Request]:
        """Lines have been split and given their limits by now, so matches change neither."""
        lines, ids = [each.text for each in requests], [each.sources[0] for each in requests]
        extended = []
        for request, marked, found in zip(requests, *recall.marked(lines, ids), strict=True):
            line, _, sample = request.key
            by_line[line] += [] if sample else found
            extended.append(replace(request, sources=[marked, *request.sources[1:]]))
        return extended

    def _run(self, requests: list[Request], settings: SearchSettings) -> list[list[Hypothesis]]:
        backend, target = self._backend, self._vocabularies.target
        budget = max(1, (settings.batch_tokens or backend.search_tokens) // settings.width)
        lengths = np.array([max(map(len, request.sources)) for request in requests])
        results: list[list[Hypothesis]] = [[] for _ in requests]

        @torch.inference_mode()
        def search_batch(members: np.ndarray) -> None:
            batch = [requests[member] for member in members]
            sides = zip(*(request.sources for request in batch), strict=True)
            sources = backend.send(tuple(Side.pad(Sequences.from_lists(side)) for side in sides))
            rules = [*self._rules, *settings.rules_for(batch, self._alphabet, backend)]
            with self._backend.autocast():
                found = search(
                    self._predictor,
                    sources,
                    settings.chooser(batch, backend),
                    rules,
                    target,
                    settings.length_penalty,
                    max(request.limit for request in batch),
                    backend,
                )
            for member, hypotheses in zip(members, found, strict=True):
                results[member] = hypotheses

        self._each(search_batch, batches_by_length([lengths], budget))
        return results

    def _join(
        self,
        parts: dict[int, list[Hypothesis]],
        limits: dict[int, int],
        rank: int,
        settings: SearchSettings,
    ) -> Translation:
        """Join the parts' hypotheses of one rank. A part that has too few repeats its last."""
        by_part = {part: found[min(rank, len(found) - 1)] for part, found in parts.items() if found}
        chosen = list(by_part.values())
        truncated = any(len(each.ids) == limits[part] for part, each in by_part.items())
        target = self._vocabularies.target
        text = target.present(" ".join(target.decode([each.ids for each in chosen])))
        logprob = sum((each.logprob for each in chosen), 0.0)
        tokens = sum(len(each.ids) + 1 for each in chosen)
        return Translation(
            text, logprob, tokens, logprob / max(tokens, 1) ** settings.length_penalty, truncated
        )


def _check_ensemble(names: Sequence[str | os.PathLike[str]], models: Sequence[Model]) -> None:
    fingerprints = [model.network.vocabularies.fingerprint for model in models]
    for name, model, fingerprint in zip(names, models, fingerprints, strict=True):
        if model.network.task != "generation":
            raise InputError(f"{name} is a model for {model.network.task}, and writes no text")
        if (model.network.matches, model.memory) != (models[0].network.matches, models[0].memory):
            raise InputError(
                f"{names[0]} and {name} differ in their memories or in memory.matches, "
                "but the models of an ensemble must read the same input"
            )
        if fingerprint != fingerprints[0]:
            raise InputError(
                f"{names[0]} and {name} have different vocabularies or sources; "
                "an ensemble needs models prepared with --vocab-from"
            )
