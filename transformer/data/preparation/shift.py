"""Noticing that one side of a corpus has shifted against the other, as a lost line makes it.

In a translation, long sources have long targets. After a shift they no longer do, but they do again
once the targets are moved back. In many other tasks the lengths are unrelated from the start, and
no such move relates them.
"""

from dataclasses import dataclass

import numpy as np

from ...corpus.parallel import Block

WINDOW = 200  # examples whose lengths are correlated at once
STRETCH_WINDOWS = 3  # in a row that must be unrelated, unless the corpus ends first
MAX_OFFSET = 1_000  # examples by which the targets are moved, either way
UNRELATED_BELOW = 0.25  # correlation
RELATED_ABOVE = 0.5
MIN_SPREAD = 0.1  # of log lengths. A corpus sorted by length has too little for a correlation


@dataclass(frozen=True)
class Shift:
    """A place where the lengths of sources and targets stop correlating.

    Attributes:
        row: The index of an example within about a window of that place.
        offset: How many examples later each source's target comes; None if no offset fits.
    """

    row: int
    offset: int | None

    def describe(self, line_numbers: np.ndarray) -> str:
        """Return the warning, given the line on which each example starts."""
        place = f"source and target lengths stop correlating near line {line_numbers[self.row]:,}"
        if self.offset is None:
            return f"{place}; check that the pairs from there on belong together"
        direction = "later" if self.offset > 0 else "earlier"
        return (
            f"{place}, where each source fits the target {abs(self.offset):,} example(s) "
            f"{direction}; look there for a line that one side has lost or gained"
        )


class ShiftDetector:
    """Collects the lengths of a corpus's first sources and targets, at four bytes an example."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []

    def add(self, block: Block) -> None:
        """Take note of the next examples."""
        lengths = [np.fromiter(map(len, texts), np.int64) for texts in (block[0], block[-1])]
        self._blocks.append(np.log1p(lengths).astype(np.float16))

    def find_shift(self) -> Shift | None:
        """Return the first shift among all the examples that were added, if there is one."""
        sources, targets = np.concatenate(self._blocks, axis=1)
        starts = range(0, len(sources) - WINDOW // 2 + 1, WINDOW)  # the last may be half full
        correlations = [
            _correlation(sources[start : start + WINDOW], targets[start : start + WINDOW])
            for start in starts
        ]
        was_unrelated = False
        for index, start in enumerate(starts):
            stretch = correlations[index : index + STRETCH_WINDOWS]
            is_unrelated = all(value < UNRELATED_BELOW for value in stretch)
            if is_unrelated and not was_unrelated:
                offset = _fitting_offset(sources, targets, start)
                # The window just before may be the one in which the change happens.
                earlier = correlations[max(0, index - 1 - STRETCH_WINDOWS) : max(0, index - 1)]
                was_related = bool(earlier) and all(value > RELATED_ABOVE for value in earlier)
                if offset is not None or was_related:
                    return Shift(start, offset)
            was_unrelated = is_unrelated
        return None


def _correlation(sources: np.ndarray, targets: np.ndarray) -> float:
    """Return Pearson's correlation of log lengths, or NaN where they vary too little."""
    sources = sources.astype(np.float64)
    targets = targets.astype(np.float64)
    sources -= sources.mean()
    targets -= targets.mean()
    source_spread = np.sqrt(sources @ sources / len(sources))
    target_spread = np.sqrt(targets @ targets / len(targets))
    if min(source_spread, target_spread) <= MIN_SPREAD:
        return float("nan")
    return float(sources @ targets / len(sources) / (source_spread * target_spread))


def _fitting_offset(sources: np.ndarray, targets: np.ndarray, start: int) -> int | None:
    """Find the smallest move of the targets that relates them to a stretch of sources again."""
    stop = min(start + STRETCH_WINDOWS * WINDOW, len(sources))
    for distance in range(1, MAX_OFFSET + 1):
        for offset in (distance, -distance):
            first = max(start, -offset)
            last = min(stop, len(targets) - offset)
            if last - first < WINDOW // 2:
                continue  # among so few examples, chance would relate them
            moved_targets = targets[first + offset : last + offset]
            if _correlation(sources[first:last], moved_targets) > RELATED_ABOVE:
                return offset
    return None
