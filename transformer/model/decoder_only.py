"""One stack that sees the sources whole and the target causally (UniLM; Dong et al., 2019)."""

from collections.abc import Sequence
from typing import Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from ..config import ModelConfig
from ..vocabulary.base import Vocabularies
from .batch import Batch, Layout, Side
from .cache import DecoderCache
from .layers import Stack, WordDropout
from .transformer import TransformerBase


class DecoderOnlySettings(ModelConfig):
    """A Transformer's settings. The one stack has `encoder_layers + decoder_layers` layers."""

    kind: str = "decoder-only"

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for name in ("copying", "chain_sources", "cross_positions"):
            if getattr(self, name):
                raise ValueError(f"model.{name} needs model.kind=transformer")
        return self


class DecoderOnly(TransformerBase):
    """A prefix language model: the sources are the prefix, and the target follows them.

    Each side counts its own positions, and adds an embedding of its role.
    """

    stateless = True
    Settings = DecoderOnlySettings
    takes_packed = False

    def __init__(self, settings: DecoderOnlySettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        rates = [settings.source_word_dropout] * len(vocabularies.sources)
        rates.append(settings.target_word_dropout)
        self.word_dropouts = nn.ModuleList(map(WordDropout, rates))
        self.role_embedding = nn.Embedding(len(rates), settings.dim)
        depth = settings.encoder_layers + settings.decoder_layers
        # `embed` drops the words, and the layout's bias says what each token sees.
        stack_settings = settings.model_copy(update={"source_word_dropout": 0.0})
        self.decoder = Stack(stack_settings, depth, sources=0, causal=False)

    def embed(self, side: int, ids: Tensor) -> Tensor:
        role = torch.full_like(ids[:1, :1], side % len(self.word_dropouts))
        return self.word_dropouts[side](super().embed(side, ids)) + self.role_embedding(role)

    def embed_prefix(self, sources: Sequence[Side]) -> tuple[Tensor, Layout]:
        """Return the sources as one sequence (time, batch, dim), and its layout."""
        embedded = torch.cat([self.embed(side, source.ids) for side, source in enumerate(sources)])
        positions = torch.cat([source.layout.positions for source in sources])
        bias = torch.cat([source.layout.bias for source in sources], 3)
        return embedded, Layout(positions, bias)

    def forward(self, batch: Batch) -> Tensor:
        prefix, prefix_layout = self.embed_prefix(batch.sources)
        target = self.embed(-1, batch.decoder_input(self.vocabularies.target.start))
        target_layout = batch.target.layout

        times = torch.arange(len(prefix) + len(target), device=prefix.device)
        later_target = (times > times[:, None]) & (times >= len(prefix))  # (queries, keys)
        padding_bias = torch.cat([prefix_layout.bias, target_layout.bias], 3)
        layout = Layout(
            positions=torch.cat([prefix_layout.positions, target_layout.positions]),
            bias=torch.where(later_target, -torch.inf, padding_bias),
        )
        states: Tensor = self.decoder(torch.cat([prefix, target]), layout, [])
        return states[len(prefix) :].transpose(0, 1)

    def begin(self, sources: tuple[Side, ...], width: int) -> "_PrefixDecoding":
        return _PrefixDecoding(self, sources, width)


class _PrefixDecoding:
    """A search in which the sources are the cache's first entries, seen by every hypothesis."""

    def __init__(self, network: DecoderOnly, sources: tuple[Side, ...], width: int) -> None:
        prefix, layout = network.embed_prefix(sources)
        self.network = network
        self.prefix_bias = layout.bias
        self.cache = DecoderCache(
            layers=len(network.decoder.layers),
            sources=0,
            sentences=prefix.shape[1],
            width=width,
            device=prefix.device,
        )
        network.decoder(prefix, layout, [], self.cache)

    def step(self, tokens: Tensor) -> Tensor:
        position = torch.full((1,), self.cache.steps, device=tokens.device)
        prefix_bias = self.prefix_bias.expand(-1, -1, tokens.shape[1], -1)
        layout = Layout(position, torch.cat([prefix_bias, self.cache.advance()], 3))
        states = self.network.decoder(self.network.embed(-1, tokens), layout, [], self.cache)
        return self.network.predict(states.transpose(0, 1).contiguous())

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self.cache.reorder(sentences, parents)
        if sentences is not None:
            self.prefix_bias = self.prefix_bias[sentences]
