"""NVIDIA's GPUs. docs/gpu.md says what runs where, and why."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Self, cast

import torch

from ...config import TrainConfig
from ...errors import InputError
from ...log import log
from ...model.batch import Nested, map_tensors
from ...model.interface import Network, Predictor
from ...model.objective import Objective
from ...model.transformer import Transformer
from ..base import AUTOMATIC, Backend
from ..executor import Executor, Sample
from ..features import Feature, is_enabled
from ..packed.attention import kernel_problem
from ..packed.training import can_pack, fast_training
from .decoding import GraphedPredictor
from .meter import Meter
from .overflow import FP16_SAFE_LIMIT, largest_activation
from .switches import switched


class CudaBackend(Backend):
    """One CUDA device."""

    search_tokens = 65_536
    steps_between_checks = 6
    runs_ahead = True

    @classmethod
    def choose(cls, index: int | None, precision: str, threads: int | None) -> Self:
        """Make the backend. Without an `index`, it takes the device of this process's rank."""
        count = torch.cuda.device_count()
        if index is None:
            # A scheduler may show each task just its own GPU. torchrun shows all ranks the same.
            sees_only_own = count == 1 and "TORCHELASTIC_RUN_ID" not in os.environ
            index = 0 if sees_only_own else int(os.environ.get("LOCAL_RANK", "0"))
        if index >= count:
            raise InputError(
                f"there is no device cuda:{index}, as torch sees {count} GPUs; "
                "choose another device, or start fewer ranks"
            )
        automatic = precision in AUTOMATIC
        if automatic:
            precision = "bf16" if _is_ampere_or_later(index) else "fp16"
        return cls(torch.device("cuda", index), precision, threads, chose_precision=automatic)

    @property
    def muon_dtype(self) -> torch.dtype:
        return torch.bfloat16 if _is_ampere_or_later(self.device.index) else torch.float32

    def suited_to(self, network: Network) -> Self:
        if not self.chose_precision or self.precision != "fp16":
            return self
        largest = largest_activation(network, self)
        if largest <= FP16_SAFE_LIMIT:
            return self
        log.warning(f"this model's activations reach {largest:,.0f}, too much for fp16; using fp32")
        return replace(self, precision="fp32")

    def free_memory(self) -> int:
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + cached

    def meter(self, operations_per_token: float) -> Callable[[float], str]:
        return Meter(self.device, self.dtype, operations_per_token)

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
        with super().working(), torch.cuda.device(self.device), switched(self.precision != "fp32"):
            yield

    def predictor(self, network: Network) -> Predictor:
        # Deterministic kernels for writing by index may wait for the card, which spoils a capture.
        capturable = not torch.are_deterministic_algorithms_enabled()
        if is_enabled(Feature.SEARCH_GRAPH) and capturable and GraphedPredictor.suits(network):
            return GraphedPredictor(cast(Transformer, network))
        return network

    def training(
        self, objective: Objective, config: TrainConfig, sample: Sample | None = None
    ) -> AbstractContextManager[Executor]:
        network = objective.network
        problem = kernel_problem(network, self.dtype, _is_ampere_or_later(self.device.index))
        packs = config.pack_tokens != 0 and can_pack(network, config, problem)
        if not packs and not network.projection():  # nothing is known about this kind of model
            return self.plain_training(objective, config)
        return fast_training(self, objective, config, sample, packs)


def _is_ampere_or_later(index: int) -> bool:
    """Tell whether a card multiplies in bf16, and has the kernel for packed attention."""
    return bool(torch.cuda.get_device_properties(index).major >= 8)
