"""The one pass over the user's files. Training text is spooled; held-out text stays in memory."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from ...corpus import structure
from ...corpus.formats.rows import Rows
from ...corpus.named import Corpus
from ...corpus.parallel import Block
from ...corpus.reading import Shape, joined, read_corpus
from ...corpus.references import arrange_references
from ...errors import InputError
from ...log import progress_bar
from ...text.directions import Direction, Languages
from ...text.lines import NO_BREAK_SPACE, NO_BREAK_SPACES
from ...text.whitespace import Whitespace, join_texts
from ...vocabulary.base import Vocabularies
from .filters import SpooledCorpus, mark_duplicates, pair_hashes
from .inputs import monolingual_columns, parallel_columns
from .languages import languages_of
from .options import Options
from .overlap import OverlapDetector
from .shift import ShiftDetector
from .spool import TextSpool

MAX_WHITESPACE_SAMPLES = 20


@dataclass(frozen=True)
class HeldOutSet:
    """A dev or test set.

    Attributes:
        split: The name of its split, such as "dev2".
        corpus_name: What its files are called in messages.
        tag: Goes before each first source.
        rows: The normalised sources, then the references.
        languages: Those of its source and its references, if the user named them.
        is_drawn: Whether it was held out from the training text, and not given by the user.
    """

    split: str
    corpus_name: str
    tag: str
    rows: Rows
    languages: Languages | None = None
    is_drawn: bool = False


class Intake:
    """Reads and normalises corpora, and gives the later stages access to the training text.

    Args:
        scratch: The folder for the spools.
        sides: The number of sources, plus one for the target.
        options: The options of `prepare`.
        borrowed: The vocabularies of `--vocab-from`, if any.
        directions: Those of the training corpora, if they have languages.

    Attributes:
        whitespace: What reading keeps.
        corpora: The training corpora that have been read, and then the monolingual texts.
        warnings: About those, to be shown unless the data turns out to be up to date.
        layout_samples: By side, a few training texts with line breaks, if it has any.
        no_break_samples: A few training targets with no-break spaces, if there are any.
    """

    def __init__(
        self,
        scratch: Path,
        sides: int,
        options: Options,
        borrowed: Vocabularies | None,
        directions: Sequence[Direction],
    ) -> None:
        self.sides = sides
        self.options = options
        inherits_no_break_spaces = borrowed is not None and borrowed.whitespace.no_break_spaces
        self.whitespace = Whitespace(
            layout=options.keep_layout,
            no_break_spaces=options.keep_no_break_spaces or inherits_no_break_spaces,
        )
        self.corpora: list[SpooledCorpus] = []
        self.warnings: list[str] = []
        self.layout_samples: dict[int, list[str]] = {}
        self.no_break_samples: list[str] = []
        self._scratch = scratch
        self._directions = directions
        self._is_segmented = "words" in (options.tokenizer, borrowed and borrowed.target.kind)
        self._pair_hashes: list[np.ndarray] = []

    @property
    def parallel(self) -> list[SpooledCorpus]:
        """The training corpora, without the monolingual texts."""
        return [corpus for corpus in self.corpora if not corpus.monolingual]

    @property
    def tags(self) -> tuple[str, ...]:
        """The distinct tags of the training corpora, with "" for an untagged one."""
        return tuple(sorted({corpus.tag for corpus in self.parallel}))

    @property
    def kept(self) -> np.ndarray:
        """A mask of the examples of all training corpora that are not dropped so far."""
        return np.concatenate([corpus.kept for corpus in self.corpora])

    def read_held_out(self, split: str, corpus: Corpus) -> HeldOutSet:
        """Read a dev or test set whole."""
        sources = self.sides - 1
        rows = joined(self._read_blocks(corpus, all_references=True))
        if not rows or not any(rows.sides[sources]):
            raise InputError(f"the {split} set {corpus.name} has no sentences")
        rows = arrange_references(corpus.name, rows, sources, self.options.merge_references)
        return HeldOutSet(split, corpus.name, corpus.tag, rows, languages_of(corpus))

    def read_training(
        self, corpora: Sequence[Corpus], mono: Sequence[Corpus], overlap: OverlapDetector
    ) -> None:
        """Spool the training corpora, show them to `overlap`, and filter them by their text."""
        for corpus in corpora:
            self.corpora.append(self._spool(corpus, overlap, monolingual=False))
        for corpus in mono:
            self.corpora.append(self._spool(corpus, overlap, monolingual=True))
        if self.options.drop_duplicates:
            hashes = np.concatenate(self._pair_hashes)
            self._pair_hashes.clear()
            mark_duplicates(self.corpora, hashes)

    def sample(self, sides: Sequence[int], max_bytes: int | None = None) -> Iterator[str]:
        """Yield the texts of the training examples that are not dropped so far.

        Args:
            sides: The sides to yield.
            max_bytes: If given, yield only an even sample of about this size.
        """
        size = sum(corpus.spool.size(side) for corpus in self.corpora for side in sides)
        for index, corpus in enumerate(self.corpora):
            wanted = corpus.kept
            if max_bytes is not None and size > max_bytes:
                random = np.random.default_rng([self.options.seed, index])
                wanted &= random.random(len(wanted), np.float32) < max_bytes / size
            for side in sides:
                yield from corpus.spool.lines(side, wanted)

    def _read_blocks(
        self, corpus: Corpus, all_references: bool, monolingual: bool = False
    ) -> Iterator[Rows]:
        """Yield the normalised examples of a corpus."""
        sources = self.sides - 1
        has_source = self.options.has_source and not monolingual
        shape = Shape(
            sources=sources if has_source else 0,
            targets=1,
            all_references=all_references,
            expected_marks=structure.PIECES if self._is_segmented else (),
            among_others=True,
        )
        reading = self.options.reading
        if monolingual:
            reading = replace(reading, columns=monolingual_columns(corpus, self.options))
        else:
            columns = parallel_columns(corpus, self.options, self._directions)
            reading = replace(reading, columns=columns)
        if languages := languages_of(corpus):
            reading = replace(reading, source_lang=languages[0], target_lang=languages[1])
        if self.options.both_ways and not monolingual:
            sources = 0  # each side will be a target too, so each keeps what a target does
        for rows in read_corpus(corpus.paths, shape, reading):
            sides = rows.sides
            if not has_source:
                # A line stands in for its own source, so that it is filtered, held out and compared
                # as a pair is. A language model's vocabularies then leave that source empty.
                sides = [sides[0], sides[0]]
            yield Rows(self.whitespace.normalize_sides(sides, sources), rows.lines)

    def _spool(self, corpus: Corpus, overlap: OverlapDetector, monolingual: bool) -> SpooledCorpus:
        """Copy one training corpus into a spool, and digest and check it on the way."""
        spool = TextSpool(self._scratch / f"corpus{len(self.corpora)}", self.sides)
        digests = [hashlib.sha256() for _ in range(self.sides)]
        reasons = [np.zeros(0, np.uint8)]
        shift_detector = ShiftDetector()
        with progress_bar("reading", " lines") as bar:
            for rows in self._read_blocks(corpus, all_references=False, monolingual=monolingual):
                block = rows.sides
                encoded = [f"{join_texts(texts)}\n".encode() for texts in block]
                spool.append(encoded, rows.lines)
                for digest, data in zip(digests, encoded, strict=True):
                    digest.update(data)
                reasons.append(self.options.judge_text(block, monolingual))
                if self.options.drop_duplicates:
                    self._pair_hashes.append(pair_hashes(block, corpus.tag + corpus.langs))
                shift_detector.add(block)
                overlap.add(block)
                self._sample_whitespace(block)
                bar.update(len(rows))
        hex_digests = [digest.hexdigest() for digest in digests]
        spooled = SpooledCorpus(
            name=corpus.name,
            tag=corpus.tag,
            spool=spool,
            reasons=np.concatenate(reasons),
            digests=hex_digests,
            languages=languages_of(corpus),
            monolingual=monolingual,
        )
        spooled.check_not_empty()
        shift = shift_detector.find_shift()
        if shift:
            self.warnings.append(f"{corpus.name}: {shift.describe(spool.line_numbers())}")
        return spooled

    def _sample_whitespace(self, block: Block) -> None:
        """Keep a few of the texts that have layout or no-break spaces."""
        for side, texts in enumerate(block):
            if "\n" in "".join(texts):
                samples = self.layout_samples.setdefault(side, [])
                _fill(samples, (text for text in texts if "\n" in text))
        for targets in block if self.options.both_ways else block[-1:]:
            all_targets = "".join(targets)
            if any(space in all_targets for space in NO_BREAK_SPACES):
                _fill(self.no_break_samples, filter(NO_BREAK_SPACE.search, targets))


def _fill(samples: list[str], texts: Iterator[str]) -> None:
    samples.extend(islice(texts, MAX_WHITESPACE_SAMPLES - len(samples)))
