"""Matrix products for training on a CPU, by whichever library at hand is the fastest for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

ROW_STEP = 32
BLOCK_ROWS = 1024
_AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")


@contextmanager
def lend_openblas() -> Iterator[ThreadpoolController | None]:
    """Hold NumPy's OpenBLAS, if it has that, to one thread: more would compete with torch's."""
    openblas = ThreadpoolController().select(internal_api="openblas")
    build = np.show_config(mode="dicts").get("Build Dependencies", {})
    if not openblas.info() or "openblas" not in build.get("blas", {}).get("name", ""):
        yield None
        return
    with openblas.limit(limits=1):
        yield openblas


def _most_openblas_threads(openblas: ThreadpoolController) -> int:
    """With more, torch's other operations on one thread would eat the gain.

    torch's MKL keeps to AVX2 on AMD's processors, where OpenBLAS uses AVX-512. Zen 5 is the first
    of them with that at full width, and with VP2INTERSECT.
    """
    cpu = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    kernels = all(each["architecture"] in _AVX512_KERNELS for each in openblas.info())
    if "AMD" not in cpu.get("cpu_name", "") or not kernels:
        return 1
    return 4 if cpu.get("avx512_vp2intersect") else 2


def openblas_deserves_threads(openblas: ThreadpoolController | None, module: nn.Module) -> bool:
    """Whether it is ahead of torch, and would do all of `module`'s products."""
    if not openblas or not 1 < torch.get_num_threads() <= _most_openblas_threads(openblas):
        return False
    left_to_torch = any(
        weight.ndim > 1 and not (type(part) is nn.Linear and weight.requires_grad)
        for part in module.modules()
        if not isinstance(part, nn.Embedding)
        for weight in part.parameters(recurse=False)
    )
    return not left_to_torch


@dataclass(frozen=True)
class Products:
    """How a pass multiplies, where gradients are off. torch has `threads` for it."""

    dtype: torch.dtype = torch.float32
    has_openblas: bool = False
    threads: int = 1

    @property
    def by_openblas(self) -> bool:
        return self.has_openblas and self.dtype == torch.float32 and self.threads == 1

    def operand(self, x: Tensor) -> Tensor:
        """`x` as a matrix in `dtype`; in half precision, padded to a multiple of `ROW_STEP` rows.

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
        """`out` may have its rows along several axes, and leave out `operand`'s padding."""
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
        if total.dtype != a.dtype:
            total.add_(a @ b)
        elif self.by_openblas:
            # NumPy cannot add as it multiplies. A block's product stays in the cache.
            sums, left, right = total.numpy(), a.numpy(), b.numpy()
            for start in range(0, len(sums), BLOCK_ROWS):
                sums[start : start + BLOCK_ROWS] += left[start : start + BLOCK_ROWS] @ right
        else:
            total.addmm_(a, b)
