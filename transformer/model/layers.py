"""One kind of layer serves encoders and the decoder: they differ in what they attend to."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig
from .attention import CrossAttention, Frame, SelfAttention
from .cache import DecoderCache, LayerCache, Memory
from .fast import Dropout, Linear

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "swish": functional.silu,
}


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.activation = _ACTIVATIONS[config.activation]
        self.up = Linear(config.dim, config.ffn_dim, bias=False)
        self.dropout = Dropout(config.activation_dropout)
        self.out = Linear(config.ffn_dim, config.dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.out.forward(self.dropout(self.activation(self.up(x))))


class Residual(nn.Module):
    def __init__(self, inner: nn.Module, config: ModelConfig) -> None:
        super().__init__()
        self.inner, self.pre_norm = inner, config.norm == "pre"
        self.norm = nn.LayerNorm(config.dim, bias=False)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, *more: Any) -> Tensor:
        if self.pre_norm:
            return self.dropout.add(x, self.inner(self.norm(x), *more))
        return self.norm.forward(self.dropout.add(x, self.inner(x, *more)))


class Layer(nn.Module):
    def __init__(self, config: ModelConfig, memories: int) -> None:
        super().__init__()
        self.attention = Residual(SelfAttention(config), config)
        self.readers = [CrossAttention(config) for _ in range(memories)]
        self.cross = nn.ModuleList(Residual(reader, config) for reader in self.readers)
        self.feed_forward = Residual(FeedForward(config), config)

    def forward(
        self, x: Tensor, frame: Frame, memories: Sequence[Memory], cache: LayerCache | None
    ) -> Tensor:
        x = self.attention(x, frame, cache)
        for cross, memory in zip(self.cross, memories, strict=True):
            x = cross(x, memory)
        return self.feed_forward.forward(x)


class Stack(nn.Module):
    """An encoder or the decoder. Each layer attends to each of `memories` sources in turn."""

    def __init__(self, config: ModelConfig, depth: int, memories: int) -> None:
        super().__init__()
        self._layers = [Layer(config, memories) for _ in range(depth)]
        self.layers = nn.ModuleList(self._layers)
        self.norm = nn.LayerNorm(config.dim, bias=False) if config.norm == "pre" else nn.Identity()

    def remember(self, encoded: Sequence[tuple[Tensor, Tensor]]) -> list[list[Memory]]:
        """Project each (encoder output, bias) for each layer."""
        return [
            [
                reader.remember(*source)
                for reader, source in zip(layer.readers, encoded, strict=True)
            ]
            for layer in self._layers
        ]

    def forward(
        self,
        x: Tensor,
        frame: Frame,
        memories: list[list[Memory]],
        cache: DecoderCache | None = None,
    ) -> Tensor:
        for index, layer in enumerate(self._layers):
            x = layer(x, frame, memories[index], cache.layers[index] if cache else None)
        return self.norm.forward(x)
