"""Linear maps for search, by oneDNN, on weights that are rearranged once and not for each product.

With the few rows of a search, rearranging is most of what a product costs in MKL or OpenBLAS.
"""

from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

SMALL_PRODUCT = 2**19  # multiplications, below which oneDNN takes longer to call than it saves
ROW_BITS = 4  # oneDNN compiles a kernel for each number of rows, so those keep only so many bits


def _has_onednn() -> bool:
    """Tell whether torch has oneDNN for x86, which is where it also has MKL."""
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available())


class PackedLinear:
    """An `nn.Linear` without a bias, in fp32, whose weight must not change afterwards."""

    def __init__(self, module: nn.Linear) -> None:
        self._weight = module.weight.detach()
        # Of an input, the elements up to which torch's own product is used.
        self._small_input = SMALL_PRODUCT / module.out_features if _has_onednn() else float("inf")

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight.contiguous(), None)

    def __call__(self, x: Tensor) -> Tensor:
        """Map `x` (time, batch, features). The result is contiguous."""
        if x.numel() <= self._small_input:
            return functional.linear(x, self._weight)
        time, batch, features = x.shape
        count = time * batch
        rows = x.reshape(count, features)
        padding = -count % (1 << max(0, count.bit_length() - ROW_BITS))
        if padding:
            rows = torch.cat([rows, rows[:padding]])
        mapped = torch.ops.mkldnn._linear_pointwise.default(
            rows, self._packed, None, "none", [], ""
        )
        return mapped[:count].view(time, batch, -1)
