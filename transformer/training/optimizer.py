"""The optimizers on the menu, behind one interface.

They are `torch.optim`'s functional forms. Its classes import the compiler stack, which costs over a
second and 70 MB at each start.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from ..config import OptimConfig
from ..errors import InputError
from ..model.device import Compute, has_bf16
from ..model.interface import Network
from .muon import muon

DEFAULT_MOMENTUM = {"muon": 0.95, "sgd": 0.9}


class Group(NamedTuple):
    """What the parameters that step together have in common."""

    kind: str
    lr_multiplier: float
    weight_decay: float


class Optimizer:
    """Owns the trained parameters and their gradients, which are zeroed but never freed."""

    def __init__(self, network: Network, config: OptimConfig, compute: Compute) -> None:
        self.config = config
        # On a CPU, fp32 means fp32 throughout.
        wanted = compute.device.type == "cuda" or compute.precision == "bf16"
        self._muon_type = torch.bfloat16 if wanted and has_bf16(compute.device) else torch.float32
        named = dict(network.named_parameters())
        for name in _matching(named, config.freeze, "optim.freeze"):
            named[name].requires_grad_(False)
        self.named = {name: weight for name, weight in named.items() if weight.requires_grad}
        if not self.named:
            raise InputError("optim.freeze leaves nothing to train")
        self.parameters = list(self.named.values())
        for weight in self.parameters:
            weight.grad = torch.zeros_like(weight)

        multipliers = dict.fromkeys(named, 1.0)
        for pattern, multiplier in config.lr_multipliers.items():
            for name in _matching(named, [pattern], "optim.lr_multipliers"):
                multipliers[name] = multiplier
        # Muon is for the layers' linear maps; embeddings and norms stay with AdamW.
        modules = (module for layer in network.layers().values() for module in layer.modules())
        linear = {id(module.weight) for module in modules if isinstance(module, nn.Linear)}
        self._groups: dict[Group, list[str]] = defaultdict(list)
        for name, weight in self.named.items():
            kind = "adamw" if config.name == "muon" and id(weight) not in linear else config.name
            decay = config.weight_decay if weight.ndim > 1 else 0.0
            self._groups[Group(kind, multipliers[name], decay)].append(name)
        self.state: dict[str, Tensor] = {}  # by "parameter/key"; an entry starts as zeros

    @property
    def gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.parameters if weight.grad is not None]

    def gradient_norm(self) -> float:
        return float(nn.utils.get_total_norm(self.gradients))

    def step(self, lr: float, divisor: float, norm: float) -> None:
        """Step along the summed gradients over `divisor`, whose norm is `norm`, after clipping."""
        clip = self.config.clip_norm
        torch._foreach_mul_(self.gradients, (clip / norm if 0 < clip < norm else 1) / divisor)
        for group, names in self._groups.items():
            self._step_group(group, names, lr * group.lr_multiplier)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.state = {key: value.to(self.parameters[0].device) for key, value in state.items()}

    @torch.no_grad()
    def _step_group(self, group: Group, names: list[str], lr: float) -> None:
        config, kind = self.config, group.kind
        weights: list[Tensor] = [self.named[name] for name in names]
        gradients: list[Any] = [weight.grad for weight in weights]
        momentum = DEFAULT_MOMENTUM.get(kind, 0.0) if config.momentum is None else config.momentum

        def state(key: str, needed: bool = True) -> list[Any]:
            for name, weight in zip(names, weights, strict=True):
                if needed and f"{name}/{key}" not in self.state:
                    self.state[f"{name}/{key}"] = weight.new_zeros(
                        () if key == "step" else weight.shape
                    )
            return [self.state[f"{name}/{key}"] for name in names if needed]

        shared: dict[str, Any] = {"lr": lr, "weight_decay": group.weight_decay}
        if kind == "muon":
            shared |= {"momentum": momentum, "dtype": self._muon_type}
            return muon(weights, gradients, state("momentum"), **shared)
        shared["maximize"] = False
        if kind == "sgd":
            options: dict[str, Any] = {"momentum": momentum, "dampening": 0, "nesterov": False}
            sgd(weights, gradients, state("momentum", momentum > 0), **options, **shared)
        elif kind == "adagrad":
            adagrad(
                weights,
                gradients,
                state("sum"),
                state("step"),
                lr_decay=0,
                eps=config.eps,
                foreach=False,
                **shared,
            )
        elif kind == "rmsprop":
            options = {"alpha": config.betas[1], "eps": config.eps, "momentum": momentum}
            options |= {"centered": False, "foreach": False}
            squares, momenta = state("square_avg"), state("momentum", momentum > 0)
            rmsprop(weights, gradients, squares, [], momenta, state("step"), **options, **shared)
        else:
            options = {"beta1": config.betas[0], "beta2": config.betas[1], "eps": config.eps}
            options |= {"amsgrad": config.amsgrad, "decoupled_weight_decay": kind == "adamw"}
            peaks = state("max_exp_avg_sq", config.amsgrad)
            means, squares, steps = state("exp_avg"), state("exp_avg_sq"), state("step")
            adam(weights, gradients, means, squares, peaks, steps, fused=True, **options, **shared)


def _matching(names: Iterable[str], patterns: Iterable[str], setting: str) -> list[str]:
    found = []
    for pattern in patterns:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            groups = ", ".join(dict.fromkeys(f"{name.partition('.')[0]}.*" for name in names))
            raise InputError(f"{setting}: no parameter matches {pattern!r}; try one of {groups}")
        found += matches
    return found
