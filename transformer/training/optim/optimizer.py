"""The optimizers that `optim.name` chooses from, behind one interface.

They are `torch.optim`'s functions. Its classes import the compiler stack, which costs each start
nearly two seconds and 72 MiB: a sixth of all that a small model's run needs.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from ...config import OptimConfig
from ...model.file import read_tensors, write_tensors
from ...model.interface import Network
from ...storage.hdf5 import Reader, Writer
from .groups import freeze as freeze
from .groups import parameter_groups
from .muon import muon

DEFAULT_MOMENTUM = {"muon": 0.95, "sgd": 0.9}


class GroupStep(NamedTuple):
    """One group's part of an update."""

    names: list[str]
    weights: list[Tensor]
    gradients: list[Tensor]
    lr: Any  # a number, or for fused kernels a tensor on the device
    weight_decay: float

    @property
    def foreach(self) -> bool:
        """Whether one call for all tensors is faster than a loop, as it is on a GPU."""
        return not self.weights[0].is_cpu


class Optimizer:
    """Clips the gradients of a network's trainable parameters, and steps along them."""

    def __init__(
        self, network: Network, config: OptimConfig, muon_dtype: torch.dtype = torch.float32
    ) -> None:
        """Group the parameters. Those to freeze must be frozen by now.

        Args:
            network: The network to train.
            config: The algorithm and its settings.
            muon_dtype: The precision in which Muon orthogonalises.
        """
        self.config = config
        self.muon_dtype = muon_dtype
        self.named = {
            name: weight for name, weight in network.named_parameters() if weight.requires_grad
        }
        self.state: dict[str, Tensor] = {}  # by "parameter/key"; an entry starts as zeros
        self._groups = parameter_groups(network, config)

    @torch.no_grad()
    def step(self, lr: float, divisor: float, norm: float) -> None:
        """Update the weights. The gradients are overwritten.

        Args:
            lr: The learning rate, before each group's multiplier.
            divisor: What turns the accumulated gradients into the gradient per token.
            norm: The norm of the gradient per token, which is clipped to `optim.clip_norm`.
        """
        clip_norm = self.config.clip_norm
        clipping = clip_norm / norm if 0 < clip_norm < norm else 1
        algorithms: dict[str, Callable[[GroupStep], None]] = {
            "muon": self._muon,
            "sgd": self._sgd,
            "adagrad": self._adagrad,
            "rmsprop": self._rmsprop,
            "adam": self.adam,
            "adamw": self.adam,
        }
        for algorithm, step in self.group_steps(lr):
            torch._foreach_mul_(step.gradients, clipping / divisor)
            algorithms[algorithm](step)

    def group_steps(self, lr: float | Tensor) -> Iterator[tuple[str, GroupStep]]:
        """Yield each group's algorithm, and its part of an update at the rate `lr`."""
        for group, names in self._groups.items():
            weights: list[Tensor] = [self.named[name] for name in names]
            gradients: list[Any] = [weight.grad for weight in weights]
            group_lr = lr * group.lr_multiplier
            yield (
                group.algorithm,
                GroupStep(names, weights, gradients, group_lr, group.weight_decay),
            )

    def save(self, file: Writer) -> None:
        write_tensors(file, "optimizer/", self.state)

    def restore(self, file: Reader) -> None:
        for entry, value in read_tensors(file, "optimizer/"):
            name, key = entry.rsplit("/", 1)
            if name in self.named:  # a fork may have frozen it
                self._state_entry(name, key).copy_(value)

    @property
    def momentum(self) -> float:
        """The momentum that is set, or else the algorithm's usual one."""
        if self.config.momentum is not None:
            return self.config.momentum
        return DEFAULT_MOMENTUM.get(self.config.name, 0.0)

    def _state_entry(self, name: str, key: str) -> Tensor:
        """Return one tensor of a parameter's state, and create it on first use."""
        entry = f"{name}/{key}"
        if entry not in self.state:
            weight = self.named[name]
            if key != "step":
                self.state[entry] = weight.new_zeros(weight.shape)
            elif self.config.name in ("adagrad", "rmsprop"):
                # These read their step counts on the host, and would wait for a GPU each time.
                self.state[entry] = torch.zeros(())
            else:
                self.state[entry] = weight.new_zeros(())
        return self.state[entry]

    def states(self, step: GroupStep, key: str) -> list[Any]:
        """Return one tensor of state for each of a group's parameters."""
        return [self._state_entry(name, key) for name in step.names]

    def _muon(self, step: GroupStep) -> None:
        muon(
            step.weights,
            step.gradients,
            self.states(step, "momentum"),
            lr=step.lr,
            momentum=self.momentum,
            weight_decay=step.weight_decay,
            dtype=self.muon_dtype,
        )

    def _sgd(self, step: GroupStep) -> None:
        sgd(
            step.weights,
            step.gradients,
            momentum_buffer_list=self.states(step, "momentum") if self.momentum else [],
            lr=step.lr,
            momentum=self.momentum,
            weight_decay=step.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
            foreach=step.foreach,
        )

    def _adagrad(self, step: GroupStep) -> None:
        adagrad(
            step.weights,
            step.gradients,
            state_sums=self.states(step, "sum"),
            state_steps=self.states(step, "step"),
            lr=step.lr,
            lr_decay=0,
            eps=self.config.eps,
            weight_decay=step.weight_decay,
            maximize=False,
            foreach=step.foreach,
        )

    def _rmsprop(self, step: GroupStep) -> None:
        rmsprop(
            step.weights,
            step.gradients,
            square_avgs=self.states(step, "square_avg"),
            grad_avgs=[],
            momentum_buffer_list=self.states(step, "momentum") if self.momentum else [],
            state_steps=self.states(step, "step"),
            lr=step.lr,
            alpha=self.config.betas[1],
            eps=self.config.eps,
            momentum=self.momentum,
            weight_decay=step.weight_decay,
            centered=False,
            maximize=False,
            foreach=step.foreach,
        )

    def adam(
        self, step: GroupStep, grad_scale: Tensor | None = None, found_inf: Tensor | None = None
    ) -> None:
        """Step with Adam or AdamW. Muon leaves the parameters that it cannot train to AdamW.

        Args:
            step: The group's part of the update.
            grad_scale: What to divide the gradients by.
            found_inf: If this is 1, nothing changes.
        """
        config = self.config
        adam(
            step.weights,
            step.gradients,
            max_exp_avg_sqs=self.states(step, "max_exp_avg_sq") if config.amsgrad else [],
            exp_avgs=self.states(step, "exp_avg"),
            exp_avg_sqs=self.states(step, "exp_avg_sq"),
            state_steps=self.states(step, "step"),
            lr=step.lr,
            beta1=config.betas[0],
            beta2=config.betas[1],
            eps=config.eps,
            weight_decay=step.weight_decay,
            decoupled_weight_decay=config.name != "adam",
            amsgrad=config.amsgrad,
            maximize=False,
            foreach=False,
            fused=True,
            grad_scale=grad_scale,
            found_inf=found_inf,
        )
