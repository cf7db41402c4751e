"""Encoding the examples of each split, and the checks that need their ids."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from ...corpus.formats.rows import Rows
from ...corpus.parallel import Block
from ...errors import InputError
from ...log import WarningCounter, log, progress_bar
from ...text.directions import Languages
from ...vocabulary.base import Vocabularies
from ...vocabulary.unfamiliar import warn_of_dropped_text, warn_of_unfamiliar_tag
from ...vocabulary.words import WordVocabulary
from ..dataset import StoredCorpus
from ..sequences import Sequences
from .filters import Reason, SpooledCorpus
from .intake import HeldOutSet
from .options import Options
from .positions import PositionLimit
from .writer import SplitWriter

BLOCKS_IN_FLIGHT = 2  # so that the tokenizer's threads work while Python does


@dataclass
class _UnknownTokens:
    """Counts the unknown tokens on one side of a corpus."""

    unknown_id: int | None
    count: int = 0
    all_tokens: int = 0
    first_row: int | None = None

    def add(self, examples: Sequences, rows: np.ndarray) -> None:
        """Count those of some examples, which have these rows in the corpus."""
        positions = np.flatnonzero(examples.tokens == self.unknown_id)
        if len(positions) and self.first_row is None:
            self.first_row = rows[examples.offsets.searchsorted(positions[0], "right") - 1]
        self.count += len(positions)
        self.all_tokens += len(examples.tokens) - len(examples)


class Encoder:
    """Encodes corpora into the writers of their splits.

    Args:
        vocabularies: Those of the data set.
        options: The options of `prepare`.
        limit: The positions of the model that the data is for, if they are limited.
        threads: The threads that the tokenizer may use.
        language_tags: The tag of each target language, if the corpora have languages.
    """

    def __init__(
        self,
        vocabularies: Vocabularies,
        options: Options,
        limit: PositionLimit | None,
        threads: int,
        language_tags: Mapping[str, str],
    ) -> None:
        self._language_tags = language_tags
        self._vocabularies = vocabularies
        self._options = options
        self._limit = limit
        self._threads = threads

    def encode_corpus(self, corpus: SpooledCorpus, writer: SplitWriter) -> None:
        """Encode a training corpus, and drop the examples whose lengths the filters refuse."""
        facts = StoredCorpus(
            tag=corpus.tag,
            languages=corpus.languages,
            language_tag=self._language_tag(corpus.languages),
            monolingual=corpus.monolingual,
            reversed=corpus.is_reversed,
        )
        empty_example = self._encode([[""]] * len(self._vocabularies.sides), facts)
        overheads = [len(side.tokens) for side in empty_example]
        unknown_tokens = [_UnknownTokens(side.unknown) for side in self._vocabularies.sides]
        remaining_rows = np.flatnonzero(corpus.kept)
        writer.begin_corpus(facts)
        with progress_bar("encoding", " pairs", total=len(remaining_rows)) as bar:
            for sides in self._encode_blocks(corpus.kept_blocks(), facts):
                rows, remaining_rows = np.split(remaining_rows, [len(sides[0])])
                bar.update(len(rows))
                reasons = self._judge(sides, overheads)
                corpus.reasons[rows] = reasons
                if reasons.any():
                    kept = np.flatnonzero(reasons == Reason.KEPT)
                    rows = rows[kept]
                    sides = [side.take(kept) for side in sides]
                writer.add(sides, rows + 1)
                for counter, side in zip(unknown_tokens, sides, strict=True):
                    counter.add(side, rows)
        corpus.check_not_empty()
        self._warn_of_unknown_tokens(corpus, unknown_tokens)

    def encode_held_out(
        self, held_out: HeldOutSet, writer: SplitWriter, training_tags: tuple[str, ...]
    ) -> Block:
        """Encode a dev or test set, and return the text to store with it.

        Args:
            held_out: The set.
            writer: That of its split.
            training_tags: The tags of the training corpora, against which its own is checked.
        """
        sources = len(self._vocabularies.sources)
        # It was read before the training text showed which white space the model will keep.
        text = self._vocabularies.whitespace.normalize_sides(held_out.rows.sides, sources)
        # The loss is measured on each example's first reference that is not blank.
        references = zip(*text[sources:], strict=True)
        targets = [next(filter(None, example), "") for example in references]
        facts = StoredCorpus(
            tag=held_out.tag,
            languages=held_out.languages,
            language_tag=self._language_tag(held_out.languages),
        )
        sides = self._encode([*text[:sources], targets], facts)

        fits = self._check_positions(held_out, sides)
        rows = Rows(
            [list(compress(texts, fits)) for texts in text],
            list(compress(held_out.rows.lines, fits)),
        )
        self._warn_of_unfamiliar(replace(held_out, rows=rows), training_tags)
        writer.begin_corpus(facts)
        writer.add([side.take(np.flatnonzero(fits)) for side in sides], np.arange(len(rows)) + 1)
        return rows.sides

    def _language_tag(self, languages: Languages | None) -> str:
        return self._language_tags[languages[1]] if languages else ""

    def _encode(self, block: Block, corpus: StoredCorpus) -> list[Sequences]:
        vocabularies = self._vocabularies.with_language_tag(corpus.language_tag)
        sides = vocabularies.encode(block, corpus.tag, self._threads)
        return [Sequences.from_lists(side) for side in sides]

    def _encode_blocks(
        self, blocks: Iterable[Block], corpus: StoredCorpus
    ) -> Iterator[list[Sequences]]:
        """Encode blocks in their order, a few ahead of the caller."""
        with ThreadPoolExecutor(BLOCKS_IN_FLIGHT) as pool:
            running: deque[Future[list[Sequences]]] = deque()
            for block in blocks:
                running.append(pool.submit(self._encode, block, corpus))
                if len(running) > BLOCKS_IN_FLIGHT:
                    yield running.popleft().result()
            for future in running:
                yield future.result()

    def _judge(self, sides: Sequence[Sequences], overheads: Sequence[int]) -> np.ndarray:
        """Return the `Reason` of each encoded training example."""
        lengths = [side.lengths for side in sides]
        reasons = self._options.judge_lengths(lengths, overheads)
        if self._limit:
            reasons[self._limit.needed(lengths) > self._limit.positions] = Reason.TOO_LONG
        return reasons

    def _check_positions(self, held_out: HeldOutSet, sides: Sequence[Sequences]) -> np.ndarray:
        """Return a mask of the held-out examples that the model can take.

        A set of the user's must fit whole, as its scores would not be comparable otherwise.
        """
        if not self._limit:
            return np.ones(len(held_out.rows), bool)
        needed = self._limit.needed([side.lengths for side in sides])
        fits = needed <= self._limit.positions
        too_long = np.flatnonzero(~fits)
        if not len(too_long):
            return fits
        problem = (
            f"{held_out.corpus_name}, line {held_out.rows.lines[too_long[0]]:,}: this "
            f"{held_out.split} example has {needed[too_long[0]]:,} tokens, but {self._limit.model} "
            f"takes only {self._limit.positions:,} ({len(too_long):,} example(s) are too long)"
        )
        if not held_out.is_drawn:
            raise InputError(f"{problem}; shorten or remove them, as no filter applies to this set")
        if not fits.any():
            raise InputError(f"{problem}; give --dev, or a higher --dev-size")
        log.warning(f"{problem}; they are left out of the dev set")
        return fits

    def _warn_of_unfamiliar(self, held_out: HeldOutSet, training_tags: tuple[str, ...]) -> None:
        """Warn of a held-out set's tag and text where the model cannot know them."""
        trained = replace(self._vocabularies, tags=training_tags)
        rows = held_out.rows
        with WarningCounter(f"the {held_out.split} set") as warnings:
            warn_of_unfamiliar_tag(warnings, trained, held_out.tag, rows.sides[0], rows.lines)
            for vocabulary, texts in zip(trained.sources, rows.sides, strict=False):
                warn_of_dropped_text(warnings, vocabulary, texts, "source", rows.lines)

    def _warn_of_unknown_tokens(
        self, corpus: SpooledCorpus, counters: Sequence[_UnknownTokens]
    ) -> None:
        """Warn of each side of a training corpus that has lost text."""
        for side, counter in enumerate(counters):
            if counter.first_row is None:
                continue
            side_name = "target" if side == len(counters) - 1 else f"source {side + 1}"
            line = corpus.spool.line_numbers()[counter.first_row]
            log.warning(
                f"{corpus.name}: {counter.count:,} of {counter.all_tokens:,} {side_name} tokens "
                f"are unknown to the vocabulary (the first is in line {line:,}), and their text "
                f"is lost; {self._advice_on_unknown_tokens()}"
            )

    def _advice_on_unknown_tokens(self) -> str:
        options = self._options
        if not options.vocab_from:
            return "a higher --vocab-size covers more"
        if not options.grow_vocab:
            return "--grow-vocab in place of --no-grow-vocab adds what can be added"
        if options.grow_vocab == "auto" and isinstance(self._vocabularies.target, WordVocabulary):
            return "--grow-vocab adds the missing words"
        return "it could not grow to cover them, but another --vocab-from may"
