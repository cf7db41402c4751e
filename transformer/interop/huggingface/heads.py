"""Pretrained models with a head that labels: a text, each word, or the ends of an answer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ...data.sequences import Sequences
from ...log import log
from ...model.batch import Batch
from ...model.interface import Network
from ...vocabulary.labels import NumberVocabulary
from .base import HubModel
from .encoders import HubEncoderVocabulary
from .hub import HEADS

NUMBER = "\0number"  # the name of a regression's one output
HEAD_SPREAD = 0.02


class HubHead(HubModel):
    """Its sources are the pieces and their marks, as `data/schemes.py` describes them."""

    def outputs(self) -> list[str]:
        """What each of the head's outputs means; blank for one that means nothing yet."""
        target = self.vocabularies.target
        return [NUMBER] if isinstance(target, NumberVocabulary) else target.pieces

    def overrides(self, config: Mapping[str, Any]) -> dict[str, Any]:
        labels = ["LABEL_0" if name == NUMBER else name for name in self.outputs()]
        numbered = {"id2label": dict(enumerate(labels))}
        numbered["label2id"] = {label: index for index, label in enumerate(labels)}  # type: ignore[misc]
        # A decoder-only classifier finds a text's last token by the padding.
        pad = config.get("pad_token_id")
        padding = {"pad_token_id": self.vocabularies.sides[0].end if pad is None else pad}
        return {"vocab_size": len(self.vocabularies.sides[0])} | numbered | padding

    def example_batch(self, lines: list[str]) -> Batch:
        (pieces,) = self.vocabularies.encode([lines])
        zeros = Sequences.from_lists([[0] * len(row) for row in pieces])
        return Batch.pad([Sequences.from_lists(pieces), zeros, zeros])

    def run(self, batch: Batch) -> Any:
        (pieces, marks), vocabulary = batch.sources, self.vocabularies.sides[0]
        assert isinstance(vocabulary, HubEncoderVocabulary)
        return self.model(
            input_ids=pieces.ids.masked_fill(~pieces.mask, self.model.config.pad_token_id),
            attention_mask=pieces.mask,
            **({"token_type_ids": marks.ids // 2} if vocabulary.takes_types else {}),
        )

    def forward(self, batch: Batch) -> Tensor:
        """The logits: (batch, labels) of a text, or (batch, time, labels) of each piece."""
        return self.run(batch).logits.float()

    def trained_with_adapters(self) -> list[nn.Module]:
        body = self.model.base_model
        head = getattr(body, "pooler", None), *(p for p in self.model.children() if p is not body)
        return [*super().trained_with_adapters(), *(p for p in head if p and list(p.parameters()))]

    def last_map(self) -> nn.Linear:
        return [
            part for part in self.trained_with_adapters()[-1].modules() if type(part) is nn.Linear
        ][-1]

    @torch.no_grad()
    def take_weights(self, start: Network) -> None:
        """A label that `start` knows keeps its row of the head. The others start afresh."""
        assert isinstance(start, HubHead)
        old, new, known = start.last_map(), self.last_map(), start.outputs()
        weight = torch.empty_like(new.weight).normal_(std=HEAD_SPREAD)
        bias, kept = weight.new_zeros(len(weight)), 0
        for row, label in enumerate(self.outputs()):
            if label in known:
                weight[row], kept = old.weight[known.index(label)], kept + 1
                bias[row] = 0 if old.bias is None else old.bias[known.index(label)]
        if any(known) and kept < len(weight):
            log.info(f"the model's head knows {kept} of the {len(weight)} labels; the rest are new")
        old.weight.data = weight
        if old.bias is not None:
            old.bias.data = bias
        super().take_weights(start)


class HubClassifier(HubHead):
    task, auto_class, peft_task = "classify", f"AutoModel{HEADS['classify']}", "SEQ_CLS"

    def overrides(self, config: Mapping[str, Any]) -> dict[str, Any]:
        problem = "regression" if self.outputs() == [NUMBER] else "single_label_classification"
        return super().overrides(config) | {"problem_type": problem}

    def before_first_token_only(self) -> nn.Module | None:
        known = self.model.config.model_type in ("bert", "roberta", "xlm-roberta", "camembert")
        return list(self.layers().values())[-1].get_submodule("attention") if known else None


class HubTagger(HubHead):
    task, auto_class, peft_task = "tag", f"AutoModel{HEADS['tag']}", "TOKEN_CLS"


class HubExtractor(HubHead):
    task, auto_class, peft_task = "extract", f"AutoModel{HEADS['extract']}", "QUESTION_ANS"

    def outputs(self) -> list[str]:
        return ["LABEL_0", "LABEL_1"]

    def forward(self, batch: Batch) -> Tensor:
        """(batch, time, 2): for each piece as the answer's first, and as its last."""
        found = self.run(batch)
        return torch.stack([found.start_logits, found.end_logits], 2).float()
