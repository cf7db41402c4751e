"""A loss, a metric and a model of one's own. docs/extending.md walks through this file."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from transformer import Network, register


@register("loss", "focal")
def focal(log_probs: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy that counts the tokens which the model already knows for less."""
    right = log_probs.gather(1, labels[:, None])
    return -((1 - right.exp()) ** 2 * right).sum()


@register("metric", "first_word")
def first_word(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """The percentage of lines that begin as their first reference does."""
    pairs = zip(hypotheses, references[0], strict=True)
    return 100 * sum(a.split()[:1] == b.split()[:1] for a, b in pairs) / len(hypotheses)


@register("model", "lstm")
class AttentiveLstm(Network):
    """Two LSTMs, the second of which attends to the first's states."""

    class Settings(Network.Settings):
        hidden: int = 128
        dropout: float = 0.1

    def __init__(self, settings: Settings, vocabularies: Any) -> None:
        super().__init__(settings, vocabularies)
        size = settings.hidden
        self.source_words = nn.Embedding(len(vocabularies.sources[0]), size)
        self.target_words = nn.Embedding(len(vocabularies.target), size)
        self.encoder = nn.LSTM(size, size, batch_first=True)
        self.decoder = nn.LSTM(size, size, batch_first=True)
        self.combine = nn.Linear(2 * size, size)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Linear(size, len(vocabularies.target))

    def forward(self, batch: Any) -> Tensor:
        source = batch.sources[0]  # its `ids` and `mask` are (batch, source)
        previous = batch.decoder_input(self.vocabularies.target.start)  # (batch, target)
        memory, _ = self.encoder(self.dropout(self.source_words(source.ids)))
        states, _ = self.decoder(self.dropout(self.target_words(previous)))
        scores = (states @ memory.mT).masked_fill(~source.mask[:, None], -torch.inf)
        context = scores.softmax(-1) @ memory  # (batch, target, hidden)
        return self.dropout(self.combine(torch.cat([states, context], -1)).tanh())
