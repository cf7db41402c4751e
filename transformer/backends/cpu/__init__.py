"""What makes training and search faster on a CPU. docs/design.md lists the parts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Self

import torch
from torch import Tensor, nn

from ...config import TrainConfig
from ...model.interface import Network
from ...model.objective import Objective
from ..base import AUTOMATIC, Backend, Item
from ..executor import Executor, Sample
from ..layers import checkpoint_layers
from ..packed.training import can_pack, fast_training
from .accelerate import (
    skip_unread_tokens,
    speed_up_dropout_calls,
    speed_up_inference,
    speed_up_training,
)
from .allocator import reusing_freed_memory
from .executors import LanesExecutor, OpenBlasExecutor
from .lanes import lane_count, open_lanes
from .layers import Noise
from .matmul import Matmul, lend_openblas, mkl_leads, openblas_deserves_threads
from .top_k import grouped_top_k


def has_bf16() -> bool:
    """Whether the hardware multiplies in bf16. Emulating it is many times slower than fp32."""
    known = hasattr(torch.cpu, "get_capabilities")
    return known and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class CpuBackend(Backend):
    @classmethod
    def choose(cls, precision: str = "auto", threads: int | None = None) -> Self:
        if precision in AUTOMATIC:
            precision = "bf16" if precision == "fastest" and has_bf16() else "fp32"
        return cls(torch.device("cpu"), precision, threads)

    @property
    def muon_dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bf16" and has_bf16() else torch.float32

    @contextmanager
    def working(self) -> Iterator[None]:
        with super().working(), reusing_freed_memory():
            yield

    def speed_up(self, network: Network) -> ExitStack:
        return speed_up_inference(network)

    def run_each(
        self, work: Callable[[Item], None], items: Sequence[Item], networks: Sequence[Network]
    ) -> None:
        with lend_openblas(), open_lanes(min(lane_count(networks), len(items))) as map_in_lanes:
            list(map_in_lanes(work, items))

    def top_k(self, values: Tensor, k: int) -> tuple[Tensor, Tensor]:
        return grouped_top_k(values, k) or super().top_k(values, k)

    def training(
        self, loss: Objective, network: Network, config: TrainConfig, sample: Sample | None = None
    ) -> AbstractContextManager[Executor]:
        if config.pack_tokens and can_pack(network, config):
            return fast_training(self, loss, network, config, sample, packs=True)
        if config.compile or self.dtype == torch.float16:  # the speed-ups suit neither
            return super().training(loss, network, config)
        return self._tuned(loss, network, config)

    @contextmanager
    def _tuned(self, loss: Objective, network: Network, config: TrainConfig) -> Iterator[Executor]:
        threads, noise, recomputes = torch.get_num_threads(), Noise(), config.checkpoint_activations
        # Recomputing a layer restores only torch's global generator, and lanes have their own.
        lanes = 1 if recomputes else lane_count([loss])
        with ExitStack() as changes:
            openblas = changes.enter_context(lend_openblas())
            generators: dict[nn.Module, torch.Generator | None] = {loss: None}
            executor: Executor
            if lanes > 1:
                executor, threads = LanesExecutor(self, loss, lanes), threads // lanes
                generators = {lane.loss: lane.generator for lane in executor.lanes}
            elif self.dtype == torch.float32 and openblas_deserves_threads(openblas, loss):
                executor, threads = OpenBlasExecutor(self, loss, openblas), 1
            else:
                executor = Executor(self, loss)
            products = Matmul(self.dtype, openblas is not None, threads, mkl_leads())
            for module, generator in generators.items():
                changes.enter_context(speed_up_training(module, products, noise, generator))
            changes.enter_context(skip_unread_tokens(network))
            changes.enter_context(speed_up_dropout_calls(network, noise))
            if recomputes:
                changes.enter_context(checkpoint_layers(network))
            yield executor
