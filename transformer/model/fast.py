"""Drop-in modules that train faster on a CPU. Elsewhere each is torch's own."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .products import add_product, operand, product

_NOISE_OFFSETS = 1 << 18  # few enough for the noise to stay in the cache


class _Randomness(threading.local):
    generator: torch.Generator | None = None  # this thread's own; None is torch's global one


randomness = _Randomness()


def on_plain_cpu(tensor: Tensor) -> bool:
    """In fp16, which gains nothing there, a CPU takes a GPU's paths, so tests can reach them."""
    return tensor.is_cpu and not torch.compiler.is_compiling() and _product_type() != torch.float16


def _product_type() -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


@lru_cache(maxsize=16)
def _noise(rate: float, size: int) -> Tensor:
    """A fixed sequence of dropout factors. A longer one starts with the shorter one."""
    kept = np.random.default_rng(0).random(size, np.float32) >= rate
    return torch.from_numpy(kept * np.float32(1 / (1 - rate)))


def dropout_factors(like: Tensor, rate: float) -> Tensor:
    """A window at a random place in fixed noise: one random number instead of one per element."""
    size = like.numel()
    noise = _noise(rate, 1 << (size + _NOISE_OFFSETS).bit_length())
    offset = int(torch.randint(_NOISE_OFFSETS, (), generator=randomness.generator))
    return noise[offset : offset + size].view(like.shape).to(like.dtype)


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate:
        return x
    return x * dropout_factors(x, rate) if on_plain_cpu(x) else functional.dropout(x, rate)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p if self.training else 0)

    def add(self, residual: Tensor, x: Tensor) -> Tensor:
        """`residual + self(x)` in one pass."""
        if self.training and self.p and on_plain_cpu(x):
            return torch.addcmul(residual, x, dropout_factors(x, self.p))
        return residual + self.forward(x)


def _accumulates(weight: Tensor) -> bool:
    """Whether to add straight into `weight.grad`, saving autograd's temporary and its sum."""
    return on_plain_cpu(weight) and torch.is_grad_enabled() and weight.grad is not None


class _AccumulatingLinear(torch.autograd.Function):
    """Under autocast only its products are in bf16: a CPU's other operations gain little by it."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        dtype, output = _product_type(), weight.new_empty(*x.shape[:-1], len(weight))
        rows, matrix = operand(x, dtype), weight.to(dtype)
        context.save_for_backward(rows, matrix)
        context.weight = weight
        return product(rows, matrix.T, output)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        rows, matrix = context.saved_tensors
        errors = operand(gradient, matrix.dtype)
        add_product(context.weight.grad, errors.T, rows)
        to_x = gradient.new_empty(*gradient.shape[:-1], rows.shape[1])
        return product(errors, matrix, to_x), None


class _AccumulatingEmbedding(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, ids: Tensor, weight: Tensor) -> Tensor:
        context.ids, context.weight = ids, weight
        return functional.embedding(ids, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None]:
        context.weight.grad.index_add_(0, context.ids.flatten(), gradient.flatten(0, -2))
        return None, None


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """The network initialises or loads its weights itself."""

    def forward(self, input: Tensor) -> Tensor:
        if not _accumulates(self.weight):
            return functional.linear(input, self.weight, self.bias)
        output: Tensor = _AccumulatingLinear.apply(input, self.weight)  # type: ignore[no-untyped-call]
        return output if self.bias is None else output + self.bias


class Embedding(nn.Embedding):
    def reset_parameters(self) -> None:
        """The network initialises or loads its weights itself."""

    def forward(self, input: Tensor) -> Tensor:
        if self.padding_idx is not None or not _accumulates(self.weight):
            return super().forward(input)
        output: Tensor = _AccumulatingEmbedding.apply(input, self.weight)  # type: ignore[no-untyped-call]
        return output


def multiplies_by_product(network: nn.Module) -> bool:
    """Whether all its linear layers train through `product`. A frozen one does not."""
    layers = (module for module in network.modules() if isinstance(module, nn.Linear))
    return all(isinstance(layer, Linear) and layer.weight.requires_grad for layer in layers)
