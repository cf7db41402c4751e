"""Working on several batches side by side on a CPU.

A small model's operations are too short to be split well among cores. Giving each core batches of
its own keeps their data in its cache, and torch releases Python's lock during each operation.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from .interface import Network

MOST_LANES = 4  # beyond that they would wait for Python's lock
Job = TypeVar("Job")
Result = TypeVar("Result")


def lane_count(networks: Sequence[Network], device: torch.device) -> int:
    if device.type != "cpu" or not all(network.suits_lanes for network in networks):
        return 1
    threads = torch.get_num_threads()
    # No more than one thread should be left over.
    return max(lanes for lanes in range(1, min(threads, MOST_LANES) + 1) if threads % lanes <= 1)


def side_by_side(work: Callable[[Job], Result], jobs: Sequence[Job], lanes: int) -> list[Result]:
    """Do the jobs in up to `lanes` threads, which share torch's threads among them."""
    threads, lanes = torch.get_num_threads(), min(lanes, len(jobs))
    if lanes <= 1:
        return [work(job) for job in jobs]

    def take_share() -> None:
        torch.get_num_threads()  # a thread's first call sets torch up, which would undo the next
        torch.set_num_threads(max(1, threads // lanes))

    try:
        with ThreadPoolExecutor(lanes, initializer=take_share) as pool:
            return list(pool.map(work, jobs))
    finally:
        torch.set_num_threads(threads)  # the default for threads yet to come
