"""NVIDIA's GPUs."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

import torch

from ...errors import InputError
from ...model.batch import Nested, map_tensors
from ..base import AUTOMATIC, Backend


class CudaBackend(Backend):
    search_tokens = 65_536
    steps_between_checks = 6
    runs_ahead = True

    @classmethod
    def choose(cls, index: int | None, precision: str, threads: int | None) -> Self:
        index = int(os.environ.get("LOCAL_RANK", "0")) if index is None else index
        if index >= torch.cuda.device_count():
            raise InputError(
                f"there is no device cuda:{index}, as torch sees {torch.cuda.device_count()} GPUs; "
                "choose another device, or start fewer ranks"
            )
        if precision in AUTOMATIC:
            precision = "bf16" if _has_bf16(index) else "fp16"
        return cls(torch.device("cuda", index), precision, threads)

    @property
    def muon_dtype(self) -> torch.dtype:
        return torch.bfloat16 if _has_bf16(self.device.index) else torch.float32

    def send(self, value: Nested) -> Nested:
        # Only a copy from pinned memory lets the host run ahead of the GPU.
        return map_tensors(lambda x: x.pin_memory().to(self.device, non_blocking=True), value)

    def seed(self, seed: int) -> None:
        super().seed(seed)
        torch.cuda.manual_seed(seed)

    def keeping_seeds(self) -> AbstractContextManager[Any]:
        return torch.random.fork_rng(devices=[self.device.index])

    @contextmanager
    def working(self) -> Iterator[None]:
        torch.set_float32_matmul_precision("highest" if self.precision == "fp32" else "high")
        with super().working(), torch.cuda.device(self.device):
            yield


def _has_bf16(index: int) -> bool:
    return bool(torch.cuda.get_device_properties(index).major >= 8)
