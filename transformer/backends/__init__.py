"""Every speed-up, and all knowledge of hardware. The models know of neither."""

import torch

from ..errors import InputError
from .base import Backend
from .cpu import CpuBackend
from .cuda import CudaBackend

__all__ = ["Backend", "choose_backend"]


def choose_backend(
    device: str = "auto", precision: str = "auto", threads: int | None = None
) -> Backend:
    """Make the backend for a device.

    Args:
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        precision: `fp32`, `tf32`, `bf16` or `fp16`; `auto` and `fastest` leave it to the backend.
        threads: The number of CPU threads. None takes the usable cores.
    """
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        return CpuBackend.choose(precision, threads)
    kind, _, number = device.partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise InputError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
    return CudaBackend.choose(int(number) if number else None, precision, threads)
