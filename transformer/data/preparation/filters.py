"""Which training examples are dropped, and the report of them.

An example is never removed from its spool. A stage that drops it gives it a `Reason`, and the
later stages read only the examples that have none.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from ...config import Count, Section
from ...corpus.parallel import Block
from ...errors import InputError
from ...log import log
from ...storage.atomic import replacing
from ...text.directions import Languages
from ...text.lines import normalize
from .spool import TextSpool

DROPPED_FILE = "dropped.tsv"
DROPPED_HEADER = "corpus\tline\treason\n"


class Reason(IntEnum):
    """Why an example is not trained on."""

    KEPT = 0
    EMPTY = 1
    COPY = 2
    DUPLICATE = 3
    TOO_LONG = 4
    RATIO = 5
    HELD_OUT = 6  # not lost: it is in the dev set
    OVERLAP = 7
    MISALIGNED = 8
    WRONG_LANGUAGE = 9
    CUT_SHORT = 10
    JUNK = 11

    @property
    def label(self) -> str:
        """The name that users see."""
        return self.name.lower().replace("_", "-")


_ADVICE = {
    Reason.EMPTY: "check the files, and any --columns",
    Reason.COPY: "without --drop-copies and --clean they are kept",
    Reason.DUPLICATE: "without --drop-duplicates they are kept",
    Reason.TOO_LONG: "shorten them, or raise --max-length as far as the model allows",
    Reason.RATIO: "a higher --max-ratio keeps more",
    Reason.OVERLAP: "check that the dev and test sets are not the training text",
    **dict.fromkeys(
        (Reason.MISALIGNED, Reason.WRONG_LANGUAGE, Reason.CUT_SHORT, Reason.JUNK),
        "without --clean they are kept",
    ),
}


@dataclass
class SpooledCorpus:
    """A training corpus that has been read.

    Attributes:
        name: What its files are called in messages.
        tag: Goes before each first source.
        spool: Its text.
        reasons: (examples,): the `Reason` of each.
        digests: Of each side's text.
        languages: Those of its source and its target, if the user named them.
        monolingual: Whether both sides hold the same line, for denoising.
        is_reversed: Whether it is another corpus with the sides exchanged.
    """

    name: str
    tag: str
    spool: TextSpool
    reasons: np.ndarray
    digests: list[str]
    languages: Languages | None = None
    monolingual: bool = False
    is_reversed: bool = False

    def reversed(self) -> "SpooledCorpus":
        """Return the pairs that are not dropped so far, in the other direction."""
        assert self.languages
        return replace(
            self,
            spool=self.spool.reversed(),
            reasons=self.reasons.copy(),
            languages=(self.languages[1], self.languages[0]),
            is_reversed=True,
        )

    @property
    def kept(self) -> np.ndarray:
        """A new mask of the examples that are not dropped so far."""
        return np.asarray(self.reasons == Reason.KEPT)

    def kept_blocks(self) -> Iterator[Block]:
        """Yield the text of the examples that are not dropped so far."""
        return self.spool.blocks(self.kept)

    def count_dropped(self) -> Counter[Reason]:
        """Count the examples that are lost, by their reason."""
        counts = np.bincount(self.reasons, minlength=len(Reason))
        return Counter({reason: int(counts[reason]) for reason in _ADVICE if counts[reason]})

    def check_not_empty(self) -> None:
        """Refuse a corpus of which nothing is left."""
        if not len(self.reasons):
            raise InputError(f"{self.name}: there are no lines; check the files")
        if not self.kept.any():
            labels = ", ".join(Reason(reason).label for reason in np.unique(self.reasons))
            commonest = Reason(int(np.bincount(self.reasons).argmax()))
            advice = _ADVICE.get(commonest, "give --dev, or a lower --dev-size")
            raise InputError(f"{self.name}: every pair is dropped ({labels}); {advice}")


class Filters(Section):
    """The options that drop training examples."""

    max_length: Count = 256
    max_ratio: Annotated[float, Field(ge=1)] | None = None
    drop_duplicates: bool = False
    drop_copies: bool = False
    drop_overlap: bool = False
    clean: bool = False

    def judge_text(self, block: Block, monolingual: bool = False) -> np.ndarray:
        """Return each example's `Reason`, as far as its text tells."""
        *sources, targets = block
        reasons = np.zeros(len(targets), np.uint8)
        if self.drop_copies and not monolingual:
            # Of the first source only: a draft that equals its target is fine.
            pairs = zip(sources[0], targets, strict=True)
            reasons[[_is_copy(source, target) for source, target in pairs]] = Reason.COPY
        if "" in targets:
            reasons[[not target for target in targets]] = Reason.EMPTY
        if "" in sources[0]:
            reasons[[not any(texts) for texts in zip(*sources, strict=True)]] = Reason.EMPTY
        return reasons

    def judge_lengths(self, lengths: Sequence[np.ndarray], overheads: Sequence[int]) -> np.ndarray:
        """Return each example's `Reason`, as far as its numbers of tokens tell.

        Args:
            lengths: For each side, the tokens of each example.
            overheads: For each side, the tokens of an empty text: its end, and any prefix or tag.
        """
        stored = np.array(lengths)  # (sides, examples)
        text_tokens = stored - 1
        text_tokens[0] = stored[0] - overheads[0]
        text_tokens = np.maximum(text_tokens, 1)
        reasons = np.zeros(stored.shape[1], np.uint8)
        if self.max_ratio is not None:
            ratios = text_tokens[:-1] / text_tokens[-1]
            is_lopsided = np.maximum(ratios, 1 / ratios) > self.max_ratio
            if len(lengths) > 2:  # one of several sources may be empty
                is_lopsided &= stored[:-1] > np.array(overheads)[:-1, None]
            reasons[is_lopsided.any(0)] = Reason.RATIO
        reasons[text_tokens.max(0) > self.max_length] = Reason.TOO_LONG
        return reasons


def _is_copy(source: str, target: str) -> bool:
    """Compare two normalised texts, of which only the target may have no-break spaces."""
    if source == target:
        return True
    return len(source) == len(target) and normalize(source) == normalize(target)


def pair_hashes(block: Block, tag: str) -> np.ndarray:
    """Return a 64-bit hash of each example, with its tag."""
    rows = ("\0".join((tag, *row)).encode() for row in zip(*block, strict=True))
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, np.uint64)


def mark_duplicates(corpora: Sequence[SpooledCorpus], hashes: np.ndarray) -> None:
    """Drop all but the first of equal examples, given the `pair_hashes` of all the corpora."""
    is_repeat = np.ones(len(hashes), bool)
    _, first_occurrences = np.unique(hashes, return_index=True)
    is_repeat[first_occurrences] = False
    start = 0
    for corpus in corpora:
        stop = start + len(corpus.reasons)
        corpus.reasons[is_repeat[start:stop] & corpus.kept] = Reason.DUPLICATE
        corpus.check_not_empty()
        start = stop


def write_dropped(folder: Path, rows: Iterable[tuple[int, int, str]]) -> None:
    """Write `dropped.tsv`. A row has a corpus's number from 1, a line of it, and the reason."""
    with replacing(folder / DROPPED_FILE) as path, path.open("w", encoding="utf-8") as file:
        file.write(DROPPED_HEADER)
        file.writelines(f"{corpus}\t{line}\t{reason}\n" for corpus, line, reason in rows)


def report_dropped(corpora: Sequence[SpooledCorpus], folder: Path) -> dict[str, int]:
    """List the dropped examples in `folder`, warn where most are, and count them by reason."""
    write_dropped(folder, _dropped_rows(corpora))
    total: Counter[Reason] = Counter()
    for corpus in corpora:
        counts = corpus.count_dropped()
        total += counts
        if counts.total() > len(corpus.reasons) / 2:
            ((commonest, _),) = counts.most_common(1)
            log.warning(
                f"{corpus.name}: most pairs are dropped ({counts.total():,} of "
                f"{len(corpus.reasons):,}, chiefly {commonest.label}); {_ADVICE[commonest]}"
            )
    return {reason.label: count for reason, count in total.items()}


def _dropped_rows(corpora: Sequence[SpooledCorpus]) -> Iterator[tuple[int, int, str]]:
    for number, corpus in enumerate(corpora, 1):
        line_numbers = corpus.spool.line_numbers()
        for row in np.flatnonzero(corpus.reasons):
            yield number, line_numbers[row], Reason(corpus.reasons[row]).label
