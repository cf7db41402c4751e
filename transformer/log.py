"""Messages and progress bars. Both go to standard error; bars only on a terminal."""

import logging
import sys
from contextlib import suppress
from typing import Any, NoReturn

from tqdm import tqdm


class LevelFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        if record.levelno >= logging.WARNING:
            record.message = f"{record.levelname.lower()}: {record.message}"
        return super().formatMessage(record)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed terminal is no reason to lose a run
            tqdm.write(self.format(record), file=sys.stderr)


def progress_bar(description: str, unit: str, shown: bool = True, **more: Any) -> "tqdm[NoReturn]":
    hidden = not (shown and sys.stderr.isatty())
    return tqdm(desc=description, unit=unit, unit_scale=True, leave=False, disable=hidden, **more)


log = logging.getLogger("h5nmt")
log.setLevel(logging.INFO)
log.propagate = False
log.addHandler(_Console())
log.handlers[-1].setFormatter(LevelFormatter())
