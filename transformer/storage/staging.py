"""Replacing several files of one folder as a single step."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .atomic import locked, remove, sweep, sync, writing

_STAGE, _COMMITTED = ".stage.partial", ".committed"


def finish_commit(folder: Path) -> None:
    """Move committed files into place. Whoever comes next does so for a killed writer."""
    committed = folder / _COMMITTED
    if committed.is_dir():
        with writing(folder), suppress(FileNotFoundError):  # another process got there first
            for path in sorted(committed.iterdir()):
                path.replace(folder / path.name)
            committed.rmdir()
            sync(folder)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Give an empty folder whose files all move into `folder` if the block succeeds, else none."""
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
