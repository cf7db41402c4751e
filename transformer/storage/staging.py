"""Replacing several files of one folder as a single step.

The new files are written into a hidden *stage* inside the folder. Renaming the stage commits them:
from then on, the next process to open the folder moves them into place if the writer was killed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .atomic import locked, remove, sweep, sync, writing

_STAGE = ".stage.partial"
_COMMITTED = ".committed"


def finish_commit(folder: Path) -> None:
    """Move committed files into place, if there are any."""
    committed = folder / _COMMITTED
    if committed.is_dir():
        with writing(folder), suppress(FileNotFoundError):  # another process got there first
            for path in sorted(committed.iterdir()):
                path.replace(folder / path.name)
            committed.rmdir()
            sync(folder)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield an empty stage. All its files move into `folder` if the block succeeds, else none."""
    is_new = not folder.exists()
    stage = folder / _STAGE
    try:
        with locked(folder), writing(folder):
            sweep(folder)
            finish_commit(folder)
            stage.mkdir()
            try:
                yield stage
                sync(stage)
                stage.rename(folder / _COMMITTED)
            finally:
                remove(stage)
            finish_commit(folder)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
