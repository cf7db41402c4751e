"""A run's `train.log`: a copy of its messages, with the time of each."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import InputError, RunError
from ..log import LevelFormatter, log
from .folder import RunFolder


class _LogFile(logging.Handler):
    """Opens the file for each message, so that it never writes into a folder that has moved."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self.folder = folder
        self.setFormatter(LevelFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk is reported by the next write that matters.
        with suppress(OSError, RunError):
            self.folder.check_held()
            with self.folder.log.open("a", encoding="utf-8", errors="replace") as file:
                file.write(self.format(record) + "\n")


@contextmanager
def logging_to(folder: RunFolder) -> Iterator[None]:
    """Copy the block's messages to the run's log, and the error that ends it too."""
    handler = _LogFile(folder)
    log.addHandler(handler)
    try:
        yield
    except (InputError, RunError) as error:  # the caller tells the console
        handler.handle(logging.makeLogRecord({"msg": f"error: {error}", "levelno": logging.INFO}))
        raise
    finally:
        log.removeHandler(handler)
