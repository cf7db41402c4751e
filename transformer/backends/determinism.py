"""Kernels that give the same bits each time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """If not `wanted`, the mode stays as the caller has it."""
    with ExitStack() as undo:
        if wanted:
            undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode("error")
            if _WORKSPACE not in os.environ:
                os.environ[_WORKSPACE] = ":4096:8"
                undo.callback(os.environ.pop, _WORKSPACE)
        yield
