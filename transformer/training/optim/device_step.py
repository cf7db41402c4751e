"""The optimizer's step for a GPU: clipping, skipping and the rate are all decided on the device.

The host reads nothing, so it can run ahead, and one CUDA graph holds the whole step. The work is
done by torch's fused optimizer kernels. They take their rate from a tensor, divide the gradient
as they read it, and return at once if a flag is set. `Optimizer.step` followed by
`WeightAverage.follow` is the plain twin, and has the same state.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...backends import Backend
from ...backends.gradients import Gradients
from ...backends.replay import Recorder, Repeated
from .moving_average import WeightAverage
from .muon import ADAM_RMS, orthogonalize
from .optimizer import GroupStep, Optimizer


def has_kernels(optimizer: Optimizer) -> bool:
    """Tell whether the fused kernels can take an optimizer's steps."""
    if optimizer.config.name == "muon":
        return optimizer.momentum > 0
    return optimizer.config.name in ("adam", "adamw", "sgd")


class DeviceStep:
    """Applies the accumulated gradients, unless they or the losses are not finite.

    Args:
        optimizer: Has the weights, the settings and the state.
        average: Has the moving average. Its network must have no buffers to copy.
        gradients: The accumulated gradients.
        loss_sums: (losses,): where the accumulated losses are.
        backend: The device.
        recorder: Captures the step as a graph. Without one, its kernels are launched one by one.

    Attributes:
        figures: (1 + losses,): the last step's norm of the accumulated gradient, and its losses.
    """

    def __init__(
        self,
        *,
        optimizer: Optimizer,
        average: WeightAverage,
        gradients: Gradients,
        loss_sums: Tensor,
        backend: Backend,
        recorder: Recorder | None,
    ) -> None:
        self.figures = torch.zeros(1 + len(loss_sums), device=backend.device)
        self._optimizer = optimizer
        self._average = average
        self._gradients = gradients
        self._loss_sums = loss_sums
        self._backend = backend
        self._repeated = Repeated(recorder)
        self._inputs = torch.zeros(3, device=backend.device)

    def launch(self, update: int, lr: float, divisor: float) -> None:
        """Start the step, without waiting for it. The gradients are overwritten.

        Args:
            update: This update's number, from 1.
            lr: Its learning rate.
            divisor: What turns the accumulated gradients into the gradient per token.
        """
        inputs = torch.tensor([lr, divisor, self._average.rate(update)], dtype=torch.float32)
        self._inputs.copy_(self._backend.send(inputs))
        self._repeated.run(self._step)

    @torch.no_grad()
    def _step(self) -> None:
        optimizer = self._optimizer
        lr, divisor, averaging_rate = self._inputs.unbind()
        norm = self._gradients.norm()
        self.figures.copy_(torch.cat([norm[None], self._loss_sums]))
        skip = (~self.figures.isfinite().all()).float()
        if optimizer.config.clip_norm:
            divisor = torch.maximum(divisor, norm / optimizer.config.clip_norm)

        for algorithm, step in optimizer.group_steps(lr):
            if algorithm == "muon":
                self._muon(step, divisor, skip)
            elif algorithm == "sgd":
                self._sgd(step, divisor, skip)
            else:
                optimizer.adam(step, grad_scale=divisor, found_inf=skip)

        if self._average.decay:
            # average -= rate * (average - weight)
            averages, weights = self._average.trained_pairs()
            _fused_sgd(averages, weights, skip, lr=averaging_rate, weight_decay=1.0, maximize=True)

    def _sgd(self, step: GroupStep, divisor: Tensor, skip: Tensor) -> None:
        momentum = self._optimizer.momentum
        _fused_sgd(
            step.weights,
            step.gradients,
            skip,
            momenta=self._optimizer.states(step, "momentum") if momentum else [],
            lr=step.lr,
            momentum=momentum,
            weight_decay=step.weight_decay,
            grad_scale=divisor,
        )

    def _muon(self, step: GroupStep, divisor: Tensor, skip: Tensor) -> None:
        """Step as `muon` does, with one kernel before the orthogonalisation and one after it."""
        momentum = self._optimizer.momentum
        momenta = self._optimizer.states(step, "momentum")
        by_shape: dict[torch.Size, list[int]] = defaultdict(list)
        for index, weight in enumerate(step.weights):
            by_shape[weight.shape].append(index)
        for shape, indices in by_shape.items():
            # Nesterov's step on zeros, at a rate of -1, leaves its direction in them. With the
            # gradients scaled by 1 - momentum, its sums are Muon's moving averages.
            stacked = step.weights[0].new_zeros(len(indices), *shape)
            _fused_sgd(
                stacked.unbind(),
                [step.gradients[index] for index in indices],
                skip,
                momenta=[momenta[index] for index in indices],
                lr=-1.0,
                momentum=momentum,
                nesterov=True,
                grad_scale=divisor / (1 - momentum),
            )
            directions = orthogonalize(stacked, self._optimizer.muon_dtype).contiguous()
            size = ADAM_RMS * max(shape) ** 0.5
            _fused_sgd(
                [step.weights[index] for index in indices],
                directions.unbind(),
                skip,
                lr=step.lr * size,
                weight_decay=step.weight_decay / size,
            )


def _fused_sgd(
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    skip: Tensor,
    momenta: Sequence[Tensor] = (),
    **options: Any,
) -> None:
    """Subtract `lr * (gradient + weight_decay * weight)` in one pass, unless `skip` is 1.

    The `options` are those of `torch.optim.SGD`, and `grad_scale`, which divides the gradients.
    """
    defaults: dict[str, Any] = {
        "weight_decay": 0.0,
        "momentum": 0.0,
        "dampening": 0.0,
        "nesterov": False,
        "maximize": False,
        "is_first_step": False,
    }
    tensors = list(weights), list(gradients), list(momenta)
    torch._fused_sgd_(*tensors, found_inf=skip, **defaults | options)
