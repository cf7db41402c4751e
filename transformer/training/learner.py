"""The network under training, with all that changes when it learns."""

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
from ..model.file import read_tensor, write_network, write_tensors
from ..model.interface import Network
from ..storage.hdf5 import Reader, Writer
from .loss import ChunkedLoss
from .optimizer import Optimizer
from .scaler import LossScaler


def seed_torch(device: torch.device, *key: int) -> None:
    """Make the random numbers that follow a function of `key`."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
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
        self.optimizer = Optimizer(network, config.optim)
        self.scaler = LossScaler(enabled=compute.precision == "fp16")
        self._loss = ChunkedLoss(config.train.label_smoothing, compute.dtype)
        averages = dict(self.average.named_parameters())
        self._averages: list[Tensor] = [averages[name] for name in self.optimizer.named]
        for layer in network.layers().values():
            if config.train.checkpoint_activations:
                layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
            if config.train.compile:
                layer.compile(dynamic=True)

    def learn(self, batch: Batch, *key: int) -> Tensor:
        """Add the batch's gradient to the sums, with dropout drawn from `key`. Return its loss."""
        seed_torch(self.compute.device, self.config.seed, 4, *key)
        if not self.network.training:
            self.network.train()
        with self.compute.autocast():
            hidden = self.network(batch)
        weight, bias = self.network.projection()
        return self._loss.backward(hidden, weight, bias, batch.target, self.scaler.scale)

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
