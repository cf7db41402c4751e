"""A dual encoder, whose vectors of a sentence and of its translation lie close together."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig, RetrieverSettings
from ..vocabulary.base import Vocabularies
from .batch import Batch, Layout, Side
from .interface import Network
from .layers import Stack, layers_of_stacks
from .transformer import draw_weights

SOURCE, TARGET = 0, 1


class Retriever(Network):
    stateless = True
    Settings = RetrieverSettings
    settings: RetrieverSettings
    task = "retrieval"

    def __init__(self, settings: RetrieverSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        shape = ModelConfig(
            **settings.model_dump(include={"dim", "ffn_dim", "heads", "dropout"}),
            source_word_dropout=settings.word_dropout,
            positions="rotary",  # so a text has the same vector wherever it starts
        )
        self.embeddings = nn.Embedding(len(vocabularies.target), settings.dim)
        self.encoders = nn.ModuleList(
            Stack(shape, settings.encoder_layers, 0, causal=False) for _ in (SOURCE, TARGET)
        )

    def initialize(self) -> None:
        draw_weights(self, self.settings.dim)

    def layers(self) -> dict[str, nn.Module]:
        return layers_of_stacks(self)

    def vectors(self, side: int, ids: Tensor, layout: Layout, texts: Tensor) -> Tensor:
        """Unit vectors (batch, texts, dim). `texts` (batch, texts, time) has the tokens of each."""
        states = self.encoders[side](self.embeddings(ids.T.contiguous()), layout, [])
        return functional.normalize(
            (texts.to(states.dtype) @ states.transpose(0, 1)).float(), dim=2
        )

    def encode(self, side: int, lines: Side) -> Tensor:
        """(batch, dim)."""
        return self.vectors(side, lines.ids, lines.layout, lines.mask[:, None])[:, 0]

    def forward(self, batch: Batch) -> Tensor:
        """(batch, batch): the cosine of each first source with each target."""
        sources, targets = self.encode(SOURCE, batch.sources[0]), self.encode(TARGET, batch.target)
        with torch.autocast(sources.device.type, enabled=False):
            return sources @ targets.T


class ContrastiveLoss(nn.Module):
    """Each source must pick its target from the batch, and each target its source."""

    stateless = True

    def __init__(self, network: Retriever) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        logits = self.network(batch) / self.network.settings.temperature
        return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().sum() / 2
