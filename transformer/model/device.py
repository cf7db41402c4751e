"""Choosing the device, the precision and the threads."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from ..errors import InputError, RunError
from ..hardware import default_threads, reuse_freed_memory

_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_CHOSEN_FOR_YOU = ("auto", "fastest")


def use_threads(threads: int | None) -> None:
    torch.set_num_threads(threads or default_threads())
    reuse_freed_memory()


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bf16. Emulating it is many times slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    known = hasattr(torch.cpu, "get_capabilities")
    return known and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        kind, _, number = device.partition(":")
        if device == "cpu":
            if precision == "fastest" and has_bf16(torch.device("cpu")):
                precision = "bf16"
            return cls(torch.device("cpu"), "fp32" if precision in _CHOSEN_FOR_YOU else precision)
        if kind != "cuda" or not (number or "0").isdecimal():
            raise InputError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
        index = int(number or os.environ.get("LOCAL_RANK", "0"))
        if index >= torch.cuda.device_count():
            raise InputError(
                f"there is no device cuda:{index}, as torch sees {torch.cuda.device_count()} GPUs; "
                "choose another device, or start fewer ranks"
            )
        torch.cuda.set_device(index)
        if precision in _CHOSEN_FOR_YOU:
            precision = "bf16" if has_bf16(torch.device("cuda", index)) else "fp16"
        torch.set_float32_matmul_precision("highest" if precision == "fp32" else "high")
        return cls(torch.device("cuda", index), precision)

    @property
    def dtype(self) -> torch.dtype:
        """The type of the large matrix products."""
        return _HALF_TYPES.get(self.precision, torch.float32)

    def autocast(self) -> AbstractContextManager[Any]:
        kind = "cuda" if self.device.type == "cuda" else "cpu"
        half = _HALF_TYPES.get(self.precision)
        return torch.autocast(kind, half, enabled=half is not None)


def is_out_of_memory(error: BaseException) -> bool:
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
