"""Messages and progress bars. Both go to standard error; bars only on a terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from tqdm import tqdm


class LevelFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        if record.levelno >= logging.WARNING:
            record.message = f"{record.levelname.lower()}: {record.message}"
        return super().formatMessage(record)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if sys.stderr:  # without it, tqdm would write to standard output
            with suppress(OSError):  # a closed terminal is no reason to lose a run
                tqdm.write(self.format(record), file=sys.stderr)


@dataclass
class _Occurrences:
    """What is known so far of one problem."""

    announced: bool  # whether a message about its first occurrence has been shown
    unreported: int = 0
    first_line: int | None = None
    latest_line: int | None = None


class WarningCounter:
    """Counts the problems of one input, so that the user gets a summary and no flood of warnings.

    Call `report` at the end of the input, or use the counter in a `with` statement::

        with WarningCounter("pairs.tmx", "unit") as warnings:
            warnings.add("without a translation left out", 17)
        # warning: pairs.tmx: 1 unit without a translation left out (the first is at line 17)

    Args:
        name: What the input is called, if the warnings should begin with that.
        unit: What is counted, in the singular.
        numbered_by: What the numbers given to `add` refer to.
        warn: Shows one warning.
    """

    def __init__(
        self,
        name: str = "",
        unit: str = "line",
        *,
        numbered_by: str = "line",
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.name = name
        self._unit = unit
        self._numbered_by = numbered_by
        self._warn = warn or log.warning
        self._problems: dict[str, _Occurrences] = {}

    @classmethod
    def silent(cls) -> Self:
        """Make a counter that shows nothing."""
        return cls(warn=lambda message: None)

    def add(self, problem: str, *lines: int, message: str = "") -> None:
        """Count a problem once for each of `lines`.

        Args:
            problem: A phrase that can follow "3 lines", such as "with a blank reference".
            lines: Where the problem occurs. There are none if it concerns the whole input.
            message: If this is the problem's first occurrence, show this at once, in place of
                counting these lines. That suits input which may take long to end, such as a pipe.
        """
        is_new = problem not in self._problems
        if is_new:
            self._problems[problem] = _Occurrences(announced=bool(message))
        occurrences = self._problems[problem]
        for line in lines:
            # The sentences or samples of one line arrive one after another, and count once.
            if self._unit == self._numbered_by and line == occurrences.latest_line:
                continue
            occurrences.unreported += 1
            occurrences.latest_line = line
            if occurrences.first_line is None:
                occurrences.first_line = line
        if is_new and message:
            occurrences.unreported = 0
            self._show(message)

    def report(self) -> None:
        """Show one warning for each problem that has been counted, and start afresh."""
        for problem, occurrences in self._problems.items():
            count = occurrences.unreported
            if count == 0:
                continue
            units = self._unit if count == 1 else f"{self._unit}s"
            if occurrences.announced:
                self._show(f"{count:,} more {units} {problem}")
            else:
                first = f"{self._numbered_by} {occurrences.first_line:,}"
                self._show(f"{count:,} {units} {problem} (the first is at {first})")
        self._problems.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:  # after a failure, the counts would only bury its message
            self.report()

    def _show(self, message: str) -> None:
        self._warn(f"{self.name}: {message}" if self.name else message)


@contextmanager
def quietly() -> Iterator[None]:
    log.addFilter(silence := lambda _: False)
    try:
        yield
    finally:
        log.removeFilter(silence)


def progress_bar(description: str, unit: str, shown: bool = True, **more: Any) -> "tqdm[NoReturn]":
    hidden = not (shown and sys.stderr and sys.stderr.isatty())
    return tqdm(desc=description, unit=unit, unit_scale=True, leave=False, disable=hidden, **more)


log = logging.getLogger("h5nmt")
log.setLevel(logging.INFO)
log.propagate = False
log.addHandler(_Console())
log.handlers[-1].setFormatter(LevelFormatter())
