"""The encoder-decoder Transformer, with one encoder for each source."""

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from ..vocabulary.base import Vocabularies
from .attention import EncoderOutput
from .batch import Batch, Layout, Side
from .cache import DecoderCache
from .interface import Network, is_plain_linear
from .layers import Stack, layers_of_stacks
from .transfer import carried_rows

_EMBEDDING_NAMES = ("embeddings.", "output.", "role_embedding.", "level_embedding.")


def initialize_weights(network: nn.Module, dim: int) -> None:
    """Draw embeddings of about unit length, and all other matrices by Glorot's rule."""
    for name, weight in network.named_parameters():
        if name.startswith(_EMBEDDING_NAMES):
            nn.init.normal_(weight, std=dim**-0.5)
        elif weight.ndim == 2:
            nn.init.xavier_uniform_(weight)


class TransformerBase(Network):
    """The embeddings and the output projection, which h5nmt's own text models share."""

    Settings = ModelConfig
    settings: ModelConfig

    def __init__(self, settings: ModelConfig, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        sides = vocabularies.sides
        if settings.tie_embeddings == "all":  # sides share a table if they share a vocabulary
            tables = list(vocabularies.distinct)
            self.table_of_side = [tables.index(side) for side in sides]
        else:
            tables = list(sides)
            self.table_of_side = list(range(len(sides)))
        self.embeddings = nn.ModuleList(nn.Embedding(len(table), settings.dim) for table in tables)
        self.output = nn.Linear(settings.dim, len(vocabularies.target), bias=False)
        if settings.tie_embeddings != "none":
            self.output.weight = self.embeddings[self.table_of_side[-1]].get_parameter("weight")

    def initialize(self) -> None:
        initialize_weights(self, self.settings.dim)

    def take_weights(self, start: Network) -> None:
        """Take over the tensors of `start`. A piece that it lacks starts from its parts."""
        if self.vocabularies.fingerprint == start.vocabularies.fingerprint:
            super().take_weights(start)
            return
        assert isinstance(start, TransformerBase)
        tensors = self.state_dict(keep_vars=True)
        for name, old in start.weights().items():
            if not name.startswith(("embeddings.", "output.")):
                tensors[name].data = old
        old_tensors = start.state_dict()
        old_sides = start.vocabularies.sides
        old_tables = [old_tensors[f"embeddings.{table}.weight"] for table in start.table_of_side]
        for table in range(len(self.embeddings)):
            # The target goes first, as its rows may be the output's too.
            sides = [side for side, used in enumerate(self.table_of_side) if used == table][::-1]
            parents = {old_sides[side]: old_tables[side] for side in sides}
            rows = carried_rows(self.vocabularies.sides[sides[0]], list(parents.items()))
            tensors[f"embeddings.{table}.weight"].data = rows
        if self.settings.tie_embeddings == "none":
            old_output = (old_sides[-1], old_tensors["output.weight"])
            tensors["output.weight"].data = carried_rows(self.vocabularies.target, [old_output])

    def embed(self, side: int, ids: Tensor) -> Tensor:
        """Embed one side's ids (batch, time) as (time, batch, dim). Side -1 is the target."""
        return self.embeddings[self.table_of_side[side]](ids.T.contiguous())

    def projection(self) -> tuple[Tensor, None] | None:
        if is_plain_linear(self.output) and self.output.bias is None:
            return self.output.get_parameter("weight"), None
        return None

    def layers(self) -> dict[str, nn.Module]:
        return layers_of_stacks(self)


class Transformer(TransformerBase):
    """The decoder attends to each source in turn.

    With `chain_sources`, the encoders of the later sources also attend to the first source.
    """

    stateless = True

    def __init__(self, settings: ModelConfig, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        sources = len(vocabularies.sources)
        self.encoders = nn.ModuleList()
        for side in range(sources):
            attended = 1 if settings.chain_sources and side > 0 else 0
            self.encoders.append(Stack(settings, settings.encoder_layers, attended, causal=False))
        self.decoder = Stack(settings, settings.decoder_layers, sources, causal=True)

    def encode(self, sources: tuple[Side, ...]) -> list[EncoderOutput]:
        """Run each source through its encoder."""
        encoded: list[EncoderOutput] = []
        for side, (encoder, source) in enumerate(zip(self.encoders, sources, strict=True)):
            attended = encoded[:1] if self.settings.chain_sources else []
            states = encoder(self.embed(side, source.ids), source.layout, attended)
            encoded.append(EncoderOutput(states, source.layout))
        return encoded

    def forward(self, batch: Batch) -> Tensor:
        encoded = self.encode(batch.sources)
        embedded = self.embed(-1, batch.decoder_input(self.vocabularies.target.start))
        states: Tensor = self.decoder(embedded, batch.target.layout, encoded)
        return states.transpose(0, 1)

    def begin(self, sources: tuple[Side, ...], width: int) -> "CachedDecoding":
        return CachedDecoding(self, sources, width)


class CachedDecoding:
    """The state of a search, in which each step runs the decoder on the new tokens only."""

    def __init__(self, network: Transformer, sources: tuple[Side, ...], width: int) -> None:
        ids = sources[0].ids
        self.network = network
        self.encoded = network.encode(sources)
        self.cache = DecoderCache(
            layers=len(network.decoder.layers),
            sources=len(sources),
            sentences=len(ids),
            width=width,
            device=ids.device,
        )

    def step(self, tokens: Tensor) -> Tensor:
        return self.network.predict(self.advance(tokens))

    def advance(self, tokens: Tensor) -> Tensor:
        """Return the decoder's states after `tokens`: (sentences, width, dim)."""
        position = torch.full((1,), self.cache.steps, device=tokens.device)
        layout = Layout(position, self.cache.advance())
        embedded = self.network.embed(-1, tokens)
        states = self.network.decoder(embedded, layout, self.encoded, self.cache)
        # At width 1, `contiguous` would keep strides for which torch multiplies each sentence by
        # the whole output matrix separately, and in bf16 on a CPU by a copy of it.
        return states.transpose(0, 1).clone(memory_format=torch.contiguous_format)

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        self.cache.reorder(sentences, parents)
        if sentences is not None:
            # Only the bias is read again. The states' keys and values are in the cache by now.
            self.encoded = [
                EncoderOutput(states, layout._replace(bias=layout.bias[sentences]))
                for states, layout in self.encoded
            ]
