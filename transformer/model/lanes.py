"""Working on several batches side by side on a CPU.

A small model's operations are too short to be split well among cores. Giving each core batches of
its own keeps their data in its cache, and torch releases Python's lock during each operation.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from .interface import Network

MOST_LANES = 4  # beyond that they would wait for Python's lock
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def lane_count(networks: Sequence[Network], device: torch.device) -> int:
    if device.type != "cpu" or not all(network.suits_lanes for network in networks):
        return 1
    threads = torch.get_num_threads()
    # No more than one thread should be left over.
    return max(lanes for lanes in range(1, min(threads, MOST_LANES) + 1) if threads % lanes <= 1)


@contextmanager
def open_lanes(lanes: int) -> Iterator[Map]:
    """A `map` over `lanes` threads, which share torch's threads among them.

    The caller is held to one share too, or its idle helpers would spin on the lanes' cores.
    """
    if lanes <= 1:
        yield map
        return
    threads = torch.get_num_threads()

    def take_share() -> None:
        torch.get_num_threads()  # a thread's first call sets torch up, which would undo the next
        torch.set_num_threads(max(1, threads // lanes))

    try:
        take_share()
        with ThreadPoolExecutor(lanes, initializer=take_share) as pool:
            yield pool.map
    finally:
        torch.set_num_threads(threads)
