"""The optimizers on the menu, behind one interface."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from ..config import OptimConfig
from ..errors import InputError
from ..model.interface import Network
from .muon import Muon

DEFAULT_MOMENTUM = {"muon": 0.95, "sgd": 0.9}


class Optimizer:
    """Owns the trained parameters and their gradients, which are zeroed but never freed."""

    def __init__(self, network: Network, config: OptimConfig) -> None:
        self.config = config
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
        groups: dict[tuple[str, float, float], list[Tensor]] = defaultdict(list)
        for name, weight in self.named.items():
            kind = "adamw" if config.name == "muon" and id(weight) not in linear else config.name
            decay = config.weight_decay if weight.ndim > 1 else 0.0
            groups[kind, multipliers[name], decay].append(weight)
        self._parts = [
            _build(kind, {"params": weights, "multiplier": scale, "weight_decay": decay}, config)
            for (kind, scale, decay), weights in groups.items()
        ]

    @property
    def gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.parameters if weight.grad is not None]

    def zero_gradients(self) -> None:
        torch._foreach_zero_(self.gradients)

    def gradient_norm(self) -> float:
        return float(nn.utils.get_total_norm(self.gradients))

    def step(self, lr: float, divisor: float, norm: float) -> None:
        """Step along the summed gradients over `divisor`, whose norm is `norm`, after clipping."""
        clip = self.config.clip_norm
        torch._foreach_mul_(self.gradients, (clip / norm if 0 < clip < norm else 1) / divisor)
        for part in self._parts:
            part.param_groups[0]["lr"] = lr * part.param_groups[0]["multiplier"]
            part.step()

    def state(self) -> dict[str, Tensor]:
        names = {id(weight): name for name, weight in self.named.items()}
        return {
            f"{names[id(weight)]}/{key}": value
            for part in self._parts
            for weight, entries in part.state.items()
            for key, value in entries.items()
            if value is not None
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        entries: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for path, value in state.items():
            name, key = path.split("/")
            entries[id(self.named[name])][key] = value
        for part in self._parts:
            weights = enumerate(part.param_groups[0]["params"])
            saved = {index: entries[id(w)] for index, w in weights if id(w) in entries}
            part.load_state_dict(part.state_dict() | {"state": saved})


def _matching(names: Iterable[str], patterns: Iterable[str], setting: str) -> list[str]:
    found = []
    for pattern in patterns:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            groups = ", ".join(dict.fromkeys(f"{name.partition('.')[0]}.*" for name in names))
            raise InputError(f"{setting}: no parameter matches {pattern!r}; try one of {groups}")
        found += matches
    return found


def _build(kind: str, group: dict[str, Any], config: OptimConfig) -> torch.optim.Optimizer:
    lr, eps = config.lr, config.eps
    momentum = DEFAULT_MOMENTUM.get(kind, 0.0) if config.momentum is None else config.momentum
    match kind:
        case "muon":
            return Muon([group], lr, momentum)
        case "sgd":
            return torch.optim.SGD([group], lr, momentum)
        case "rmsprop":
            return torch.optim.RMSprop([group], lr, config.betas[1], eps, momentum=momentum)
        case "adagrad":
            return torch.optim.Adagrad([group], lr, eps=eps)
    adam = torch.optim.Adam if kind == "adam" else torch.optim.AdamW
    return adam([group], lr, config.betas, eps, amsgrad=config.amsgrad, fused=True)
