"""Copying what a fork needs from another run, which may be training at that very moment."""

import os
import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Self

from ..errors import InputError
from ..storage.atomic import replacing
from .folder import RunFolder

MAX_ATTEMPTS = 100


class Snapshot:
    """A run's files, held open as they were at its newest state.

    A run replaces or deletes its files but never changes them, and only appends to its metrics.
    So an open file keeps what it had, and the run needs neither a lock nor a pause.

    Attributes:
        state: The path that the newest state had.
    """

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self._files: dict[Path, BinaryIO] = {}
        self._cleanup = ExitStack()
        for _ in range(MAX_ATTEMPTS):
            states = run.states()
            if states and self._open_all(states[-1]):
                self.state = states[-1]
                return
            self._cleanup.close()
        raise InputError(f"cannot open the newest state of {run.path}; check its permissions")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def paths(self) -> list[Path]:
        """List the files that the run had."""
        return list(self._files)

    def copy(self, path: Path, destination: Path) -> None:
        """Write what the run had at `path` to `destination`."""
        with replacing(destination) as temporary:
            temporary.parent.mkdir(exist_ok=True)
            with temporary.open("wb") as file:
                shutil.copyfileobj(self._files[path], file)

    def _open_all(self, state: Path) -> bool:
        """Open the state and then the other files. Return whether it is still the newest."""
        run = self.run
        self._files = {}
        for path in (state, run.base, run.metrics, *run.results()):
            with suppress(OSError):  # the caller finds out whether one that it needs is missing
                self._files[path] = self._cleanup.enter_context(path.open("rb"))
        # Models are written after their state, so none of these can be newer than this one.
        with suppress(OSError, LookupError):
            return os.path.samestat(os.fstat(self._files[state].fileno()), run.states()[-1].stat())
        return False
