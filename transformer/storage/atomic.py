"""Writing that survives kills and full disks, and the lock that gives a folder one writer.

A file is written under a temporary name, synced, and then renamed, so it is whole or absent.
"""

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
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync
            raise
    finally:
        os.close(descriptor)


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if that is possible. A link is not followed."""
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path. What is written there replaces `path` if the block succeeds."""
    final = path.resolve()  # through a symbolic link, not over it
    # `sweep` cannot tell whether a writer without the lock is alive, so it must spare its file.
    under_lock = any(path.absolute().is_relative_to(folder) for folder in _locked_folders)
    suffix = "partial" if under_lock else "unfinished"
    temporary = final.with_name(f".{final.name}.{os.getpid()}.{suffix}")
    with writing(path):
        try:
            yield temporary
            for content in temporary.rglob("*"):
                sync(content)
            sync(temporary)
            temporary.replace(final)
            sync(final.parent)
        finally:
            remove(temporary)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that appears as `path` once it is complete."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists; remove it, or choose another --out")
    with replacing(path) as temporary:
        temporary.mkdir(parents=True)
        yield temporary


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file that appears at `path` only when it is complete."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def sweep(folder: Path) -> None:
    """Delete what killed holders of the folder's lock left behind. The caller must hold it now."""
    for path in folder.glob(".*.partial"):
        remove(path)


@contextmanager
def locked(folder: Path) -> Iterator[Callable[[], bool]]:
    """Keep other writers out of `folder`. The kernel frees the lock when its holder dies.

    Yields:
        A function that tells whether the lock still holds. It does not once somebody has deleted
        or replaced the folder.
    """
    lock_path = folder / ".lock"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock_file = lock_path.open("a")

    def is_held() -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(lock_file.fileno()), lock_path.stat())
        return False

    with lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The holder before us may have deleted the file between our opening and locking it.
            if not is_held():
                raise BlockingIOError
        except BlockingIOError:
            raise InputError(
                f"{folder} is in use by another h5nmt process; wait for it, or choose another --out"
            ) from None
        except OSError as error:
            log.warning(f"cannot lock {folder} ({error.strerror}); start only one writer on it")
        absolute_folder = folder.absolute()
        _locked_folders.append(absolute_folder)
        try:
            yield is_held
        finally:
            _locked_folders.remove(absolute_folder)
            if is_held():
                remove(lock_path)
