"""The encoder-decoder Transformer, with one encoder for each source."""

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from ..vocabulary.base import Vocabularies
from .attention import Memory
from .batch import Batch, Layout, Side
from .cache import DecoderCache
from .interface import Network, is_plain_linear
from .layers import Stack, layers_of_stacks


def draw_weights(network: nn.Module, dim: int) -> None:
    for name, weight in network.named_parameters():
        if name.startswith(("embeddings.", "output.", "role_embedding.", "level_embedding.")):
            nn.init.normal_(weight, std=dim**-0.5)
        elif weight.ndim == 2:
            nn.init.xavier_uniform_(weight)


class Embedded(Network):
    """What h5nmt's own models have around their stacks: the embeddings, and the output."""

    Settings = ModelConfig
    settings: ModelConfig

    def __init__(self, settings: ModelConfig, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        sides = vocabularies.sides
        # Sides can share a table only if they share a vocabulary.
        shared = settings.tie_embeddings == "all"
        tables = vocabularies.distinct if shared else sides
        self.table_of_side = [tables.index(side) if shared else at for at, side in enumerate(sides)]
        self.embeddings = nn.ModuleList(nn.Embedding(len(each), settings.dim) for each in tables)
        self.output = nn.Linear(settings.dim, len(sides[-1]), bias=False)
        if settings.tie_embeddings != "none":
            self.output.weight = self.embeddings[self.table_of_side[-1]].get_parameter("weight")

    def initialize(self) -> None:
        draw_weights(self, self.settings.dim)

    def embed(self, side: int, ids: Tensor) -> Tensor:
        """From (batch, time) to (time, batch, dim)."""
        return self.embeddings[self.table_of_side[side]](ids.T.contiguous())

    def projection(self) -> tuple[Tensor, None] | None:
        plain = is_plain_linear(self.output) and self.output.bias is None
        return (self.output.get_parameter("weight"), None) if plain else None

    def layers(self) -> dict[str, nn.Module]:
        return layers_of_stacks(self)


class Transformer(Embedded):
    stateless = True

    def __init__(self, settings: ModelConfig, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        sources = len(vocabularies.sources)
        self.encoders = nn.ModuleList(
            Stack(settings, settings.encoder_layers, int(settings.chain_sources and at > 0), False)
            for at in range(sources)
        )
        self.decoder = Stack(settings, settings.decoder_layers, sources, causal=True)

    def encode(self, sources: tuple[Side, ...]) -> list[Memory]:
        memories: list[Memory] = []
        for side, (encoder, source) in enumerate(zip(self.encoders, sources, strict=True)):
            earlier = memories[:1] if self.settings.chain_sources else []
            states = encoder(self.embed(side, source.ids), source.layout, earlier)
            memories.append(Memory(states, source.layout))
        return memories

    def forward(self, batch: Batch) -> Tensor:
        memories = self.encode(batch.sources)
        words = self.embed(-1, batch.decoder_input(self.vocabularies.target.start))
        states: Tensor = self.decoder(words, batch.target.layout, memories)
        return states.transpose(0, 1)

    def begin(self, sources: tuple[Side, ...], width: int) -> "CachedDecoding":
        return CachedDecoding(self, sources, width)


class CachedDecoding:
    def __init__(self, network: Transformer, sources: tuple[Side, ...], width: int) -> None:
        ids, depth = sources[0].ids, len(network.decoder.layers)
        self.network, self.memories = network, network.encode(sources)
        self.cache = DecoderCache(depth, len(sources), len(ids), width, ids.device)

    def step(self, tokens: Tensor) -> Tensor:
        return self.network.predict(self.advance(tokens))

    def advance(self, tokens: Tensor) -> Tensor:
        """The decoder's states after `tokens`: (sentences, width, dim)."""
        network, position = self.network, torch.full((1,), self.cache.steps, device=tokens.device)
        layout = Layout(position, torch.where(self.cache.advance()[:, None], 0.0, -torch.inf))
        states = network.decoder(network.embed(-1, tokens), layout, self.memories, self.cache)
        return states.transpose(0, 1).contiguous()

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self.cache.reorder(sentences, parents)
        if sentences is not None:  # their states are in the cache by now
            self.memories = [
                Memory(states, layout._replace(bias=layout.bias[sentences]))
                for states, layout in self.memories
            ]
