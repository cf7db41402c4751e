"""Dropout that takes each mask as a window at a random offset into fixed noise.

That is one random draw for a tensor instead of one for each element, which is slow on a CPU.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_OFFSETS = 2**18  # that a window may have: few enough for the noise to stay in the cache
_ATTENTION = functional.scaled_dot_product_attention


class Noise(dict[tuple[float, int], Tensor]):
    """Fixed, scaled dropout masks by (rate, size). A longer one starts with the shorter one."""

    def __missing__(self, key: tuple[float, int]) -> Tensor:
        rate, size = key
        kept = np.random.default_rng(0).random(size, np.float32) >= rate
        return self.setdefault(key, torch.from_numpy(kept * np.float32(1 / (1 - rate))))


@dataclass(frozen=True)
class WindowDropout:
    """A `forward` for `nn.Dropout`."""

    noise: Noise
    generator: torch.Generator | None  # None is torch's global one

    def mask(self, like: Tensor, rate: float) -> Tensor:
        """Draw a mask of the shape of `like`: 0 where dropped, and 1 / (1 - rate) elsewhere."""
        size = like.numel()
        noise = self.noise[rate, 1 << (size + _OFFSETS).bit_length()]
        offset = int(torch.randint(_OFFSETS, (), generator=self.generator))
        return noise[offset : offset + size].view(like.shape).to(like.dtype)

    def __call__(self, module: nn.Dropout, x: Tensor) -> Tensor:
        if not module.training or not module.p:
            return x
        return x * (self.mask(x, module.p) if module.p < 1 else 0)


class DropoutCalls(TorchFunctionMode):
    """Within it, this thread's calls of `dropout` and of attention take their masks from `window`.

    Pretrained models call those functions where h5nmt's own have modules.
    """

    def __init__(self, window: WindowDropout) -> None:
        super().__init__()
        self.window = window
        self.replacements: dict[object, Callable[..., Tensor]] = {
            functional.dropout: self.dropout,
            _ATTENTION: self.attention,
        }

    def around(self, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call `forward` in this mode."""
        with self:
            return forward(*args, **kwargs)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        replacement: Callable[..., Any] = self.replacements.get(function, function)
        return replacement(*args, **kwargs or {})

    def dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> Tensor:
        """Stand in for `functional.dropout`."""
        if inplace or not training or not 0 < p < 1:
            return functional.dropout(x, p, training, inplace)
        return x * self.window.mask(x, p)

    def attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        **options: Any,
    ) -> Tensor:
        """Stand in for torch's attention, which with dropout makes several needless copies."""
        if not dropout_p or options.get("enable_gqa"):
            return _ATTENTION(query, key, value, attn_mask, dropout_p, is_causal, **options)
        scores = (query @ key.mT).mul_(options.get("scale") or query.shape[-1] ** -0.5)
        if is_causal:
            attn_mask = scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril_()
        if attn_mask is not None:
            if attn_mask.dtype == torch.bool:
                # Finite, so that a query that may see nothing gives no NaN.
                attn_mask = torch.where(attn_mask, 0.0, -1e30)
            scores.add_(attn_mask)
        return self.dropout(scores.softmax(-1), dropout_p) @ value
