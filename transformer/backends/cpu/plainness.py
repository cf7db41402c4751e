"""Telling whether a network computes just what its settings say, so a fast path may replace it."""

from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from ...model.file import empty_network
from ...model.interface import Network

# Where the `forward` functions live that compute what the module's own does.
_OWN_PACKAGES = (f"{__package__}.", Network.__module__.removesuffix("interface"))
_NETWORK_METHODS = {"begin", "encode", "logits", "predict"}  # which a fast search does not call


def snapshot(network: Network) -> list[object] | None:
    """Return a value that changes when a module or a weight does, or None if user code may run.

    That is the case with a hook, a replaced method, or a module in training mode. It is
    quick enough to be taken before each search.
    """
    if nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks:
        return None
    if not _NETWORK_METHODS.isdisjoint(vars(network)):
        return None
    parts: list[object] = []
    modules: list[Any] = [network]
    for module in modules:
        if module is None:
            continue
        if module.training or module._forward_hooks or module._forward_pre_hooks:
            return None
        if "forward" in vars(module) and not _is_own(module.forward):
            return None
        parts.append(module)
        for weight in module._parameters.values():
            if weight is not None:
                parts += weight.data_ptr(), weight.is_inference() or weight._version
        modules += module._modules.values()
    return parts


def _is_own(forward: Any) -> bool:
    function = getattr(forward, "__func__", forward)  # of a method
    function = getattr(function, "func", function)  # of a partial
    return str(getattr(function, "__module__", "")).startswith(_OWN_PACKAGES)


def is_as_built(network: Network, known_settings: Collection[str]) -> bool:
    """Tell whether a network has the modules and weights that its settings give, and no others.

    Args:
        network: In evaluation mode, where dropout rates do not matter.
        known_settings: The only ones that may differ from their defaults.
    """
    settings = network.settings
    changed = settings.model_dump(exclude_defaults=True).keys() & settings.shape().keys()
    if not changed <= set(known_settings):
        return False
    with torch.device("meta"):
        built = empty_network(settings, network.vocabularies)
    return _outline(network) == _outline(built)


def _outline(network: Network) -> list[object]:
    """List each module's name, type and kinds of weight."""
    return [
        (
            name,
            type(module),
            [(type(weight), weight.shape, weight.dtype) for weight in module.parameters(False)],
        )
        for name, module in network.named_modules()
    ]
