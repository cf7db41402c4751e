"""Linear maps for search, by oneDNN, on weights that are rearranged once and not for each product.

With the few rows of a search, rearranging is most of what a product costs in MKL or OpenBLAS.
"""

from functools import cached_property

import torch
from torch import Tensor, nn

SMALL_PRODUCT = 200_000  # multiplications, below which oneDNN takes longer to call than it saves
ROW_BITS = 4  # oneDNN compiles a kernel for each number of rows, so those keep only so many bits


def _has_onednn() -> bool:
    """Tell whether torch has oneDNN for x86, which is where it also has MKL."""
    return bool(torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available())


class PackedLinear:
    """An `nn.Linear` without a bias, in fp32, whose weight must not change afterwards."""

    def __init__(self, module: nn.Linear) -> None:
        self._weight = module.weight.detach()
        self._transposed = self._weight.T
        self._few_rows = SMALL_PRODUCT / self._weight.numel() if _has_onednn() else float("inf")

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight.contiguous(), None)

    def __call__(self, x: Tensor) -> Tensor:
        """Map `x` (rows, features). The result is contiguous."""
        count = x.shape[0]
        if count <= self._few_rows:
            return torch.mm(x, self._transposed)
        padding = -count % (1 << max(0, count.bit_length() - ROW_BITS))
        if padding:
            x = torch.cat([x, x[:padding]])
        mapped = torch.ops.mkldnn._linear_pointwise.default(x, self._packed, None, "none", [], "")
        return mapped[:count] if padding else mapped

    def add_to(self, total: Tensor, x: Tensor) -> Tensor:
        """Map `x`, and add the result to `total` in place."""
        if x.shape[0] <= self._few_rows:
            return total.addmm_(x, self._transposed)
        return total.add_(self(x))
