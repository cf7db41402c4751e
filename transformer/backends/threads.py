"""Choosing how many threads torch uses, for the calling thread alone."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from ..hardware import default_threads


class _Process:
    """What is known of this process's OpenMP workers."""

    lock = threading.Lock()
    has_workers = False  # whether OpenMP has been given work for several threads
    forked_thread: int | None = None  # the thread that forked, and left its workers in the parent

    @classmethod
    def after_fork(cls) -> None:
        cls.lock = threading.Lock()
        if cls.has_workers:
            cls.forked_thread = threading.get_ident()


os.register_at_fork(after_in_child=_Process.after_fork)


def set_own_threads(count: int) -> int:
    """Set the calling thread's number of torch threads, and return the earlier number.

    torch keeps a count for each thread, but setting one also sets the count that new threads start
    with. Another thread reads that before, and puts it back after.
    """
    with _Process.lock:
        before = torch.get_num_threads()
        if count > 1:
            _Process.has_workers = True
        if count != before:
            with ThreadPoolExecutor(1) as other_thread:
                initial = other_thread.submit(torch.get_num_threads).result()
                torch.set_num_threads(count)
                other_thread.submit(torch.set_num_threads, initial).result()
        return before


@contextmanager
def own_threads(count: int | None) -> Iterator[None]:
    """Give the calling thread `count` torch threads for a while. None takes the usable cores."""
    if threading.get_ident() == _Process.forked_thread:
        count = 1  # OpenMP would wait for ever for the workers that stayed in the parent
    before = set_own_threads(count or default_threads())
    try:
        yield
    finally:
        set_own_threads(before)
