"""Which training pairs are dropped, and the signs of a corpus that needs a second look."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import Annotated

import numpy as np
from pydantic import Field

from ...config import Count, Section
from ...corpus.formats.rows import Rows
from ...corpus.parallel import Block

SHIFT_WINDOW = 200  # pairs
DISTINCTIVE_CHARACTERS = 20  # a shorter target may be a label, or a stock answer


class Reason(IntEnum):
    KEPT = 0
    EMPTY = 1
    COPY = 2
    DUPLICATE = 3
    TOO_LONG = 4
    RATIO = 5
    HELD_OUT = 6  # not lost: it is in the dev set

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


class Filters(Section):
    max_length: Count = 256
    max_ratio: Annotated[float, Field(ge=1)] | None = None
    drop_duplicates: bool = False
    drop_copies: bool = False

    def judge_text(self, block: Block) -> np.ndarray:
        reasons = np.zeros(len(block[0]), np.uint8)
        if self.drop_copies:  # the first source only: a draft that equals its target is fine
            reasons[[a == b for a, b in zip(block[0], block[-1], strict=True)]] = Reason.COPY
        for lines in block:
            if "" in lines:
                reasons[[not line for line in lines]] = Reason.EMPTY
        return reasons

    def judge_lengths(self, lengths: Sequence[np.ndarray], lead: int) -> np.ndarray:
        """Lengths include the end token, and on the first side `lead` tokens of prefix and tag."""
        words = np.maximum(np.array([lengths[0] - lead, *lengths[1:]]) - 1, 1)
        reasons = np.zeros(words.shape[1], np.uint8)
        if self.max_ratio is not None:
            ratios = words[:-1] / words[-1]
            reasons[np.maximum(ratios, 1 / ratios).max(0) > self.max_ratio] = Reason.RATIO
        reasons[words.max(0) > self.max_length] = Reason.TOO_LONG
        return reasons


def pair_hashes(block: Block, tag: str) -> np.ndarray:
    rows = ("\t".join((tag, *row)).encode() for row in zip(*block, strict=True))
    digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in rows)
    return np.frombuffer(digests, np.uint64)


def mark_duplicates(hashes: np.ndarray, reasons: np.ndarray) -> None:
    """Keep only the first of equal pairs."""
    repeated = np.ones(len(hashes), bool)
    repeated[np.unique(hashes, return_index=True)[1]] = False
    reasons[repeated & (reasons == Reason.KEPT)] = Reason.DUPLICATE


class ShiftDetector:
    """Watches whether long sources keep having long targets, which ends where a file slips."""

    def __init__(self) -> None:
        self._pending = np.zeros((2, 0))
        self._unrelated: list[bool] = []  # for each full window

    def add(self, block: Block) -> None:
        lengths = [np.fromiter(map(len, lines), np.int64) for lines in (block[0], block[-1])]
        logs = np.concatenate([self._pending, np.log1p(lengths)], axis=1)
        whole = logs.shape[1] - logs.shape[1] % SHIFT_WINDOW
        self._pending = logs[:, whole:]
        self._unrelated += self._judge(logs[:, :whole].reshape(2, -1, SHIFT_WINDOW))

    @staticmethod
    def _judge(windows: np.ndarray) -> list[bool]:
        centred = windows - windows.mean(2, keepdims=True)
        spreads = centred.std(2)
        # A corpus sorted by length has too little spread for the correlation to mean anything.
        unrelated = (centred[0] * centred[1]).mean(1) < 0.25 * spreads[0] * spreads[1]
        return list((spreads.min(0) > 0.1) & unrelated)

    def first_shifted_line(self) -> int | None:
        """The start of the first stretch of three unrelated windows, or of one to the very end."""
        windows = self._unrelated
        if self._pending.shape[1] >= SHIFT_WINDOW // 2:
            windows = windows + self._judge(self._pending[:, None])
        starts = (index for index in range(len(windows)) if all(windows[index : index + 3]))
        return next((index * SHIFT_WINDOW + 1 for index in starts), None)


class OverlapDetector:
    """Finds the dev and test examples whose sources, or whose own target, the training data has.

    A target that is short or repeated is a label, which unrelated examples share.
    """

    def __init__(self, held_out: dict[str, Rows], sides: int) -> None:
        self._held_out, self._sides = held_out, sides
        blocks = [rows.sides for rows in held_out.values()]
        self._sources = {text for block in blocks for text in self._sources_of(block) if text}
        self._targets = {
            text
            for block in blocks
            for text, count in Counter(block[sides - 1]).items()
            if count == 1 and len(text) >= DISTINCTIVE_CHARACTERS
        }
        self._seen_sources, self._seen_targets = set[str](), Counter[str]()

    def _sources_of(self, block: Block) -> Iterable[str]:
        rows = zip(*block[: self._sides - 1], strict=True)
        return block[0] if self._sides == 2 else map("\t".join, rows)

    def add(self, block: Block) -> None:
        self._seen_sources.update(self._sources.intersection(self._sources_of(block)))
        self._seen_targets.update(filter(self._targets.__contains__, block[-1]))

    def warnings(self) -> Iterator[str]:
        for name, rows in self._held_out.items():
            sources, targets = self._sources_of(rows.sides), rows.sides[self._sides - 1]
            found = [
                line
                for line, source, target in zip(rows.lines, sources, targets, strict=True)
                if source in self._seen_sources or self._seen_targets[target] == 1
            ]
            if found:
                yield (
                    f"{len(found):,} of the {len(rows):,} {name} sentences also occur in the "
                    f"training data (the first is line {found[0]:,}), which flatters their scores"
                )


def count_dropped(reasons: np.ndarray) -> Counter[str]:
    counts = np.bincount(reasons, minlength=len(Reason))
    dropped = (why for why in Reason if why not in (Reason.KEPT, Reason.HELD_OUT))
    return Counter({why.label: int(counts[why]) for why in dropped if counts[why]})
