"""One kind of layer serves encoders and the decoder: they differ in what they attend to.

Activations are (time, batch, dim).
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from .attention import CrossAttention, EncoderOutput, SelfAttention
from .batch import Layout
from .cache import DecoderCache, LayerCache
from .positions import RotaryTable, sinusoids

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "swish": nn.SiLU}


class WordDropout(nn.Module):
    """Zeroes the whole embedding of each token, with probability `rate`."""

    stateless = True

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, embedded: Tensor, generator: torch.Generator | None = None) -> Tensor:
        if not self.training or not self.rate:
            return embedded
        draws = torch.rand(embedded.shape[:2], generator=generator, device=embedded.device)
        return embedded * (draws >= self.rate)[:, :, None]


class FeedForward(nn.Module):
    """The position-wise feed-forward network."""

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
    """A sublayer with its residual connection, dropout, and layer norm before or after."""

    stateless = True

    def __init__(self, inner: nn.Module, config: ModelConfig) -> None:
        super().__init__()
        self.inner = inner
        self.pre_norm = config.norm == "pre"
        self.norm = nn.LayerNorm(config.dim, bias=False)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, *arguments: Any) -> Tensor:
        """Apply the sublayer, which also gets `arguments`."""
        if self.pre_norm:
            return x + self.dropout(self.inner(self.norm(x), *arguments))
        return self.norm(x + self.dropout(self.inner(x, *arguments)))


class Layer(nn.Module):
    """Self-attention, cross-attention to each of `sources` encoded sources, and feed-forward."""

    stateless = True

    def __init__(self, config: ModelConfig, sources: int, causal: bool) -> None:
        super().__init__()
        self.attention = Residual(SelfAttention(config, causal), config)
        self.cross = nn.ModuleList(Residual(CrossAttention(config), config) for _ in range(sources))
        self.feed_forward = Residual(FeedForward(config), config)

    def forward(
        self,
        x: Tensor,
        layout: Layout,
        rotation: Tensor | None,
        encoded: Sequence[EncoderOutput],
        cache: LayerCache | None,
    ) -> Tensor:
        x = self.attention(x, layout, rotation, cache.self_attention if cache else None)
        for index, cross in enumerate(self.cross):
            x = cross(x, layout, encoded[index], cache.cross_attention[index] if cache else None)
        return self.feed_forward(x)


class Stack(nn.Module):
    """An encoder or a decoder.

    Args:
        config: The sizes and rates.
        depth: The number of layers.
        sources: The number of encoded sources that each layer attends to.
        causal: Whether a token sees only those before it, as in a decoder.
    """

    stateless = True

    def __init__(self, config: ModelConfig, depth: int, sources: int, causal: bool) -> None:
        super().__init__()
        self.dim = config.dim
        is_rotary = config.positions == "rotary"
        self.rotary_table = RotaryTable(config.dim // config.heads) if is_rotary else None
        self.word_dropout = WordDropout(
            config.target_word_dropout if causal else config.source_word_dropout
        )
        rate = config.embedding_dropout
        self.dropout = nn.Dropout(config.dropout if rate is None else rate)
        self.layers = nn.ModuleList(Layer(config, sources, causal) for _ in range(depth))
        self.norm = nn.LayerNorm(config.dim, bias=False) if config.norm == "pre" else nn.Identity()

    def forward(
        self,
        embedded: Tensor,
        layout: Layout,
        encoded: Sequence[EncoderOutput],
        cache: DecoderCache | None = None,
    ) -> Tensor:
        """Turn embeddings into states, both (time, batch, dim)."""
        x: Tensor = self.word_dropout(embedded) * self.dim**0.5
        if self.rotary_table is not None:
            rotation = self.rotary_table(layout.positions)
        else:
            rotation = None
            x = x + sinusoids(layout.positions, self.dim)[:, None]
        x = self.dropout(x)
        for index, layer in enumerate(self.layers):
            x = layer(x, layout, rotation, encoded, cache.layers[index] if cache else None)
        return self.norm(x)


def layers_of_stacks(network: nn.Module) -> dict[str, nn.Module]:
    """Return the layers of all of a network's stacks, by name."""
    return {
        f"{name}.layers.{index}": layer
        for name, module in network.named_modules()
        if isinstance(module, Stack)
        for index, layer in enumerate(module.layers)
    }
