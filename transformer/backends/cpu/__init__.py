"""What makes training and search faster on a CPU. docs/design.md lists the parts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Self

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from ...config import TrainConfig
from ...model.interface import Network, Predictor
from ...model.objective import Objective
from ...model.transformer import Transformer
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
from .decoding import FusedPredictor
from .dropout import Noise
from .executors import LanesExecutor, OpenBlasExecutor
from .lanes import lane_count, open_lanes
from .libraries import has_bf16, lend_openblas, mkl_leads, openblas_deserves_threads
from .matmul import Matmul
from .top_k import grouped_top_k


class CpuBackend(Backend):
    """A CPU, with all speed-ups that suit it."""

    @classmethod
    def choose(cls, precision: str = "auto", threads: int | None = None) -> Self:
        """Make the backend. `auto` is fp32, and `fastest` is bf16 if the hardware has it."""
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

    def predictor(self, network: Network) -> Predictor:
        if type(network) is Transformer and self.dtype == torch.float32:
            return FusedPredictor(network)
        return network

    def run_each(
        self, work: Callable[[Item], None], items: Sequence[Item], networks: Sequence[Network]
    ) -> None:
        lanes = min(lane_count(networks), len(items)) if len(items) > 1 else 1
        with lend_openblas(), open_lanes(lanes) as map_in_lanes:
            list(map_in_lanes(work, items))

    def top_k(self, values: Tensor, k: int) -> tuple[Tensor, Tensor]:
        return grouped_top_k(values, k) or super().top_k(values, k)

    def training(
        self, objective: Objective, config: TrainConfig, sample: Sample | None = None
    ) -> AbstractContextManager[Executor]:
        if config.pack_tokens and can_pack(objective.network, config):
            return fast_training(self, objective, config, sample, packs=True)
        if config.compile or self.dtype == torch.float16:  # the speed-ups suit neither
            return self.plain_training(objective, config)
        return self._tuned_training(objective, config)

    @contextmanager
    def _tuned_training(self, objective: Objective, config: TrainConfig) -> Iterator[Executor]:
        """Train on padded passes, with the faster `forward` functions of this package."""
        network = objective.network
        noise = Noise()
        with ExitStack() as changes:
            openblas = changes.enter_context(lend_openblas())
            executor, threads = self._share_cores(objective, config, openblas)
            matmul = Matmul(
                self.dtype,
                has_openblas=openblas is not None,
                threads=threads,
                prefers_torch=mkl_leads(),
            )
            if isinstance(executor, LanesExecutor):
                for lane in executor.lanes:
                    changes.enter_context(
                        speed_up_training(lane.objective, matmul, noise, lane.generator)
                    )
            else:
                changes.enter_context(speed_up_training(objective, matmul, noise))
            changes.enter_context(skip_unread_tokens(network))
            changes.enter_context(speed_up_dropout_calls(network, noise))
            if config.checkpoint_activations:
                changes.enter_context(checkpoint_layers(network))
            yield executor

    def _share_cores(
        self, objective: Objective, config: TrainConfig, openblas: ThreadpoolController | None
    ) -> tuple[Executor, int]:
        """Choose an executor. Return it with the number of threads that torch has in each pass."""
        threads = torch.get_num_threads()
        # Recomputing a layer restores only torch's global generator, and lanes have their own.
        lanes = 1 if config.checkpoint_activations else lane_count([objective])
        if lanes > 1:
            return LanesExecutor(self, objective, lanes), threads // lanes
        if self.dtype == torch.float32 and openblas_deserves_threads(openblas, objective):
            return OpenBlasExecutor(self, objective, openblas), 1
        return Executor(self, objective), threads
