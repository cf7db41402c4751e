"""Faster `forward` functions for plain modules. Each takes its module, then the module's inputs."""

from typing import Any

import torch
from torch import Tensor, nn

from ...model.layers import FeedForward, Residual
from ...model.positions import Rotary
from .dropout import WindowDropout
from .matmul import Matmul


def accumulates(weight: Tensor) -> bool:
    """Tell whether to add straight into `weight.grad`, saving autograd's temporary and its sum."""
    return torch.is_grad_enabled() and weight.is_leaf and weight.grad is not None


class _AccumulatingLinear(torch.autograd.Function):
    """A linear layer that adds its weight's gradient to `grad` itself.

    In bf16, only the products use that type: a CPU's other operations gain little by it.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, matmul: Matmul) -> Tensor:
        output = weight.new_empty(*x.shape[:-1], len(weight))
        rows = matmul.operand(x)
        matrix = weight.to(matmul.dtype)
        context.save_for_backward(rows, matrix)
        context.weight = weight
        context.matmul = matmul
        return matmul.multiply(rows, matrix.T, output)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, None, None]:
        rows, matrix = context.saved_tensors
        matmul = context.matmul
        grad_rows = matmul.operand(grad_output)
        matmul.add(context.weight.grad, grad_rows.T, rows)
        grad_x = grad_output.new_empty(*grad_output.shape[:-1], rows.shape[1])
        return matmul.multiply(grad_rows, matrix, grad_x), None, None


def linear(matmul: Matmul, module: nn.Linear, x: Tensor) -> Tensor:
    """Apply a linear layer, with the products of `matmul`."""
    weight = module.weight
    if not accumulates(weight) or x.ndim < 2:
        return nn.Linear.forward(module, x)
    output: Tensor = _AccumulatingLinear.apply(x, weight, matmul)  # type: ignore[no-untyped-call]
    return output if module.bias is None else output.add_(module.bias)


class _AccumulatingEmbedding(torch.autograd.Function):
    """A lookup that adds to the rows of `grad` that it used, without a dense temporary."""

    @staticmethod
    def forward(context: Any, ids: Tensor, weight: Tensor, padding_id: int | None) -> Tensor:
        context.ids = ids.flatten()
        context.weight = weight
        context.padding_id = padding_id
        return nn.functional.embedding(ids, weight)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[None, None, None]:
        grad_rows = grad_output.reshape(-1, grad_output.shape[-1])
        if context.padding_id is not None:  # that row does not learn
            grad_rows = grad_rows * (context.ids != context.padding_id)[:, None]
        context.weight.grad.index_add_(0, context.ids, grad_rows)
        return None, None, None


def embedding(module: nn.Embedding, ids: Tensor) -> Tensor:
    """Look up embeddings, with a sparse update of their gradient."""
    if module.max_norm or module.scale_grad_by_freq or not accumulates(module.weight):
        return nn.Embedding.forward(module, ids)
    output: Tensor = _AccumulatingEmbedding.apply(ids, module.weight, module.padding_idx)  # type: ignore[no-untyped-call]
    return output


def _is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Tell whether a module is exactly of that type, and has no hooks."""
    return type(module) is kind and not (module._forward_hooks or module._forward_pre_hooks)


def feed_forward(module: FeedForward, x: Tensor) -> Tensor:
    """Apply the feed-forward network, with its ReLU in place."""
    if not (_is_plain(module.up, nn.Linear) and _is_plain(module.activation, nn.ReLU)):
        return FeedForward.forward(module, x)
    return module.out(module.dropout(module.up(x).relu_()))


def residual(dropout: WindowDropout, module: Residual, x: Tensor, *arguments: Any) -> Tensor:
    """Apply a pre-norm sublayer, with its dropout and its sum in one operation."""
    drops = module.training and _is_plain(module.dropout, nn.Dropout) and 0 < module.dropout.p < 1
    if not drops or not module.pre_norm:
        return Residual.forward(module, x, *arguments)
    branch = module.inner(module.norm(x), *arguments)
    return torch.addcmul(x, branch, dropout.mask(branch, module.dropout.p))


def rotary(module: Rotary, projected: Tensor, rotation: Tensor) -> Tensor:
    """Rotate by one complex product. The first row of each matrix is (cos, sin)."""
    heads = projected.shape[2]
    pairs = torch.view_as_complex(projected.float().unflatten(-1, (-1, 2)))
    factors = torch.view_as_complex(torch.cat([rotation[..., 0, :]] * heads, dim=2))
    return torch.view_as_real(pairs * factors).flatten(-2).to(projected.dtype)


def first_token(module: nn.Module, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """Run a module that returns (states, ...), and keep the states of the first token only."""
    states, *rest = type(module).forward(module, *args, **kwargs)
    return states[:, :1], *rest


def tanh_gelu(module: nn.Module, x: Tensor) -> Tensor:
    """Apply GPT-2's GELU in one operation, which `transformers` spells out in eight."""
    return nn.functional.gelu(x, approximate="tanh")


def log_softmax_in_place(module: nn.LogSoftmax, logits: Tensor) -> Tensor:
    """Overwrite the logits with their log-softmax, unless they need a gradient."""
    if logits.requires_grad:
        return nn.LogSoftmax.forward(module, logits)
    return torch.log_softmax(logits, -1, out=logits)
