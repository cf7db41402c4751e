"""Running out of RAM, on the host or on a device."""

import os
from collections.abc import Callable

import numpy as np
import torch

from ..errors import RunError


def host_memory() -> int:
    """Return the machine's RAM in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error is a failed allocation, on any device."""
    from_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return from_cpu or isinstance(error, torch.OutOfMemoryError | MemoryError)


def within_memory(work: Callable[[np.ndarray], None], rows: np.ndarray) -> None:
    """Do `work` on a batch's rows: on all at once, or if memory runs out, on halves."""
    try:
        return work(rows)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    if len(rows) == 1:
        raise RunError("out of memory even for a single line; shorten it, or use a smaller beam")
    for half in np.array_split(rows, 2):
        within_memory(work, half)
