"""The network under training, with all that an update changes."""

from dataclasses import dataclass

import torch

from ...model.file import write_network
from ...model.interface import Network
from ...storage.hdf5 import Reader, Writer
from .device_step import DeviceStep
from .loss_scaler import LossScaler
from .moving_average import WeightAverage
from .optimizer import Optimizer


@dataclass
class Learner:
    """Owns the weights, the optimizer, the moving average and the loss scale."""

    network: Network
    optimizer: Optimizer
    average: WeightAverage
    scaler: LossScaler
    device_step: DeviceStep | None = None  # on a GPU, does the work of `optimizer` and `average`

    def step(self, update: int, lr: float, divisor: float, norm: float) -> None:
        """Apply the accumulated gradients.

        Args:
            update: This update's number, from 1.
            lr: Its learning rate.
            divisor: What turns the accumulated gradients into the gradient per token.
            norm: The norm of the gradient per token.
        """
        if self.device_step:
            self.device_step.launch(update, lr, divisor)
        else:
            self.optimizer.step(lr, divisor, norm)
            self.average.follow(update)
        self.scaler.succeeded()

    def is_finite(self) -> bool:
        """Return whether all weights are finite."""
        finite = [weight.isfinite().all() for weight in self.network.parameters()]
        return bool(torch.stack(finite).all())

    def save(self, file: Writer) -> None:
        """Write all but the frozen weights under adapters, which a run stores once."""
        write_network(file, self.network, with_base=False)
        for part in (self.average, self.optimizer, self.scaler):
            part.save(file)

    def restore(self, file: Reader) -> None:
        """Take everything from a state but the network, which the parts were built around."""
        for part in (self.average, self.optimizer, self.scaler):
            part.restore(file)
