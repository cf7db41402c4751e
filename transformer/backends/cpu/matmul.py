"""Matrix products on a CPU, by whichever library at hand is the fastest for them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from .libraries import is_openblas_lent

ROW_STEP = 32  # in half precision, a matrix's rows are padded to a multiple of this
BLOCK_ROWS = 1024  # of a product that is added to a sum while it is in the cache
LARGE_WEIGHT = 2**19  # elements, from which on a linear layer gains by OpenBLAS in search


@dataclass(frozen=True)
class Matmul:
    """How a pass multiplies. The products are outside autograd."""

    dtype: torch.dtype = torch.float32
    has_openblas: bool = False
    threads: int = 1  # that torch has for the pass
    prefers_torch: bool = False

    @property
    def by_openblas(self) -> bool:
        """Whether NumPy multiplies, instead of torch."""
        possible = self.has_openblas and self.dtype == torch.float32 and self.threads == 1
        return possible and not self.prefers_torch

    def operand(self, x: Tensor) -> Tensor:
        """Make `x` a matrix in `dtype`; in half precision, with a multiple of `ROW_STEP` rows.

        torch builds and keeps a kernel for each shape of such a product, so there must be few.
        """
        rows = x.flatten(0, -2)
        if self.dtype == torch.float32:
            return rows
        count, width = rows.shape
        padded = rows.new_zeros(count + -count % ROW_STEP, width, dtype=self.dtype)
        padded[:count] = rows
        return padded

    @np.errstate(all="ignore")  # the trainer deals with values that are not finite
    def multiply(self, a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
        """Return `a @ b`. `out` may have its rows along several axes, and lack the padding rows."""
        shape = (len(a), b.shape[1])
        if out is None:
            out = a.new_empty(shape)
        if out.dtype != a.dtype:
            rows = out.flatten(0, -2)
            rows.copy_((a @ b)[: len(rows)])
        elif self.by_openblas:
            np.matmul(a.numpy(), b.numpy(), out=out.numpy().reshape(shape))
        else:
            torch.mm(a, b, out=out.view(shape))
        return out

    @np.errstate(all="ignore")
    def add(self, total: Tensor, a: Tensor, b: Tensor) -> None:
        """Add `a @ b` to `total` in place."""
        if total.dtype != a.dtype:
            total.add_(a @ b)
        elif self.by_openblas:
            # NumPy cannot add as it multiplies. A block's product stays in the cache.
            sums = total.numpy()
            left = a.numpy()
            right = b.numpy()
            for start in range(0, len(sums), BLOCK_ROWS):
                block = slice(start, start + BLOCK_ROWS)
                sums[block] += left[block] @ right
        else:
            total.addmm_(a, b)


def large_linear(module: nn.Linear, x: Tensor) -> Tensor:
    """Apply a linear layer in search: by OpenBLAS if it is large, and OpenBLAS is lent."""
    is_large = module.weight.numel() >= LARGE_WEIGHT and x.numel() >= ROW_STEP * x.shape[-1]
    needs_torch = (
        x.dtype != torch.float32 or torch.is_autocast_enabled("cpu") or torch.is_grad_enabled()
    )
    if not is_large or needs_torch or not is_openblas_lent() or torch.get_num_threads() > 1:
        return nn.Linear.forward(module, x)
    output = x.new_empty(*x.shape[:-1], module.out_features)
    Matmul(has_openblas=True).multiply(x.flatten(0, -2), module.weight.detach().T, output)
    return output if module.bias is None else output.add_(module.bias)
