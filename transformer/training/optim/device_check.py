"""Comparing the step on the device with its plain twin, on a small network."""

import copy
import math

import torch
from torch import Tensor, nn

from ...backends import Backend
from ...backends.features import compare
from ...backends.gradients import Gradients
from ...backends.replay import Recorder
from ...model.batch import AnyBatch
from ...model.interface import Network
from .device_step import DeviceStep
from .moving_average import WeightAverage
from .optimizer import Optimizer

TOLERANCE = 0.1  # of the weights' change. Muon's iterations in bf16 magnify any rounding
# Each update's rate, divisor and size of gradient. They are clipped, left alone, or not finite.
# The first is a graph's warm-up, and all others are replays.
UPDATES = ((0.1, 2.0, 10.0), (0.05, 90.0, 1.0), (0.1, 1.0, math.nan), (0.2, 3.0, 10.0))


class _Probe(Network):
    """Has weights of each kind that an optimizer tells apart."""

    def __init__(self, like: Network) -> None:
        super().__init__(like.settings, like.vocabularies)
        self.stack = nn.ModuleList([nn.Linear(16, 48), nn.Linear(16, 48), nn.Linear(48, 16)])
        self.output = nn.Linear(16, 7, bias=False)

    def forward(self, batch: AnyBatch) -> Tensor:
        raise NotImplementedError("its gradients are drawn at random")


class _Trial:
    """A copy of the probe, with all that a step changes."""

    def __init__(self, probe: _Probe, like: Optimizer, backend: Backend) -> None:
        network = copy.deepcopy(probe).to(backend.device)
        config = like.config.model_copy(update={"lr_multipliers": {"output.*": 2.0}})
        self.optimizer = Optimizer(network, config, like.muon_dtype)
        self.average = WeightAverage(network, decay=0.9)
        self.gradients = Gradients(network)

    def set_gradients(self, values: list[Tensor]) -> None:
        for gradient, value in zip(self.gradients.views, values, strict=True):
            gradient.copy_(value)

    def snapshot(self) -> dict[str, Tensor]:
        """Copy the weights, the average and the optimizer's state to the host."""
        averages, weights = self.average.trained_pairs()
        state = [tensor for _, tensor in sorted(self.optimizer.state.items())]
        parts = {"weights' change": weights, "average's change": averages, "state": state}
        return {
            name: torch.cat([tensor.detach().flatten() for tensor in tensors]).cpu()
            for name, tensors in parts.items()
            if tensors
        }


def check_device_step(
    network: Network, optimizer: Optimizer, backend: Backend, recorder: Recorder | None
) -> None:
    """Raise unless a `DeviceStep` with a run's settings steps, clips and skips as its twin does."""
    with backend.keeping_seeds():
        backend.seed(0)
        probe = _Probe(network)
        drawn = [[torch.randn_like(weight) for weight in probe.parameters()] for _ in UPDATES]
    fast = _Trial(probe, optimizer, backend)
    plain = _Trial(probe, optimizer, backend)
    device_step = DeviceStep(
        optimizer=fast.optimizer,
        average=fast.average,
        gradients=fast.gradients,
        loss_sums=torch.ones(1, device=backend.device),
        backend=backend,
        recorder=recorder,
    )
    start = plain.snapshot()
    for update, (lr, divisor, size) in enumerate(UPDATES, start=1):
        gradients = backend.send([size * values for values in drawn[update - 1]])
        fast.set_gradients(gradients)
        plain.set_gradients(gradients)
        before = fast.snapshot()
        device_step.launch(update, lr, divisor)
        after = fast.snapshot()
        if not math.isfinite(size):
            if not all(torch.equal(before[name], after[name]) for name in after):
                raise ArithmeticError("it does not skip a gradient that is not finite")
            continue
        norm = plain.gradients.norm()
        compare("norm", device_step.figures[0], norm, TOLERANCE)
        plain.optimizer.step(lr, divisor, float(norm) / divisor)
        plain.average.follow(update)
        for name, expected in plain.snapshot().items():
            origin = start.get(name, 0)
            compare(name, after[name] - origin, expected - origin, TOLERANCE)
