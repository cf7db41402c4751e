"""How much arithmetic training takes."""

from collections.abc import Sequence

from torch import nn

from .attention import CrossAttention
from .interface import Network

# A weight costs a product and a sum for each token that passes it: once forward, twice backward.
OPERATIONS_PER_WEIGHT = 6


def operations_per_token(network: Network, tokens: Sequence[int]) -> float:
    """Count the floating-point operations of the linear layers, for each target token.

    Attention's own products are left out, and several sources count as equally long.

    Args:
        network: The network that is trained.
        tokens: The corpus's number of tokens in each source, and then in the target.
    """
    *sources, target = tokens
    source_ratio = sum(sources) / max(1, len(sources)) / target
    source_projections = {
        module.key_value for module in network.modules() if isinstance(module, CrossAttention)
    }
    total = 0.0
    for name, module in network.named_modules():
        if isinstance(module, nn.Linear):
            reads_source = "encoder" in name or module in source_projections
            ratio = source_ratio if reads_source else 1
            total += OPERATIONS_PER_WEIGHT * module.weight.numel() * ratio
    return total
