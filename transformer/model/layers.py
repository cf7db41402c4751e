"""One kind of layer serves encoders and the decoder: they differ in what they attend to."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from .attention import CrossAttention, Memory, SelfAttention
from .batch import Layout
from .cache import DecoderCache, LayerCache
from .positions import rotation_of, sinusoids

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "swish": nn.SiLU}


class WordDropout(nn.Module):
    """Zeroes the whole embedding of a share of the tokens."""

    stateless = True

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, words: Tensor, generator: torch.Generator | None = None) -> Tensor:
        if not self.training or not self.rate:
            return words
        draws = torch.rand(words.shape[:2], generator=generator, device=words.device)
        return words * (draws >= self.rate)[:, :, None]


class FeedForward(nn.Module):
    stateless = True

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = nn.Linear(config.dim, config.ffn_dim, bias=False)
        self.activation = _ACTIVATIONS[config.activation]()
        self.dropout = nn.Dropout(config.activation_dropout)
        self.out = nn.Linear(config.ffn_dim, config.dim, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.dropout(self.activation(self.up(x))))


class Residual(nn.Module):
    stateless = True

    def __init__(self, inner: nn.Module, config: ModelConfig) -> None:
        super().__init__()
        self.inner, self.pre_norm = inner, config.norm == "pre"
        self.norm = nn.LayerNorm(config.dim, bias=False)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, *more: Any) -> Tensor:
        if self.pre_norm:
            return x + self.dropout(self.inner(self.norm(x), *more))
        return self.norm(x + self.dropout(self.inner(x, *more)))


class Layer(nn.Module):
    stateless = True

    def __init__(self, config: ModelConfig, memories: int, causal: bool) -> None:
        super().__init__()
        self.attention = Residual(SelfAttention(config, causal), config)
        self.cross = nn.ModuleList(
            Residual(CrossAttention(config), config) for _ in range(memories)
        )
        self.feed_forward = Residual(FeedForward(config), config)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        rotation: Tensor | None,
        memories: Sequence[Memory],
        cache: LayerCache | None,
    ) -> Tensor:
        x = self.attention(x, layout, rotation, cache.own if cache else None)
        for index, cross in enumerate(self.cross):
            x = cross(x, layout, memories[index], cache.sources[index] if cache else None)
        return self.feed_forward(x)


class Stack(nn.Module):
    """An encoder or the decoder. Each layer attends to each of `memories` sources in turn."""

    stateless = True

    def __init__(self, config: ModelConfig, depth: int, memories: int, causal: bool) -> None:
        super().__init__()
        self.dim, self.head_dim = config.dim, config.dim // config.heads
        self.rotary = config.positions == "rotary"
        self.word_dropout = WordDropout(
            config.target_word_dropout if causal else config.source_word_dropout
        )
        rate = config.embedding_dropout
        self.dropout = nn.Dropout(config.dropout if rate is None else rate)
        self.layers = nn.ModuleList(Layer(config, memories, causal) for _ in range(depth))
        self.norm = nn.LayerNorm(config.dim, bias=False) if config.norm == "pre" else nn.Identity()

    def forward(
        self,
        words: Tensor,
        layout: Layout,
        memories: Sequence[Memory],
        cache: DecoderCache | None = None,
    ) -> Tensor:
        """From embeddings to states, both (time, batch, dim)."""
        x: Tensor = self.word_dropout(words) * self.dim**0.5
        rotation = rotation_of(layout.positions, self.head_dim) if self.rotary else None
        if not self.rotary:
            x = x + sinusoids(layout.positions, self.dim)[:, None]
        x = self.dropout(x)
        for index, layer in enumerate(self.layers):
            x = layer(x, layout, rotation, memories, cache.layers[index] if cache else None)
        return self.norm(x)


def layers_of_stacks(network: nn.Module) -> dict[str, nn.Module]:
    stacks = [(name, each) for name, each in network.named_modules() if isinstance(each, Stack)]
    return {
        f"{name}.layers.{index}": layer
        for name, stack in stacks
        for index, layer in enumerate(stack.layers)
    }
