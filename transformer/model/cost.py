"""How much arithmetic training takes."""

from collections.abc import Sequence

from torch import nn

from .attention import CrossAttention
from .interface import Network


def operations_per_token(network: Network, tokens: Sequence[int]) -> float:
    """Of the linear maps, for each target token, in a corpus whose sides have so many `tokens`.

    A weight costs a product and a sum for each token that passes it: once forward, twice backward.
    Attention's own products are left out, and several sources count as equally long.
    """
    *sources, target = tokens
    ratio = sum(sources) / max(1, len(sources)) / target
    on_sources = {m.key_value for m in network.modules() if isinstance(m, CrossAttention)}
    return sum(
        6 * module.weight.numel() * (ratio if "encoder" in name or module in on_sources else 1)
        for name, module in network.named_modules()
        if isinstance(module, nn.Linear)
    )
