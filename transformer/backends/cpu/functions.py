"""The fast dropout for pretrained models, which also drop out by calling torch's functions."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .layers import WindowDropout

_ATTENTION = functional.scaled_dot_product_attention


class DropoutCalls(TorchFunctionMode):
    """Within it, this thread's calls of `dropout` and of attention take `noise`'s masks."""

    def __init__(self, noise: WindowDropout) -> None:
        super().__init__()
        self.noise = noise
        self.stand_ins: dict[object, Callable[..., Tensor]] = {
            functional.dropout: self.dropout,
            _ATTENTION: self.attention,
        }

    def around(self, forward: Callable[..., Any], *inputs: Any, **named: Any) -> Any:
        with self:
            return forward(*inputs, **named)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        called: Callable[..., Any] = self.stand_ins.get(function, function)
        return called(*args, **kwargs or {})

    def dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        if inplace or not training or not 0 < p < 1:
            return functional.dropout(x, p, training, inplace)
        return x * self.noise.factors(x, p)

    def attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        **more: Any,
    ) -> Tensor:
        """With dropout, torch leaves its fused kernel for a path with several needless copies."""
        if not dropout_p or more.get("enable_gqa"):
            return _ATTENTION(query, key, value, attn_mask, dropout_p, is_causal, **more)
        scores = (query @ key.mT).mul_(more.get("scale") or query.shape[-1] ** -0.5)
        if is_causal:
            attn_mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril_()
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            # Finite, so that a query that may see nothing gives no NaN.
            attn_mask = torch.where(attn_mask, 0.0, -1e30)
        weights = (scores if attn_mask is None else scores.add_(attn_mask)).softmax(-1)
        return self.dropout(weights, dropout_p) @ value
