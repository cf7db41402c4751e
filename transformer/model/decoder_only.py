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
from .transformer import Embedded


class DecoderOnlySettings(ModelConfig):
    """The stack has the layers of the encoder and the decoder together."""

    kind: str = "decoder-only"

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.copying or self.chain_sources:
            raise ValueError("model.copying and model.chain_sources need model.kind=transformer")
        return self


class DecoderOnly(Embedded):
    """The sides follow each other in time. Each counts its own positions, and has a role."""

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
        plain = settings.model_copy(update={"source_word_dropout": 0.0})
        self.decoder = Stack(plain, depth, 0, causal=False)  # the layout says what a token sees

    def embed(self, side: int, ids: Tensor) -> Tensor:
        roles = torch.full_like(ids[:1, :1], side % len(self.word_dropouts))
        return self.word_dropouts[side](super().embed(side, ids)) + self.role_embedding(roles)

    def read(self, sources: Sequence[Side]) -> tuple[Tensor, Layout]:
        """The sources as one sequence."""
        words = torch.cat([self.embed(at, source.ids) for at, source in enumerate(sources)])
        positions = torch.cat([source.layout.positions for source in sources])
        return words, Layout(positions, torch.cat([source.layout.bias for source in sources], 3))

    def forward(self, batch: Batch) -> Tensor:
        (read, given), own = self.read(batch.sources), batch.target.layout
        written = self.embed(-1, batch.decoder_input(self.vocabularies.target.start))
        times = torch.arange(len(read) + len(written), device=read.device)
        unseen = (times > times[:, None]) & (times >= len(read))  # (queries, keys)
        bias = torch.where(unseen, -torch.inf, torch.cat([given.bias, own.bias], 3))
        layout = Layout(torch.cat([given.positions, own.positions]), bias)
        states: Tensor = self.decoder(torch.cat([read, written]), layout, [])
        return states[len(read) :].transpose(0, 1)

    def begin(self, sources: tuple[Side, ...], width: int) -> "_Decoding":
        return _Decoding(self, sources, width)


class _Decoding:
    """The sources are the first entries of the cache, and every hypothesis sees them."""

    def __init__(self, network: DecoderOnly, sources: tuple[Side, ...], width: int) -> None:
        words, layout = network.read(sources)
        self.network, self.source_bias = network, layout.bias
        depth, sentences = len(network.decoder.layers), words.shape[1]
        self.cache = DecoderCache(depth, 0, sentences, width, words.device)
        network.decoder(words, layout, [], self.cache)

    def step(self, tokens: Tensor) -> Tensor:
        network, position = self.network, torch.full((1,), self.cache.steps, device=tokens.device)
        own = torch.where(self.cache.advance()[:, None], 0.0, -torch.inf)
        bias = torch.cat([self.source_bias.expand(-1, -1, tokens.shape[1], -1), own], 3)
        states = network.decoder(network.embed(-1, tokens), Layout(position, bias), [], self.cache)
        return network.predict(states.transpose(0, 1).contiguous())

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self.cache.reorder(sentences, parents)
        if sentences is not None:
            self.source_bias = self.source_bias[sentences]
