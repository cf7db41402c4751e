"""The network under training, with all that changes when it learns."""

from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from ..config import Config
from ..data.batch import Batch
from ..model.device import Compute
from ..model.fast import multiplies_by_product, randomness
from ..model.file import read_tensor, write_network, write_tensors
from ..model.interface import Network
from ..model.lanes import lane_count
from ..model.products import openblas_deserves_threads, threads_to_openblas
from ..storage.hdf5 import Reader, Writer
from .loss import ChunkedLoss
from .optimizer import Optimizer
from .scaler import LossScaler


def seed_torch(device: torch.device, *key: int) -> None:
    """Make the random numbers that follow in this thread a function of `key`."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    (randomness.generator or torch.default_generator).manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


class Learner:
    def __init__(self, network: Network, config: Config, compute: Compute) -> None:
        self.config, self.compute = config, compute
        # The moving average of the weights is what is validated and stored in model files. It is
        # a network of its own also beside a compiled one, which search would make recompile.
        self.network = self.average = network.to(compute.device)
        if config.train.ema_decay or config.train.compile:
            self.average = type(network)(network.settings, network.vocabularies)
            self.average.requires_grad_(False).to(compute.device).load_weights(network.weights())
        self.optimizer = Optimizer(network, config.optim, compute)
        self.scaler = LossScaler(enabled=compute.precision == "fp16")
        # Each further lane has a twin of the network: the same weights, but gradients of its own.
        train = config.train
        plain = compute.dtype != torch.float16 and not (
            train.compile or train.checkpoint_activations
        )
        self.lanes = lane_count([network], compute.device) if plain else 1
        self._threads_to_openblas = (
            (compute.device.type, compute.dtype, self.lanes) == ("cpu", torch.float32, 1)
            and not train.compile
            and multiplies_by_product(network)
            and openblas_deserves_threads()
        )
        self._networks = [network, *(_twin(network) for _ in range(self.lanes - 1))]
        self._twin_gradients = {
            lane: [weight.grad for weight in twin.parameters() if weight.grad is not None]
            for lane, twin in enumerate(self._networks[1:], start=1)
        }
        self._uncollected: set[int] = set()
        self._losses = [ChunkedLoss(train.label_smoothing, compute.dtype) for _ in self._networks]
        averages = dict(self.average.named_parameters())
        self._averages: list[Tensor] = [averages[name] for name in self.optimizer.named]
        for layer in network.layers().values():
            if config.train.checkpoint_activations:
                layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
            if config.train.compile:
                layer.compile(dynamic=True)

    def learn(self, batch: Batch, position: int, part: int = 0, lane: int = 0) -> Tensor:
        """Add the batch's gradient to its lane's sums, and return its loss.

        Its dropout depends on its `position` in the stream and its `part`, not on the lane.
        """
        network = self._networks[lane]
        self._uncollected.add(lane)
        if not network.training:
            network.train()
        with threads_to_openblas() if self._threads_to_openblas else nullcontext():
            randomness.generator = torch.Generator() if lane else None
            try:
                seed_torch(self.compute.device, self.config.seed, 4, position, part)
                with self.compute.autocast():
                    hidden = network(batch)
            finally:
                randomness.generator = None
            loss = self._losses[lane]
            return loss.backward(hidden, *network.projection(), batch.target, self.scaler.scale)

    def collect(self, lane: int) -> None:
        """Move a lane's gradients into the network's own, which are those of lane 0."""
        if lane:
            torch._foreach_add_(self.optimizer.gradients, self._twin_gradients[lane])
            torch._foreach_zero_(self._twin_gradients[lane])
            self._uncollected.discard(lane)

    def zero_gradients(self) -> None:
        torch._foreach_zero_(self.optimizer.gradients)
        for lane in self._uncollected - {0}:
            torch._foreach_zero_(self._twin_gradients[lane])
        self._uncollected.clear()

    @torch.no_grad()
    def step(self, update: int, lr: float, divisor: float, norm: float) -> None:
        self.optimizer.step(lr, divisor, norm)
        self.scaler.succeeded()
        if self.average is not self.network:
            # Early on it forgets faster, or the random initial weights would linger in it.
            decay = min(self.config.train.ema_decay, update / (update + 9))
            torch._foreach_lerp_(self._averages, list(self.optimizer.parameters), 1 - decay)

    def is_finite(self) -> bool:
        return all(bool(weight.isfinite().all()) for weight in self.optimizer.parameters)

    def write(self, file: Writer) -> None:
        write_network(file, self.network)
        if self.config.train.ema_decay:
            write_tensors(file, "average/", self.average.weights())
        write_tensors(file, "optimizer/", self.optimizer.state)
        file.meta["scaler"] = {k: v for k, v in asdict(self.scaler).items() if k != "enabled"}

    def restore(self, file: Reader) -> None:
        """Take everything from a state but the network, which this learner was built around."""

        def tensors(prefix: str) -> dict[str, Any]:
            return {name: read_tensor(file, prefix + name) for name in file.shapes(prefix)}

        if self.config.train.ema_decay:
            self.average.load_weights(tensors("average/"))
        self.optimizer.restore(tensors("optimizer/"))
        self.scaler = LossScaler(self.scaler.enabled, **file.meta["scaler"])


def _twin(network: Network) -> Network:
    twin = type(network)(network.settings, network.vocabularies)
    for ours, theirs in zip(twin.parameters(), network.parameters(), strict=True):
        ours.data, ours.requires_grad = theirs.data, theirs.requires_grad
        ours.grad = torch.zeros_like(ours) if ours.requires_grad else None
    return twin
