"""What a translator has to say about single lines."""

from collections import Counter
from collections.abc import Callable

from ..log import log

MOST_LINES_NAMED = 5  # in warnings of one kind


class LineWarnings:
    """The first few of each kind in full, and the rest as a count."""

    def __init__(self, warn: Callable[[str], None] = log.warning) -> None:
        self._warn = warn
        self._lines: Counter[str] = Counter()
        self._latest: dict[str, int] = {}
        self._tallies: dict[str, list[int]] = {}  # the count, and the first line

    def add(self, kind: str, line: int, message: str) -> None:
        if self._latest.get(kind) != line:  # its pieces and samples come one after another
            self._latest[kind] = line
            self._lines[kind] += 1
            if self._lines[kind] <= MOST_LINES_NAMED:
                self._warn(message)

    def tally(self, problem: str, line: int) -> None:
        """For what is told only once, at the end."""
        self._tallies.setdefault(problem, [0, line])[0] += 1

    def count_the_rest(self) -> None:
        for kind, lines in self._lines.items():
            if lines > MOST_LINES_NAMED:
                self._warn(f"{lines - MOST_LINES_NAMED:,} later line(s) also have {kind}")
        for problem, (lines, first) in self._tallies.items():
            self._warn(f"{lines:,} line(s), of which the first is line {first:,}: {problem}")
