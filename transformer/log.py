"""Messages and progress bars. Both go to standard error; bars only on a terminal."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


class LinesWarning(str):
    """A warning that later blocks of the same input may give again."""

    kind: str  # what the lines have
    lines: int

    def __new__(cls, kind: str, lines: int, message: str) -> Self:
        warning = super().__new__(cls, message)
        warning.kind, warning.lines = kind, lines
        return warning


@contextmanager
def once_of_each_kind() -> Iterator[None]:
    """Show the first `LinesWarning` of a kind at once, and only count the others, at the end."""
    later: Counter[str] = Counter()

    def is_first(record: logging.LogRecord) -> bool:
        if not isinstance(record.msg, LinesWarning):
            return True
        first = record.msg.kind not in later
        later[record.msg.kind] += 0 if first else record.msg.lines
        return first

    log.addFilter(is_first)
    try:
        yield
    finally:
        log.removeFilter(is_first)
    for kind, lines in (+later).items():
        log.warning(f"{lines:,} later line(s) also have {kind}")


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
