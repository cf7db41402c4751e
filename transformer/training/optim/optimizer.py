"""The optimizers on the menu, behind one interface.

They are `torch.optim`'s functions. Its classes import the compiler stack, which costs each start
nearly two seconds and 72 MiB: a sixth of all that a small model's run needs.
"""

from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adagrad import adagrad
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from ...config import OptimConfig
from ...errors import InputError
from ...model.file import read_tensors, write_tensors
from ...model.interface import Network
from ...storage.hdf5 import Reader, Writer
from .muon import muon

DEFAULT_MOMENTUM = {"muon": 0.95, "sgd": 0.9}


class Group(NamedTuple):
    """What the parameters that step together have in common."""

    kind: str
    lr_multiplier: float
    weight_decay: float


def freeze(network: Network, patterns: Iterable[str]) -> None:
    named = dict(network.named_parameters())
    for name in _matching(named, patterns, "optim.freeze"):
        named[name].requires_grad_(False)
    if not any(weight.requires_grad for weight in named.values()):
        raise InputError("optim.freeze leaves nothing to train")


class Optimizer:
    def __init__(
        self, network: Network, config: OptimConfig, muon_dtype: torch.dtype = torch.float32
    ) -> None:
        self.config, self.muon_dtype = config, muon_dtype
        named = dict(network.named_parameters())
        self.named = {name: weight for name, weight in named.items() if weight.requires_grad}
        multipliers = dict.fromkeys(named, 1.0)
        depths = _depths(network)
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
            multiplier = multipliers[name] * config.layer_decay ** depths[name]
            self._groups[Group(kind, multiplier, decay)].append(name)
        self.state: dict[str, Tensor] = {}  # by "parameter/key"; an entry starts as zeros

    @torch.no_grad()
    def step(self, lr: float, divisor: float, norm: float) -> None:
        """Step along the summed gradients over `divisor`, whose norm is `norm`, after clipping."""
        clip = self.config.clip_norm
        for group, names in self._groups.items():
            gradients: list[Any] = [self.named[name].grad for name in names]
            torch._foreach_mul_(gradients, (clip / norm if 0 < clip < norm else 1) / divisor)
            self._step_group(group, names, gradients, lr * group.lr_multiplier)

    def save(self, file: Writer) -> None:
        write_tensors(file, "optimizer/", self.state)

    def restore(self, file: Reader) -> None:
        for entry, value in read_tensors(file, "optimizer/"):
            self._entry(*entry.rsplit("/", 1)).copy_(value)

    def _entry(self, name: str, key: str) -> Tensor:
        if f"{name}/{key}" not in self.state:
            weight = self.named[name]
            # Only fused Adam counts its steps on the device. The others would wait for each count.
            on_host = key == "step" and self.config.name in ("adagrad", "rmsprop")
            shape = () if key == "step" else weight.shape
            self.state[f"{name}/{key}"] = torch.zeros(()) if on_host else weight.new_zeros(shape)
        return self.state[f"{name}/{key}"]

    def _step_group(
        self, group: Group, names: list[str], gradients: list[Tensor], lr: float
    ) -> None:
        config, kind = self.config, group.kind
        weights: list[Tensor] = [self.named[name] for name in names]
        momentum = DEFAULT_MOMENTUM.get(kind, 0.0) if config.momentum is None else config.momentum

        def state(key: str, needed: bool = True) -> list[Any]:
            return [self._entry(name, key) for name in names if needed]

        options: dict[str, Any] = {"lr": lr, "weight_decay": group.weight_decay}
        if kind == "muon":
            options |= {"momentum": momentum, "dtype": self.muon_dtype}
            return muon(weights, gradients, state("momentum"), **options)
        options |= {"maximize": False, "foreach": not weights[0].is_cpu}
        if kind == "sgd":
            options |= {"momentum": momentum, "dampening": 0, "nesterov": False}
            sgd(weights, gradients, state("momentum", momentum > 0), **options)
        elif kind == "adagrad":
            options |= {"lr_decay": 0, "eps": config.eps}
            adagrad(weights, gradients, state("sum"), state("step"), **options)
        elif kind == "rmsprop":
            options |= {"alpha": config.betas[1], "eps": config.eps, "momentum": momentum}
            squares, momenta = state("square_avg"), state("momentum", momentum > 0)
            rmsprop(
                weights, gradients, squares, [], momenta, state("step"), centered=False, **options
            )
        else:
            options |= {"beta1": config.betas[0], "beta2": config.betas[1], "eps": config.eps}
            options |= {"amsgrad": config.amsgrad, "decoupled_weight_decay": kind == "adamw"}
            options |= {"foreach": False, "fused": True}
            peaks = state("max_exp_avg_sq", config.amsgrad)
            means, squares = state("exp_avg"), state("exp_avg_sq")
            adam(weights, gradients, means, squares, peaks, state("step"), **options)


def _depths(network: Network) -> dict[str, int]:
    """How far below the head each weight is: the last layer 1, and the embeddings furthest."""
    layers = list(network.layers().values())
    inside = {
        id(w): len(layers) - at for at, layer in enumerate(layers) for w in layer.parameters()
    }
    depths, outside = {}, len(layers) + 1
    for name, weight in network.named_parameters():
        outside = 0 if id(weight) in inside else outside
        depths[name] = inside.get(id(weight), 0 if name.startswith("output.") else outside)
    return depths


def _matching(names: Iterable[str], patterns: Iterable[str], setting: str) -> list[str]:
    found = []
    for pattern in patterns:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            groups = ", ".join(dict.fromkeys(f"{name.partition('.')[0]}.*" for name in names))
            raise InputError(f"{setting}: no parameter matches {pattern!r}; try one of {groups}")
        found += matches
    return found
