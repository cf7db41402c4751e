"""Matrix products for training on a CPU, by whichever library at hand is the fastest for them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

ROW_STEP = 32
BLOCK_ROWS = 1024
MOST_OPENBLAS_THREADS = 4  # with more, torch's other operations on one thread would eat the gain
_AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")
_openblas_users: list[ThreadpoolController] = []


@contextmanager
def lend_openblas() -> Iterator[None]:
    """Let `product` use NumPy's OpenBLAS, on one thread: more would compete with torch's own."""
    openblas = ThreadpoolController().select(internal_api="openblas")
    build = np.show_config(mode="dicts").get("Build Dependencies", {})
    if not openblas.info() or "openblas" not in build.get("blas", {}).get("name", ""):
        yield
        return
    with openblas.limit(limits=1):
        _openblas_users.append(openblas)
        try:
            yield
        finally:
            _openblas_users.remove(openblas)


def openblas_deserves_threads() -> bool:
    """Whether it is twice as fast as torch's MKL, which keeps to AVX2 on AMD's processors.

    That takes Zen 5, the first of them with AVX-512 at full width, and with VP2INTERSECT.
    """
    if not _openblas_users or not hasattr(torch.cpu, "get_capabilities"):
        return False
    cpu = torch.cpu.get_capabilities()
    zen5 = "AMD" in cpu.get("cpu_name", "") and cpu.get("avx512_vp2intersect", False)
    wide = all(each["architecture"] in _AVX512_KERNELS for each in _openblas_users[-1].info())
    return zen5 and wide and 1 < torch.get_num_threads() <= MOST_OPENBLAS_THREADS


@contextmanager
def threads_to_openblas() -> Iterator[None]:
    """Move torch's threads to OpenBLAS. If both kept theirs, the idle ones would spin."""
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        with _openblas_users[-1].limit(limits=threads):
            yield
    finally:
        torch.set_num_threads(threads)


def openblas_wins(a: Tensor, threads: int = 1) -> bool:
    """Whether it is lent, takes `a`, and torch would have no more than `threads` against it."""
    lent = bool(_openblas_users) and a.is_cpu and a.dtype == torch.float32
    return lent and torch.get_num_threads() <= threads


@np.errstate(all="ignore")  # the trainer deals with values that are not finite
def product(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """`a @ b`, where gradients are off.

    `out` may have its rows along several axes. If its type is not `a`'s, it may leave out the last.
    """
    shape = (*a.shape[:-1], b.shape[-1])
    if out is None:
        out = a.new_empty(shape)
    if out.dtype != a.dtype:
        rows = out.flatten(0, -2)
        rows.copy_((a @ b)[: len(rows)])
    elif openblas_wins(a):
        np.matmul(a.numpy(), b.numpy(), out=out.numpy().reshape(shape))
    else:
        torch.matmul(a, b, out=out.view(shape))
    return out


@np.errstate(all="ignore")
def add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    if total.dtype != a.dtype:
        total.add_(a @ b)
    elif openblas_wins(a):  # NumPy cannot add as it multiplies; a block's product stays in cache
        sums, left, right = total.numpy(), a.numpy(), b.numpy()
        for start in range(0, len(sums), BLOCK_ROWS):
            sums[start : start + BLOCK_ROWS] += left[start : start + BLOCK_ROWS] @ right
    else:
        total.addmm_(a, b)


def operand(x: Tensor, dtype: torch.dtype) -> Tensor:
    """`x` as a matrix in `dtype`; in half precision, padded to a multiple of `ROW_STEP` rows.

    torch builds and keeps a kernel for each shape of such a product, so there must be few shapes.
    """
    rows = x.flatten(0, -2)
    if dtype == torch.float32:
        return rows
    count, width = rows.shape
    padded = rows.new_zeros(count + -count % ROW_STEP, width, dtype=dtype)
    padded[:count] = rows
    return padded
