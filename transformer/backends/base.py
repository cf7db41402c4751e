"""What the rest of h5nmt asks of a device, answered without any speed-up."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor

from ..config import TrainConfig
from ..model.batch import Nested, map_tensors
from ..model.interface import Network, Predictor
from ..model.objective import Objective
from .executor import Executor, Sample
from .layers import checkpoint_layers, compile_layers
from .threads import own_threads

HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
AUTOMATIC = ("auto", "fastest")  # the precisions that leave the choice to the backend
Item = TypeVar("Item")


@dataclass(frozen=True)
class Backend:
    """A device and a precision. This class is the plain twin of its faster subclasses."""

    device: torch.device
    precision: str = "fp32"
    threads: int | None = None  # None takes the usable cores
    chose_precision: bool = False  # whether the user left the precision to the backend

    search_tokens: ClassVar[int] = 4_096  # in a batch: source tokens times the beam
    steps_between_checks: ClassVar[int] = 1  # of a search, for finished sentences
    runs_ahead: ClassVar[bool] = False  # whether the host goes on while the device works

    @property
    def dtype(self) -> torch.dtype:
        """The type of the large matrix products."""
        return HALF_TYPES.get(self.precision, torch.float32)

    @property
    def muon_dtype(self) -> torch.dtype:
        """The type in which Muon orthogonalises its updates."""
        return torch.float32

    def suited_to(self, network: Network) -> Self:
        """Return a backend with another precision, if the one it chose overflows in `network`."""
        return self

    def free_memory(self) -> int | None:
        """Return the free bytes, if the device has memory of its own."""
        return None

    def meter(self, operations_per_token: float) -> Callable[[float], str] | None:
        """Return a function from tokens per second to a remark on how well the device is used."""
        return None

    def autocast(self) -> AbstractContextManager[Any]:
        """Return a context in which products use the backend's precision."""
        half = HALF_TYPES.get(self.precision)
        return torch.autocast(self.device.type, half, enabled=half is not None)

    def send(self, value: Nested) -> Nested:
        """Move a tensor or a batch from the host to the device."""
        return map_tensors(lambda tensor: tensor.to(self.device), value)

    def seed(self, seed: int) -> None:
        """Seed the default generators of the host and of the device."""
        torch.default_generator.manual_seed(seed)

    def keeping_seeds(self) -> AbstractContextManager[Any]:
        """Return a context after which the default generators are as they were before."""
        return torch.random.fork_rng(devices=[])

    @contextmanager
    def working(self) -> Iterator[None]:
        """Set the process up for work on this device, and put it back afterwards."""
        with own_threads(self.threads):
            yield

    def speed_up(self, network: Network) -> AbstractContextManager[Any]:
        """Make a network search and score faster, from now until the context, if any, ends."""
        return nullcontext()

    def predictor(self, network: Network) -> Predictor:
        """Return the fastest way to search with a network, which is on the device."""
        return network

    def run_each(
        self, work: Callable[[Item], None], items: Sequence[Item], networks: Sequence[Network]
    ) -> None:
        """Do `work`, which uses `networks` without gradients, on each item in any order."""
        for item in items:
            work(item)

    def top_k(self, values: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Return the largest values of each row, at most `k`, and their indices."""
        best, indices = values.topk(min(k, values.shape[-1]))
        return best, indices

    def training(
        self, objective: Objective, config: TrainConfig, sample: Sample | None = None
    ) -> AbstractContextManager[Executor]:
        """Return a context with the fastest executor. The objective is plain again afterwards.

        Args:
            objective: The network, which is on the device, with its losses.
            config: The settings that choose among the speed-ups.
            sample: Examples on which a fast path is compared with the plain one before it is used.
        """
        return self.plain_training(objective, config)

    @contextmanager
    def plain_training(self, objective: Objective, config: TrainConfig) -> Iterator[Executor]:
        """Train on padded passes, with only the compiling and recomputing that `config` asks."""
        with ExitStack() as changes:
            if config.compile:
                changes.enter_context(compile_layers(objective.network))
            if config.checkpoint_activations:
                changes.enter_context(checkpoint_layers(objective.network))
            yield Executor(self, objective)
