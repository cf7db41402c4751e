"""Matrix products for training on a CPU, by whichever library at hand is the fastest for them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

ROW_STEP = 32
BLOCK_ROWS = 1024
_openblas_users: list[object] = []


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


def openblas_wins(a: Tensor, threads: int = 1) -> bool:
    """Whether it is lent, takes `a`, and torch would have no more than `threads` against it."""
    lent = bool(_openblas_users) and a.is_cpu and a.dtype == torch.float32
    return lent and torch.get_num_threads() <= threads


def openblas_product(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    with np.errstate(all="ignore"):  # the trainer deals with values that are not finite
        np.matmul(a.detach().numpy(), b.detach().numpy(), out=out.numpy())
    return out


def product(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """`a @ b`, outside autograd. An `out` of another type may leave out the last rows."""
    if out is not None and out.dtype != a.dtype:
        return out.copy_((a @ b)[: len(out)])
    if not openblas_wins(a):
        return torch.matmul(a, b, out=out)
    return openblas_product(a, b, a.new_empty(*a.shape[:-1], b.shape[-1]) if out is None else out)


def add_product(total: Tensor, a: Tensor, b: Tensor) -> None:
    if total.dtype != a.dtype:
        total.add_(a @ b)
    elif openblas_wins(a):  # NumPy cannot add as it multiplies; a block's product stays in cache
        for start in range(0, len(total), BLOCK_ROWS):
            total[start : start + BLOCK_ROWS].add_(product(a[start : start + BLOCK_ROWS], b))
    else:
        total.addmm_(a, b)


def operand(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """`rows` in `dtype`; in half precision, followed by zeros up to a multiple of `ROW_STEP` rows.

    torch builds and keeps a kernel for each shape of such a product, so there must be few shapes.
    """
    if dtype == torch.float32:
        return rows
    padded = rows.new_empty(len(rows) + -len(rows) % ROW_STEP, rows.shape[1], dtype=dtype)
    padded[: len(rows)], padded[len(rows) :] = rows, 0
    return padded
