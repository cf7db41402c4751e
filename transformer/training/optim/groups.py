"""Which weights are trained, and with which algorithm, learning rate and weight decay."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from torch import nn

from ...config import OptimConfig
from ...errors import InputError
from ...model.interface import Network


class Group(NamedTuple):
    """What the parameters that step together have in common."""

    algorithm: str
    lr_multiplier: float
    weight_decay: float


def freeze(network: Network, patterns: Iterable[str]) -> None:
    """Stop training the parameters whose names match any of the shell `patterns`."""
    parameters = dict(network.named_parameters())
    for pattern in patterns:
        for name in _matching(parameters, pattern, "optim.freeze"):
            parameters[name].requires_grad_(False)
    if not any(weight.requires_grad for weight in parameters.values()):
        raise InputError("optim.freeze leaves nothing to train")


def parameter_groups(network: Network, config: OptimConfig) -> dict[Group, list[str]]:
    """Sort the names of the trainable parameters into groups."""
    parameters = dict(network.named_parameters())
    multipliers = dict.fromkeys(parameters, 1.0)
    for pattern, multiplier in config.lr_multipliers.items():
        for name in _matching(parameters, pattern, "optim.lr_multipliers"):
            multipliers[name] = multiplier
    depths = _depths(network)
    linear_ids = _linear_weight_ids(network)

    groups: dict[Group, list[str]] = defaultdict(list)
    for name, weight in parameters.items():
        if not weight.requires_grad:
            continue
        algorithm = config.name
        if algorithm == "muon" and id(weight) not in linear_ids:
            algorithm = "adamw"  # for embeddings, norms and biases
        lr_multiplier = multipliers[name] * config.layer_decay ** depths[name]
        weight_decay = config.weight_decay if weight.ndim > 1 else 0.0
        groups[Group(algorithm, lr_multiplier, weight_decay)].append(name)
    return groups


def _linear_weight_ids(network: Network) -> set[int]:
    """Return the `id` of each linear map's matrix inside the network's layers."""
    return {
        id(module.weight)
        for layer in network.layers().values()
        for module in layer.modules()
        if isinstance(module, nn.Linear)
    }


def _depths(network: Network) -> dict[str, int]:
    """Return how far below the head each parameter is, for layer-wise decay of the rate.

    The last layer has depth 1. What comes before the first layer, such as the embeddings, is
    deepest. Any other parameter outside the layers counts as the head, at depth 0.
    """
    layers = list(network.layers().values())
    layer_depths = {
        id(weight): len(layers) - index
        for index, layer in enumerate(layers)
        for weight in layer.parameters()
    }
    depths = {}
    before_layers = True
    for name, weight in network.named_parameters():
        if id(weight) in layer_depths:
            before_layers = False
            depths[name] = layer_depths[id(weight)]
        elif before_layers and not name.startswith("output."):
            depths[name] = len(layers) + 1
        else:
            depths[name] = 0
    return depths


def _matching(names: Collection[str], pattern: str, setting: str) -> list[str]:
    """Return the names that match a pattern of `setting`, or refuse one that matches none."""
    matches = [name for name in names if fnmatchcase(name, pattern)]
    if not matches:
        examples = ", ".join(dict.fromkeys(f"{name.partition('.')[0]}.*" for name in names))
        raise InputError(f"{setting}: no parameter matches {pattern!r}; try one of {examples}")
    return matches
