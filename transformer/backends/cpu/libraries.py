"""Which library multiplies fastest on this processor: NumPy's OpenBLAS, or torch's MKL."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import nn

_AVX512_KERNELS = ("SkylakeX", "Cooperlake", "SapphireRapids")  # OpenBLAS's names for them


class _Borrowers:
    """OpenBLAS has one number of threads for the process, so its last borrower puts that back."""

    lock = threading.Lock()
    count = 0
    undo = ExitStack()


os.register_at_fork(after_in_child=lambda: setattr(_Borrowers, "lock", threading.Lock()))


@cache
def _numpys_openblas() -> ThreadpoolController | None:
    """Return the controller of OpenBLAS, if that is what NumPy multiplies with."""
    openblas = ThreadpoolController().select(internal_api="openblas")
    dependencies = np.show_config(mode="dicts").get("Build Dependencies", {})
    blas_name = dependencies.get("blas", {}).get("name", "")
    return openblas if openblas.info() and "openblas" in blas_name else None


@contextmanager
def lend_openblas() -> Iterator[ThreadpoolController | None]:
    """Hold NumPy's OpenBLAS, if it has that, to one thread: more would compete with torch's."""
    openblas = _numpys_openblas()
    if not openblas:
        yield None
        return
    with _Borrowers.lock:
        if not _Borrowers.count:
            _Borrowers.undo.enter_context(openblas.limit(limits=1))
        _Borrowers.count += 1
    try:
        yield openblas
    finally:
        with _Borrowers.lock:
            _Borrowers.count -= 1
            if not _Borrowers.count:
                _Borrowers.undo.close()


def is_openblas_lent() -> bool:
    """Tell whether any thread is within `lend_openblas`."""
    return _Borrowers.count > 0


def _capabilities() -> Mapping[str, Any]:
    return torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}


def has_bf16() -> bool:
    """Tell whether the hardware multiplies in bf16. Emulating it is many times slower than fp32."""
    return bool(_capabilities().get("avx512_bf16"))


def mkl_holds_back() -> bool:
    """Tell whether MKL keeps to AVX2 although the processor has AVX-512, as it does on AMD's."""
    cpu = _capabilities()
    return "AMD" in cpu.get("cpu_name", "") and bool(cpu.get("avx512_f"))


def mkl_leads() -> bool:
    """Tell whether MKL beats OpenBLAS at all but the smallest matrices, as it does on Intel's."""
    return "Intel" in _capabilities().get("cpu_name", "") and torch.backends.mkl.is_available()


def _most_openblas_threads(openblas: ThreadpoolController) -> int:
    """Return the most threads with which OpenBLAS gains more than torch loses by having one."""
    cpu = _capabilities()
    uses_avx512 = all(library["architecture"] in _AVX512_KERNELS for library in openblas.info())
    if "AMD" not in cpu.get("cpu_name", "") or not uses_avx512:
        return 1
    # Zen 5 is the first of AMD's processors with AVX-512 at full width, and with VP2INTERSECT.
    return 4 if cpu.get("avx512_vp2intersect") else 2


def openblas_deserves_threads(openblas: ThreadpoolController | None, module: nn.Module) -> bool:
    """Tell whether OpenBLAS is ahead of torch here, and would do all of `module`'s products."""
    if not openblas or not 1 < torch.get_num_threads() <= _most_openblas_threads(openblas):
        return False
    for part in module.modules():
        if isinstance(part, nn.Embedding):
            continue
        for weight in part.parameters(recurse=False):
            by_openblas = type(part) is nn.Linear and weight.requires_grad
            if weight.ndim > 1 and not by_openblas:
                return False
    return True
