"""Text in, text out. This module does not import torch: only loading a torch model does."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..config import checked
from ..corpus.arguments import as_rows, as_texts
from ..corpus.named import Corpora, PathName
from ..corpus.options import ReadOptions
from ..errors import InputError
from ..hardware import check_threads
from ..log import WarningCounter
from ..memory.entries import Entries
from ..memory.files import UNUSABLE, MemoryFiles, is_usable
from ..memory.lookup import MemoryLookup
from ..model.exported import is_export
from ..model.info import ModelInfo
from ..search.engine import PREFIX, SCORING, Engine, require
from ..search.settings import SearchSettings
from ..text.directions import Languages
from ..text.placeholders import Span
from ..text.splitting import Row
from ..vocabulary.base import Vocabularies
from ..vocabulary.chats import chat_encoder_of
from .adapting import Adaptation
from .chats import Replier, numbered_chats
from .corpus_tags import default_tag, split_tag
from .exports import load_export
from .glossary import Glossary
from .handling import TextHandling
from .loaded import LoadedModel
from .pipeline import Pipeline
from .results import Translation
from .segments import Input

if TYPE_CHECKING:
    from ..backends import Backend
    from ..model.file import Model

__all__ = ["SentenceSize", "Translation", "Translator"]
Lines = Sequence[str] | Sequence[Sequence[str]]
_HANDLING_OPTIONS = ("split", "protect", "protect_patterns", "glossary")


class SentenceSize(NamedTuple):
    """How much work a sentence is."""

    tokens: int  # of its longest source
    constraints: int  # the placeholders, terms and numbers that its translation must have


class Translator:
    """A model or an ensemble, ready for use. Make one with `Translator.load`.

    Any number of threads may use it at once.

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
        self._as_loaded = model = LoadedModel(engine, vocabularies, info, memory_lookup)
        self._model = model.in_direction(None, None) if model.has_direction else model
        self._vocabularies = self._model.vocabularies

    @classmethod
    def load(
        cls,
        *models: PathName,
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
        """Load a model, or several as an ensemble.

        Args:
            models: Each is a model file, a run (its best model) or `hf:NAME`. Or one folder from
                `h5nmt export --format ctranslate2`, which needs no torch.
            device: "auto", "cpu", "cuda" or "cuda:N".
            precision: "fp32", "tf32", "bf16" or "fp16".
            threads: How many to compute with; by default, the usable cores.
            source_prefix: Text to put before each first source, in place of the model's own.
            source_lang: The source's language code. It chooses among the model's `directions`,
                or else stands in place of the model's own.
            target_lang: The target's.
            memory: If False, the model's translation memory starts empty.
            prompt: How a pretrained decoder-only model reads its sources, with `{}` for each.
            turns: Or it reads them as so many turns of a dialogue.
        """
        adaptation = Adaptation(
            source_prefix=source_prefix,
            source_lang=source_lang,
            target_lang=target_lang,
            prompt=prompt,
            turns=turns,
        )
        check_threads(threads)
        if any(map(is_export, models)):
            engine, export = load_export(models, device, precision, threads)
            return cls(engine, *adaptation.apply(export.vocabularies, export.info))

        from . import loading

        backend = loading.checked_backend(device, precision, threads)
        with backend.working():
            loaded = loading.load_ensemble(models, keep_memory=memory)
            loaded = loading.adapted(loaded, adaptation, loading.is_pretrained(models[0]))
            return cls.from_models(loaded, loading.speed_up(loaded, backend))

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

    @property
    def sources(self) -> int:
        """How many source texts make one input."""
        return len(self._vocabularies.sources)

    @property
    def is_language_model(self) -> bool:
        """Whether the model takes no source: it continues each line, and scores targets alone."""
        return self._vocabularies.sourceless

    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The codes of the source and the target, where they are known."""
        return self._model.info.source_lang, self._model.info.target_lang

    @property
    def directions(self) -> list[Languages]:
        """The source and target language of each direction, if the data had `--langs`."""
        return [(source, target) for source, target, _ in self._as_loaded.vocabularies.directions]

    def in_direction(self, source_lang: str | None = None, target_lang: str | None = None) -> Self:
        """Return a translator for one of the `directions`, which shares this one's model.

        Args:
            source_lang: A language code, which is needed only if the target leaves a choice.
            target_lang: Likewise.
        """
        if not (source_lang or target_lang or self._vocabularies.directions):
            return self
        chosen = copy.copy(self)
        chosen._model = self._as_loaded.in_direction(source_lang, target_lang)
        chosen._vocabularies = chosen._model.vocabularies
        return chosen

    @property
    def tags(self) -> tuple[str, ...] | None:
        """The tags of the training corpora, with "" for none; or None if they are not recorded."""
        return self._vocabularies.tags

    @property
    def keeps_layout(self) -> bool:
        """Whether the model reads and writes line breaks and indentation."""
        return self._vocabularies.whitespace.layout

    @property
    def info(self) -> ModelInfo:
        """What the model records about itself, such as the defaults of its search in `decode`."""
        return self._model.info

    @property
    def bleu_tokenizer(self) -> str:
        """The name of the sacreBLEU tokenizer that validated the model."""
        return self._model.info.tokenize

    @property
    def memory_lookup(self) -> MemoryLookup | None:
        """The model's translation memory, if it reads one."""
        return self._model.memory_lookup

    def translate(self, lines: Lines, **options: Any) -> list[str]:
        """Return the best translation of each line.

        Args:
            lines: Strings or, for a model with several sources, tuples of them.
            options: As for `search`.
        """
        return [translations[0].text for translations in self.search(lines, **options)]

    def translate_file(
        self, source: PathName | Sequence[PathName], out: PathName, **options: Any
    ) -> int:
        """Translate a file as the command does, and return how many lines or messages that were.

        If `source` is a catalogue and `out` is named like one, what is empty in it is filled in.
        Otherwise `out` gets a line for each example. It appears only once it is complete.

        Args:
            source: A file in any format that `prepare` reads, or one for each source of the model.
            out: A file, or "-" for standard output.
            options: As for `search`; also `prefix` and `prefix_file`, like the command's flags,
                and `reading`, a `ReadOptions` with the columns, formats and encodings of `source`.
        """
        from .documents.files import translate_file

        languages = (options.pop("source_lang", None), options.pop("target_lang", None))
        return translate_file(self.in_direction(*languages), source, out, **options)

    def search(
        self,
        lines: Lines,
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        prefixes: Sequence[str] | None = None,
        tag: str = "",
        split: str = "auto",
        protect: bool | None = None,
        protect_patterns: Sequence[str] = (),
        protected_spans: Sequence[Sequence[Span] | None] | None = None,
        glossary: Glossary | Mapping[str, str] | PathName | None = None,
        detail: bool = False,
        first_line: int = 1,
        line_numbers: Sequence[int] | None = None,
        warnings: WarningCounter | None = None,
        between_steps: Callable[[], None] | None = None,
        **options: Any,
    ) -> list[list[Translation]]:
        """Return the `nbest` translations, or samples, of each line.

        Args:
            lines: Strings or, for a model with several sources, tuples of them.
            source_lang: With `target_lang`, chooses among the model's `directions`.
            target_lang: See `in_direction`.
            prefixes: For each line, the text that its translation must start with.
            tag: The corpus tag to put before each source.
            split: Whether to translate sentence by sentence: "auto", "sentences" or "never".
            protect: Whether placeholders, addresses and numbers must be kept. By default they are,
                unless the model's task is not translation. True also keeps tabs, outer spaces and
                percent signs, as a program's strings need.
            protect_patterns: Regular expressions for further text to keep.
            protected_spans: For each line, the stretches of its first source that the caller
                knows to be placeholders, as (start, stop) or `Span`. Others are found between
                them as usual.
            glossary: Terms with their required translations: a mapping, or a file.
            detail: Whether to add `token_logprobs` and `alignment` to the translations.
            first_line: The number of the first line, for warnings and for sampling.
            line_numbers: Or the number of each.
            warnings: A counter that the blocks of one input share. The caller then reports it.
            between_steps: Called often during the search, in this thread. It may raise to abandon
                the search, or may call this translator.
            options: The flags of the search, with underscores, such as `beam` or `nbest`.
        """
        model = self.in_direction(source_lang, target_lang)._model
        given = {name: value for name, value in options.items() if value is not None}
        settings = checked(SearchSettings, model.info.decode.model_dump() | given)
        handling = TextHandling.choose(
            model.info,
            split=split,
            protect=protect,
            protect_patterns=protect_patterns,
            glossary=glossary,
        )
        inputs = self._inputs(lines, prefixes, protected_spans, first_line, line_numbers)
        features = settings.changed_fields
        if detail:
            features.append(SCORING)
        if any(line.prefix for line in inputs):
            features.append(PREFIX)
        require(model.engine, features)

        with _counting(warnings) as counter:
            for message in settings.without_effect(given):
                counter.add(message, message=message)
            pipeline = Pipeline(
                model,
                handling,
                settings,
                tag=tag,
                warnings=counter,
                detail=detail,
                limit_was_given="max_length" in given,
                between_steps=between_steps,
            )
            return pipeline.translate(inputs)

    def measure(self, lines: Lines, **options: Any) -> list[list[SentenceSize]]:
        """Return the size of each sentence that `search` would give the model, without running it.

        Args:
            lines: As for `search`.
            options: As for `search`. Those that do not concern how lines are cut are ignored.
        """
        handling_options = {name: options[name] for name in _HANDLING_OPTIONS if name in options}
        model = self.in_direction(options.get("source_lang"), options.get("target_lang"))._model
        handling = TextHandling.choose(model.info, **handling_options)
        pipeline = Pipeline(
            model, handling, SearchSettings(), options.get("tag", ""), WarningCounter.silent()
        )
        inputs = self._inputs(lines, options.get("prefixes"), options.get("protected_spans"))
        return [
            [
                SentenceSize(max(map(len, segment.ids)), segment.count_constraints(handling))
                for segment in segments
            ]
            for segments in pipeline.segments(inputs)
        ]

    def score(
        self,
        lines: Lines,
        targets: Sequence[str],
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        tag: str = "",
        batch_tokens: int | None = None,
        first_line: int = 1,
        warnings: WarningCounter | None = None,
    ) -> list[Translation]:
        """Return how likely the model finds each target, given its line.

        Args:
            lines: Strings or, for a model with several sources, tuples of them.
            targets: One for each line.
            source_lang: With `target_lang`, chooses among the model's `directions`.
            target_lang: See `in_direction`.
            tag: The corpus tag to put before each source.
            batch_tokens: The size of a batch.
            first_line: The number of the first line, for warnings.
            warnings: A counter that the blocks of one input share. The caller then reports it.
        """
        rows = self._normalized_rows(lines)
        texts = self._normalized_targets(targets, len(rows), "targets")
        with _counting(warnings) as counter:
            self._model.warn_of_unfamiliar_input(
                counter,
                rows=self._tagged(rows, tag),
                tag=tag,
                targets=texts,
                targets_name="target",
                line_numbers=range(first_line, first_line + len(rows)),
            )
        chosen = self.in_direction(source_lang, target_lang)
        scored = chosen._token_logprobs(rows, texts, tag, batch_tokens)
        return [
            Translation(text, float(logprobs.sum()), len(logprobs), float(logprobs.mean()))
            for text, logprobs in zip(texts, scored, strict=True)
        ]

    def score_parts(
        self, lines: Lines, targets: Sequence[Sequence[str]], tag: str = ""
    ) -> list[np.ndarray]:
        """Return the log-probability of each part of each target, given its line.

        Args:
            lines: As for `score`.
            targets: For each line, strings that make its target when they are concatenated. A
                space belongs to the part after it.
            tag: The corpus tag to put before each source.
        """
        rows = self._normalized_rows(lines)
        texts = self._normalized_targets(list(map("".join, targets)), len(rows), "targets")
        vocabulary = self._vocabularies.target
        results = []
        for parts, logprobs in zip(targets, self._token_logprobs(rows, texts, tag), strict=True):
            beginnings = map(vocabulary.normalize_target, accumulate(parts, initial=""))
            token_counts = [len(ids) - 1 for ids in vocabulary.encode(list(beginnings))]
            boundaries = np.maximum.accumulate(token_counts).clip(max=len(logprobs) - 1)
            sums_before = np.concatenate([[0.0], logprobs.cumsum()])
            results.append(np.diff(sums_before[boundaries]))
        return results

    @property
    def takes_chats(self) -> bool:
        """Whether the model has a chat template."""
        return chat_encoder_of(self._vocabularies) is not None

    def reply(self, chats: Sequence[Any], **options: Any) -> list[str]:
        """Return the model's reply to each chat.

        Args:
            chats: Each is a list of messages with a `role` and a `content`, or a record in the
                form `messages`, ShareGPT or Alpaca. A reply that ends one is written anew.
            **options: The flags of search and of sampling, such as `beam=1`.
        """
        with WarningCounter() as warnings:
            results = self.replier().search(numbered_chats(chats), warnings, **options)
        return [replies[0].text for replies in results]

    def replier(self) -> Replier:
        """Return the same model, for replying to chats. It needs a chat template."""
        return Replier(self._model.engine, self._vocabularies, self._model.info)

    def detokenize(self, references: Sequence[str]) -> list[str]:
        """Bring references into the form of translations: normalised, with `@@` pieces joined."""
        return [self._vocabularies.target.detokenize(line) for line in references]

    def remember(self, source: str, target: str) -> None:
        """Add a pair to the memory, for as long as this translator lasts. The newest wins a tie."""
        ((source,),) = as_rows([source], 1)
        source = self._vocabularies.whitespace.normalize_source(source)
        (target,) = self._normalized_targets([target], 1, "targets")
        if not is_usable(source, target):
            raise InputError(f"the memory cannot take a pair with {UNUSABLE}")
        self._required_memory().add(Entries([source], [target]))

    def remember_files(
        self,
        pairs: Corpora = (),
        targets: PathName | Sequence[PathName] = (),
        *,
        reading: ReadOptions | None = None,
    ) -> None:
        """Add files to the memory, for as long as this translator lasts.

        Args:
            pairs: Corpora, in any form that `prepare` takes.
            targets: Files of plain target-language text, for a model with a retriever.
            reading: Their columns, formats and encodings.
        """
        memory = self._required_memory()
        files = MemoryFiles.of(pairs, targets)
        whitespace = self._vocabularies.whitespace
        memory.add(files.read(self.sources, reading or ReadOptions(), whitespace))

    def _required_memory(self) -> MemoryLookup:
        if self.memory_lookup is None:
            raise InputError(
                "this model cannot read a memory; train one on data from 'h5nmt prepare --memory', "
                "from scratch"
            )
        return self.memory_lookup

    def _inputs(
        self,
        lines: Lines,
        prefixes: Sequence[str] | None,
        spans: Sequence[Sequence[Span] | None] | None,
        first_line: int = 1,
        line_numbers: Sequence[int] | None = None,
    ) -> list[Input]:
        """Check the arguments that come with each line, and gather them by line."""
        rows = as_rows(lines, self.sources)
        if self.is_language_model:
            if prefixes and any(prefixes):
                raise InputError("a language model continues each line, so it takes no prefix")
            prefixes = [f"{line} " for (line,) in rows]
            rows = [("",)] * len(rows)
        if prefixes is None:
            prefixes = [""] * len(rows)
        prefixes = list(map(self._normalized_prefix, as_texts(prefixes, "prefixes", len(rows))))
        if spans is None:
            spans = [None] * len(rows)
        numbers = line_numbers or range(first_line, first_line + len(rows))
        for name, values in (("protected_spans", spans), ("line_numbers", numbers)):
            if len(values) != len(rows):
                raise InputError(f"there are {len(rows):,} lines but {len(values):,} {name}")
        return [Input(*values) for values in zip(rows, numbers, prefixes, spans, strict=True)]

    def _normalized_prefix(self, prefix: str) -> str:
        """Normalise a prefix, but keep a last space, which says that its last word is whole."""
        text = self._vocabularies.target.normalize_target(prefix)
        return f"{text} " if text and prefix[-1].isspace() else text

    def _normalized_rows(self, lines: Lines) -> list[Row]:
        normalize = self._vocabularies.whitespace.normalize_source
        return [tuple(map(normalize, row)) for row in as_rows(lines, self.sources)]

    def _normalized_targets(self, texts: Sequence[str], count: int, name: str) -> list[str]:
        return list(map(self._vocabularies.target.normalize_target, as_texts(texts, name, count)))

    def _tagged(self, rows: list[Row], given_tag: str) -> list[Row]:
        """Put the model's only tag before each line that has none."""
        tag = default_tag(self._vocabularies, given_tag)
        if not tag:
            return rows
        return [
            row
            if split_tag(row[0], self._vocabularies)[0]
            else (f"{tag} {row[0]}".strip(), *row[1:])
            for row in rows
        ]

    def _token_logprobs(
        self, rows: list[Row], targets: list[str], tag: str, batch_tokens: int | None = None
    ) -> list[np.ndarray]:
        """Score normalised targets, each with its end token."""
        model = self._model
        require(model.engine, [SCORING])
        if not rows:
            return []
        sources = model.encode_sources(self._tagged(rows, tag), tag)
        if model.memory_lookup:
            first_sources = [ids[0] for ids in sources]
            marked, _ = model.memory_lookup.marked([row[0] for row in rows], first_sources)
            sources = [[first, *ids[1:]] for first, ids in zip(marked, sources, strict=True)]
        examples = zip(sources, self._vocabularies.target.encode(targets), strict=True)
        return model.engine.score([[*ids, target] for ids, target in examples], batch_tokens)


def _counting(warnings: WarningCounter | None) -> AbstractContextManager[WarningCounter]:
    """Use the caller's counter, or else one that reports at the end of the call."""
    return nullcontext(warnings) if warnings else WarningCounter()
