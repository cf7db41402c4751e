"""Writing that survives kills and full disks: temporary name, sync, rename."""

import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError, RunError
from ..log import log

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
_locked_folders: list[Path] = []  # by this process


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Turn a failure to write at `path` into a message that says what to do."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"cannot write {path}: {error.strerror or error}"
        if error.errno in _DISK_FAULTS:
            raise RunError(f"{message}; free some space and run the same command again") from None
        raise InputError(f"{message}; choose a place that you can write to") from None


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync
            raise
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name. The file or folder made there becomes `path` if the block succeeds."""
    final = path.resolve()  # through a symbolic link, not over it
    # A sweep cannot tell whether a writer without the lock is alive, so it must spare its file.
    under_lock = any(map(path.absolute().is_relative_to, _locked_folders))
    ending = "partial" if under_lock else "unfinished"
    temporary = final.with_name(f".{final.name}.{os.getpid()}.{ending}")
    with writing(path):
        try:
            yield temporary
            for inner in temporary.rglob("*"):
                sync(inner)
            sync(temporary)
            temporary.replace(final)
            sync(final.parent)
        finally:
            remove(temporary)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Give an empty folder that appears as `path` once it is complete."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists; remove it, or choose another --out")
    with replacing(path) as temporary:
        temporary.mkdir(parents=True)
        yield temporary


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def sweep(folder: Path) -> None:
    """Delete what killed holders of the folder's lock left behind. The caller must hold it now."""
    for path in folder.glob(".*.partial"):
        remove(path)


@contextmanager
def locked(folder: Path) -> Iterator[Callable[[], bool]]:
    """Keep other writers out of `folder`. The kernel frees the lock when its holder dies.

    Gives a function that tells whether the path still leads to the folder that was locked.
    """
    path = folder / ".lock"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        file = path.open("a")

    def held() -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(file.fileno()), path.stat())
        return False

    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The holder before us may have deleted the file between our opening and locking it.
            if not held():
                raise BlockingIOError
        except BlockingIOError:
            raise InputError(
                f"{folder} is in use by another h5nmt process; wait for it, or choose another --out"
            ) from None
        except OSError as error:
            log.warning(f"cannot lock {folder} ({error.strerror}); start only one writer on it")
        _locked_folders.append(absolute := folder.absolute())
        try:
            yield held
        finally:
            _locked_folders.remove(absolute)
            if held():
                remove(path)
