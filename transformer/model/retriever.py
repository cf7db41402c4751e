"""A dual encoder, whose vectors of a sentence and of its translation lie close together."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import ModelConfig, RetrieverSettings
from ..vocabulary.base import Vocabularies
from .batch import Batch, Layout, Side
from .interface import ForwardPass, Network
from .layers import Stack, layers_of_stacks
from .objective import Loss
from .transformer import initialize_weights

# The two encoders
SOURCE = 0
TARGET = 1


class Retriever(Network):
    """One encoder for sources and one for targets, over shared embeddings."""

    stateless = True
    Settings = RetrieverSettings
    settings: RetrieverSettings
    task = "retrieval"

    def __init__(self, settings: RetrieverSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        config = ModelConfig(
            **settings.model_dump(include={"dim", "ffn_dim", "heads", "dropout"}),
            source_word_dropout=settings.word_dropout,
            positions="rotary",  # so a text has the same vector wherever it starts
        )
        self.embeddings = nn.Embedding(len(vocabularies.target), settings.dim)
        self.encoders = nn.ModuleList(
            Stack(config, settings.encoder_layers, sources=0, causal=False)
            for _ in (SOURCE, TARGET)
        )

    def initialize(self) -> None:
        initialize_weights(self, self.settings.dim)

    def layers(self) -> dict[str, nn.Module]:
        return layers_of_stacks(self)

    def vectors(self, side: int, ids: Tensor, layout: Layout, texts: Tensor) -> Tensor:
        """Return a unit vector for each text of each row: (batch, texts, dim).

        Args:
            side: `SOURCE` or `TARGET`.
            ids: (batch, time).
            layout: What each token may attend to.
            texts: (batch, texts, time), true for the tokens of each text.
        """
        states = self.encoders[side](self.embeddings(ids.T.contiguous()), layout, [])
        sums = texts.to(states.dtype) @ states.transpose(0, 1)
        return functional.normalize(sums.float(), dim=2)

    def encode(self, side: int, lines: Side) -> Tensor:
        """Return a unit vector for each line: (batch, dim)."""
        return self.vectors(side, lines.ids, lines.layout, lines.mask[:, None])[:, 0]

    def forward(self, batch: Batch) -> Tensor:
        """Return the cosine of each first source with each target: (batch, batch)."""
        sources = self.encode(SOURCE, batch.sources[0])
        targets = self.encode(TARGET, batch.target)
        with torch.autocast(sources.device.type, enabled=False):
            return sources @ targets.T


class ContrastiveLoss(Loss):
    """Each source must pick its target from the batch, and each target its source."""

    stateless = True

    def __init__(self, temperature: float) -> None:
        super().__init__("contrastive")
        self.temperature = temperature

    def forward(self, forward_pass: ForwardPass) -> Tensor:
        logits = forward_pass.output / self.temperature
        return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().sum() / 2
