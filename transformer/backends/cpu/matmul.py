"""Matrix products on a CPU, by whichever library at hand is the fastest for them."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

ROW_STEP = 32
BLOCK_ROWS = 1024
LARGE_WEIGHT = 2**19
_AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")


class _Loans:
    """OpenBLAS has one number of threads for the process, so its last borrower puts that back."""

    lock, count, undo = threading.Lock(), 0, ExitStack()


os.register_at_fork(after_in_child=lambda: setattr(_Loans, "lock", threading.Lock()))


@cache
def _numpys_openblas() -> ThreadpoolController | None:
    openblas = ThreadpoolController().select(internal_api="openblas")
    build = np.show_config(mode="dicts").get("Build Dependencies", {})
    in_use = openblas.info() and "openblas" in build.get("blas", {}).get("name", "")
    return openblas if in_use else None


@contextmanager
def lend_openblas() -> Iterator[ThreadpoolController | None]:
    """Hold NumPy's OpenBLAS, if it has that, to one thread: more would compete with torch's."""
    if not (openblas := _numpys_openblas()):
        yield None
        return
    with _Loans.lock:
        if not _Loans.count:
            _Loans.undo.enter_context(openblas.limit(limits=1))
        _Loans.count += 1
    try:
        yield openblas
    finally:
        with _Loans.lock:
            _Loans.count -= 1
            if not _Loans.count:
                _Loans.undo.close()


def _capabilities() -> Mapping[str, Any]:
    return torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}


def mkl_holds_back() -> bool:
    """torch's MKL keeps to AVX2 on AMD's processors, even where they have AVX-512."""
    cpu = _capabilities()
    return "AMD" in cpu.get("cpu_name", "") and bool(cpu.get("avx512_f"))


def mkl_leads() -> bool:
    """On Intel's processors it beats OpenBLAS at all but the smallest matrices."""
    return "Intel" in _capabilities().get("cpu_name", "") and torch.backends.mkl.is_available()


def large_linear(module: nn.Linear, x: Tensor) -> Tensor:
    """A `forward` for search, which uses OpenBLAS while that is lent."""
    large = module.weight.numel() >= LARGE_WEIGHT and x.numel() >= ROW_STEP * x.shape[-1]
    special = (
        x.dtype != torch.float32 or torch.is_autocast_enabled("cpu") or torch.is_grad_enabled()
    )
    if not large or special or not _Loans.count or torch.get_num_threads() > 1:
        return nn.Linear.forward(module, x)
    output = x.new_empty(*x.shape[:-1], module.out_features)
    Matmul(has_openblas=True).multiply(x.flatten(0, -2), module.weight.detach().T, output)
    return output if module.bias is None else output.add_(module.bias)


def _most_openblas_threads(openblas: ThreadpoolController) -> int:
    """With more, torch's other operations on one thread would eat the gain.

    Zen 5 is the first of AMD's processors with AVX-512 at full width, and with VP2INTERSECT.
    """
    cpu = _capabilities()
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
class Matmul:
    """How a pass multiplies, where gradients are off. torch has `threads` for it."""

    dtype: torch.dtype = torch.float32
    has_openblas: bool = False
    threads: int = 1
    prefers_torch: bool = False

    @property
    def by_openblas(self) -> bool:
        suits = self.has_openblas and self.dtype == torch.float32 and self.threads == 1
        return suits and not self.prefers_torch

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
