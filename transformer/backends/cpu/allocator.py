"""Stopping glibc from handing large blocks back to the kernel, to fault them in again per batch."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The parameters of mallopt, from <malloc.h>
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_MIB = 2**20
_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_users: list[None] = []  # a count that needs no lock, as append and pop are atomic


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Make glibc keep freed memory for later allocations.

    Its settings cannot be read. So the last user to leave sets the values that glibc would have
    reached by itself, in a process with large tensors.
    """
    if not _IS_GLIBC:
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    _users.append(None)
    mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)
    mallopt(_M_TRIM_THRESHOLD, 1024 * _MIB)
    mallopt(_M_ARENA_MAX, 1)  # a thread's own arena would be handed back regardless
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            mallopt(_M_TRIM_THRESHOLD, 64 * _MIB)
            mallopt(_M_ARENA_MAX, 8 * (os.cpu_count() or 1))
