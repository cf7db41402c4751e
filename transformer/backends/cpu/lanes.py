"""Working on several batches side by side.

A small model's operations are too short to be split well among cores. Giving each core batches of
its own keeps their data in its cache, and torch releases Python's lock during each operation.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ...model.transformer import TransformerBase
from ..threads import own_threads, set_own_threads

MOST_LANES = 4  # beyond that they would wait for Python's lock
WIDEST = 256  # of the models that gain by lanes
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
_TORCH_MODULES = (
    *(nn.Linear, nn.Embedding, nn.LayerNorm, nn.Dropout, nn.Identity, nn.ModuleList),
    *(nn.ReLU, nn.GELU, nn.SiLU, nn.LogSoftmax),
)


def is_stateless(module: nn.Module) -> bool:
    """Tell whether several threads may run a module at once.

    A class says so with `stateless = True`. `Network` documents what that promises.
    """
    return type(module) in _TORCH_MODULES or bool(vars(type(module)).get("stateless"))


def lane_count(modules: Sequence[nn.Module]) -> int:
    """Return the number of batches that `modules` should work on side by side."""
    for part in (part for module in modules for part in module.modules()):
        if not is_stateless(part):
            return 1
        if isinstance(part, TransformerBase) and part.settings.dim > WIDEST:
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
    share = max(1, torch.get_num_threads() // lanes)
    with (
        own_threads(share),
        ThreadPoolExecutor(lanes, initializer=set_own_threads, initargs=(share,)) as pool,
    ):
        yield pool.map
