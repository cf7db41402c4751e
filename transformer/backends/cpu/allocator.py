"""Stopping glibc from handing large blocks back to the kernel, to fault them in again per batch."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_users: list[None] = []


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """glibc's settings cannot be read, so the last user leaves those that it adapts to by itself
    in a process with large tensors."""
    if not _IS_GLIBC:
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    _users.append(None)
    mallopt(_MMAP_THRESHOLD, 32 << 20)
    mallopt(_TRIM_THRESHOLD, 1 << 30)
    mallopt(_ARENA_MAX, 1)  # a thread's own arena would be handed back regardless
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            mallopt(_TRIM_THRESHOLD, 64 << 20)
            mallopt(_ARENA_MAX, 8 * (os.cpu_count() or 1))
