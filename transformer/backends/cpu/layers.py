"""Faster `forward` functions for plain modules. Each takes its module, then the module's inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...model.layers import FeedForward, Residual
from ...model.positions import Rotary
from .matmul import Matmul

_NOISE_OFFSETS = 1 << 18  # few enough for the noise to stay in the cache


class Noise(dict[tuple[float, int], Tensor]):
    """Fixed dropout factors, by rate and size. A longer sequence starts with the shorter one."""

    def __missing__(self, key: tuple[float, int]) -> Tensor:
        rate, size = key
        kept = np.random.default_rng(0).random(size, np.float32) >= rate
        return self.setdefault(key, torch.from_numpy(kept * np.float32(1 / (1 - rate))))


@dataclass(frozen=True)
class WindowDropout:
    """Takes a window at a random place in fixed noise: one draw instead of one per element."""

    noise: Noise
    generator: torch.Generator | None  # None is torch's global one

    def factors(self, like: Tensor, rate: float) -> Tensor:
        size = like.numel()
        noise = self.noise[rate, 1 << (size + _NOISE_OFFSETS).bit_length()]
        offset = int(torch.randint(_NOISE_OFFSETS, (), generator=self.generator))
        return noise[offset : offset + size].view(like.shape).to(like.dtype)

    def __call__(self, module: nn.Dropout, x: Tensor) -> Tensor:
        if not module.training or not module.p:
            return x
        return x * (self.factors(x, module.p) if module.p < 1 else 0)


def accumulates(weight: Tensor) -> bool:
    """Whether to add straight into `weight.grad`, saving autograd's temporary and its sum."""
    return torch.is_grad_enabled() and weight.is_leaf and weight.grad is not None


class _AccumulatingLinear(torch.autograd.Function):
    """In bf16, only its products are: a CPU's other operations gain little by it."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, products: Matmul) -> Tensor:
        output = weight.new_empty(*x.shape[:-1], len(weight))
        rows, matrix = products.operand(x), weight.to(products.dtype)
        context.save_for_backward(rows, matrix)
        context.weight, context.products = weight, products
        return products.multiply(rows, matrix.T, output)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (rows, matrix), products = context.saved_tensors, context.products
        errors = products.operand(gradient)
        products.add(context.weight.grad, errors.T, rows)
        to_x = gradient.new_empty(*gradient.shape[:-1], rows.shape[1])
        return products.multiply(errors, matrix, to_x), None, None


def linear(products: Matmul, module: nn.Linear, x: Tensor) -> Tensor:
    if not accumulates(weight := module.weight) or x.ndim < 2:
        return nn.Linear.forward(module, x)
    output: Tensor = _AccumulatingLinear.apply(x, weight, products)  # type: ignore[no-untyped-call]
    return output if module.bias is None else output.add_(module.bias)


class _AccumulatingEmbedding(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, ids: Tensor, weight: Tensor, padding: int | None) -> Tensor:
        context.ids, context.weight, context.padding = ids.flatten(), weight, padding
        return nn.functional.embedding(ids, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, None]:
        rows = gradient.reshape(-1, gradient.shape[-1])
        if context.padding is not None:  # that row does not learn
            rows = rows * (context.ids != context.padding)[:, None]
        context.weight.grad.index_add_(0, context.ids, rows)
        return None, None, None


def embedding(module: nn.Embedding, ids: Tensor) -> Tensor:
    if module.max_norm or module.scale_grad_by_freq or not accumulates(module.weight):
        return nn.Embedding.forward(module, ids)
    output: Tensor = _AccumulatingEmbedding.apply(ids, module.weight, module.padding_idx)  # type: ignore[no-untyped-call]
    return output


def _untouched(module: nn.Module, kind: type[nn.Module]) -> bool:
    return type(module) is kind and not (module._forward_hooks or module._forward_pre_hooks)


def feed_forward(module: FeedForward, x: Tensor) -> Tensor:
    """With the ReLU in place."""
    if not (_untouched(module.up, nn.Linear) and _untouched(module.activation, nn.ReLU)):
        return FeedForward.forward(module, x)
    return module.out(module.dropout(module.up(x).relu_()))


def residual(dropout: WindowDropout, module: Residual, x: Tensor, *more: Any) -> Tensor:
    """With the dropout and the sum in one operation."""
    drops = module.training and _untouched(module.dropout, nn.Dropout) and 0 < module.dropout.p < 1
    if not drops or not module.pre_norm:
        return Residual.forward(module, x, *more)
    change = module.inner(module.norm(x), *more)
    return torch.addcmul(x, change, dropout.factors(change, module.dropout.p))


def rotary(module: Rotary, projected: Tensor, rotation: Tensor) -> Tensor:
    """One complex product, by the first row of each matrix."""
    pairs = torch.view_as_complex(projected.float().unflatten(-1, (-1, 2)))
    turn = torch.view_as_complex(torch.cat([rotation[..., 0, :]] * projected.shape[2], dim=2))
    return torch.view_as_real(pairs * turn).flatten(-2).to(projected.dtype)


def first_token(module: nn.Module, *inputs: Any, **named: Any) -> tuple[Any, ...]:
    """For a classifier's last attention: what follows it need only be done for the token read."""
    states, *rest = type(module).forward(module, *inputs, **named)
    return states[:, :1], *rest


def tanh_gelu(module: nn.Module, x: Tensor) -> Tensor:
    """GPT-2's, which `transformers` spells out in eight operations."""
    return nn.functional.gelu(x, approximate="tanh")


def log_softmax_in_place(module: nn.LogSoftmax, logits: Tensor) -> Tensor:
    if logits.requires_grad:
        return nn.LogSoftmax.forward(module, logits)
    return torch.log_softmax(logits, -1, out=logits)
