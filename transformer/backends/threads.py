"""Choosing how many threads torch uses, for the calling thread alone."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch

from ..hardware import default_threads


class _Process:
    lock = threading.Lock()
    has_helpers = False  # whether OpenMP has been given work for several threads
    bereft: int | None = None  # the thread that forked, and left its helpers in the parent

    @classmethod
    def after_fork(cls) -> None:
        cls.lock = threading.Lock()
        if cls.has_helpers:
            cls.bereft = threading.get_ident()


os.register_at_fork(after_in_child=_Process.after_fork)


def set_own_threads(count: int) -> int:
    """Return the earlier count.

    torch keeps a count for each thread, but setting one also sets the count that new threads start
    with. Another thread reads that before, and puts it back after.
    """
    with _Process.lock:
        before = torch.get_num_threads()
        _Process.has_helpers |= count > 1
        if count != before:
            with ThreadPoolExecutor(1) as other:
                initial = other.submit(torch.get_num_threads).result()
                torch.set_num_threads(count)
                other.submit(torch.set_num_threads, initial).result()
        return before


@contextmanager
def own_threads(count: int | None) -> Iterator[None]:
    """None stands for the usable cores. After a fork, OpenMP would wait for ever for helpers."""
    alone = threading.get_ident() == _Process.bereft
    before = set_own_threads(1 if alone else count or default_threads())
    try:
        yield
    finally:
        set_own_threads(before)
