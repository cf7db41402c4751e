"""Kernels that give the same bits each time."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"


@contextmanager
def deterministic(wanted: bool) -> Iterator[None]:
    """Use deterministic kernels within the context. If not `wanted`, change nothing."""
    with ExitStack() as undo:
        if wanted:
            undo.callback(
                torch.use_deterministic_algorithms,
                torch.are_deterministic_algorithms_enabled(),
                warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
            )
            torch.use_deterministic_algorithms(True)  # only this call reaches the compiler too
            if _WORKSPACE not in os.environ:
                os.environ[_WORKSPACE] = ":4096:8"
                undo.callback(os.environ.pop, _WORKSPACE)
        yield
