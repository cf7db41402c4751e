"""The encoder-decoder Transformer, with one encoder for each source."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from ..config import DropoutConfig, ModelConfig
from ..data.batch import Batch, Side
from ..text.vocabulary import Vocabularies
from .attention import Frame, bias_from
from .cache import DecoderCache, Memory
from .fast import Dropout, Embedding, Linear, randomness
from .interface import Network
from .layers import Layer, Stack
from .positions import rotation, sinusoids


class Transformer(Network):
    kind = "transformer"

    def __init__(self, settings: dict[str, Any], vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        self.config = config = ModelConfig.model_validate(settings)
        self.suits_lanes = config.dim <= 256
        sides, sources = vocabularies.sides, len(vocabularies.sources)
        # Sides can share a table only if they share a vocabulary.
        shared = config.tie_embeddings == "all"
        owners = [sides.index(side) if shared else index for index, side in enumerate(sides)]
        tables = {owner: Embedding(len(sides[owner]), config.dim) for owner in owners}
        self.embeddings = nn.ModuleList(tables.values())
        self.tables = [tables[owner] for owner in owners]  # one for each side
        untied = config.tie_embeddings == "none"
        self.output = Linear(config.dim, len(sides[-1]), bias=False) if untied else None
        rate = config.embedding_dropout
        self.dropout = Dropout(config.dropout if rate is None else rate)
        self.encoders = nn.ModuleList(
            Stack(config, config.encoder_layers, memories=int(config.chain_sources and index > 0))
            for index in range(sources)
        )
        self.decoder = Stack(config, config.decoder_layers, memories=sources)

    def initialize(self) -> None:
        for name, weight in self.named_parameters():
            if name.startswith(("embeddings.", "output.")):
                nn.init.normal_(weight, std=self.config.dim**-0.5)
            elif weight.ndim == 2:
                nn.init.xavier_uniform_(weight)

    @classmethod
    def with_dropout(cls, settings: dict[str, Any], dropout: DropoutConfig) -> dict[str, Any]:
        return settings | dropout.model_dump(include=set(DropoutConfig.model_fields))

    def projection(self) -> tuple[Tensor, None]:
        return (self.output or self.tables[-1]).weight, None

    def layers(self) -> dict[str, nn.Module]:
        return {name: module for name, module in self.named_modules() if isinstance(module, Layer)}

    def embed(
        self, side: int, ids: Tensor, positions: Tensor, bias: Tensor | None
    ) -> tuple[Tensor, Frame]:
        """Turn ids (batch, time) into a stack's input (time, batch, dim)."""
        config = self.config
        words = self.tables[side](ids.T.contiguous())
        rate = config.target_word_dropout if side == -1 else config.source_word_dropout
        if self.training and rate:
            draws = torch.rand(words.shape[:2], generator=randomness.generator, device=ids.device)
            words = words * (draws >= rate)[:, :, None]
        x, turn = words * config.dim**0.5, None
        if config.positions == "rotary":
            turn = rotation(positions, config.heads, config.dim // config.heads)
        else:
            x = x + sinusoids(positions, config.dim)[:, None]
        return self.dropout(x), Frame(bias, turn)

    def encode(self, sources: tuple[Side, ...]) -> list[list[Memory]]:
        """Encode the sources, and project them for each decoder layer."""
        encoded: list[tuple[Tensor, Tensor]] = []
        for side, (encoder, source) in enumerate(zip(self.encoders, sources, strict=True)):
            bias = bias_from(source.mask[:, None, None])
            memories = cast(Stack, encoder).remember(encoded[: int(self.config.chain_sources)])
            x, frame = self.embed(side, source.ids, _positions(source.ids), bias)
            encoded.append((encoder(x, frame, memories), bias))
        return self.decoder.remember(encoded)

    def forward(self, batch: Batch) -> Tensor:
        memories = self.encode(batch.sources)
        ids = batch.decoder_input(self.vocabularies.target.start)
        x, frame = self.embed(-1, ids, _positions(ids), bias=None)
        return self.decoder.forward(x, frame, memories).transpose(0, 1)

    def begin(self, sources: tuple[Side, ...], width: int) -> "CachedDecoding":
        return CachedDecoding(self, DecoderCache(self.encode(sources), width))


class CachedDecoding:
    def __init__(self, network: Transformer, cache: DecoderCache) -> None:
        self.network, self.cache = network, cache

    def step(self, tokens: Tensor) -> Tensor:
        position = torch.full((1,), self.cache.steps, device=tokens.device)
        bias = bias_from(self.cache.advance()[:, None])
        x, frame = self.network.embed(-1, tokens, position, bias)
        hidden = self.network.decoder(x, frame, self.cache.memories, self.cache)
        return self.network.predict(hidden.transpose(0, 1).contiguous())

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self.cache.reorder(sentences, parents)


def _positions(ids: Tensor) -> Tensor:
    return torch.arange(ids.shape[1], device=ids.device)
