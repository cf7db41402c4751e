"""Pretrained models with a head that labels: a text, each word, or the two ends of an answer."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ...data.sequences import Sequences
from ...interop.huggingface.base import HubModel
from ...interop.huggingface.hub import HEADS
from ...log import log
from ...model.batch import Side
from ...model.interface import Network
from .tokenizer import EncoderVocabulary
from .vocabularies import NumberVocabulary
from .windows import LabelBatch

NUMBER = "\0number"  # the name of a regression's one output, which no label can have
NEW_HEAD_STD = 0.02
_POOLS_FIRST_TOKEN = ("bert", "roberta", "xlm-roberta", "camembert")


class HubHead(HubModel):
    """A pretrained model with one of the library's heads. It takes a `LabelBatch`."""

    def outputs(self) -> list[str]:
        """Name each of the head's outputs. A blank one means nothing yet."""
        target = self.vocabularies.target
        return [NUMBER] if isinstance(target, NumberVocabulary) else target.pieces

    def overrides(self, config: Mapping[str, Any]) -> dict[str, Any]:
        labels = ["LABEL_0" if name == NUMBER else name for name in self.outputs()]
        # A decoder-only classifier finds a text's last token by the padding, so it needs some.
        pad_id = config.get("pad_token_id")
        return {
            "vocab_size": len(self.vocabularies.sides[0]),
            "id2label": dict(enumerate(labels)),
            "label2id": {label: index for index, label in enumerate(labels)},
            "pad_token_id": self.vocabularies.sides[0].end if pad_id is None else pad_id,
        }

    def example_batch(self, lines: list[str]) -> LabelBatch:
        pieces = Side.pad(Sequences.from_lists(self.vocabularies.sides[0].encode(lines)))
        zeros = torch.zeros_like(pieces.ids)
        return LabelBatch(pieces.ids, pieces.mask, token_types=zeros, targets=zeros)

    def run(self, batch: LabelBatch) -> Any:
        """Call the library's model, and return its whole output."""
        tokenizer = self.vocabularies.sides[0]
        assert isinstance(tokenizer, EncoderVocabulary)
        inputs = {
            "input_ids": batch.ids.masked_fill(~batch.mask, self.model.config.pad_token_id),
            "attention_mask": batch.mask,
        }
        if tokenizer.takes_token_types:
            inputs["token_type_ids"] = batch.token_types
        return self.model(**inputs)

    def forward(self, batch: Any) -> Tensor:
        """Give the logits: (batch, labels) of each text, or (batch, time, labels) of each piece."""
        return self.run(batch).logits.float()

    def trained_with_adapters(self) -> list[nn.Module]:
        body = self.model.base_model
        pooler = getattr(body, "pooler", None)
        head = [pooler, *(module for module in self.model.children() if module is not body)]
        with_weights = [module for module in head if module and list(module.parameters())]
        return [*super().trained_with_adapters(), *with_weights]

    def output_layer(self) -> nn.Linear:
        """Find the head's last linear layer, which has a row for each of `outputs`."""
        head = self.trained_with_adapters()[-1]
        return [module for module in head.modules() if type(module) is nn.Linear][-1]

    @torch.no_grad()
    def take_weights(self, start: Network) -> None:
        """Take over `start`. A label that it knows keeps its row, and the others start afresh."""
        assert isinstance(start, HubHead)
        old_layer = start.output_layer()
        old_labels = start.outputs()
        weight = torch.empty_like(self.output_layer().weight).normal_(std=NEW_HEAD_STD)
        bias = weight.new_zeros(len(weight))
        kept = 0
        for row, label in enumerate(self.outputs()):
            if label in old_labels:
                kept += 1
                weight[row] = old_layer.weight[old_labels.index(label)]
                if old_layer.bias is not None:
                    bias[row] = old_layer.bias[old_labels.index(label)]
        if any(old_labels) and kept < len(weight):
            log.info(f"the model's head knows {kept} of the {len(weight)} labels; the rest are new")
        old_layer.weight.data = weight
        if old_layer.bias is not None:
            old_layer.bias.data = bias
        super().take_weights(start)


class HubClassifier(HubHead):
    """Gives a text, or a pair, a class or a number."""

    task = "classify"
    auto_class = f"AutoModel{HEADS[task]}"
    peft_task = "SEQ_CLS"

    def overrides(self, config: Mapping[str, Any]) -> dict[str, Any]:
        problem = "regression" if self.outputs() == [NUMBER] else "single_label_classification"
        return super().overrides(config) | {"problem_type": problem}

    def before_first_token_only(self) -> nn.Module | None:
        if self.model.config.model_type not in _POOLS_FIRST_TOKEN:
            return None
        last_layer = list(self.layers().values())[-1]
        return last_layer.get_submodule("attention")


class HubTagger(HubHead):
    """Gives each piece a tag."""

    task = "tag"
    auto_class = f"AutoModel{HEADS[task]}"
    peft_task = "TOKEN_CLS"


class HubExtractor(HubHead):
    """Scores each piece as the first and as the last of an answer."""

    task = "extract"
    auto_class = f"AutoModel{HEADS[task]}"
    peft_task = "QUESTION_ANS"

    def outputs(self) -> list[str]:
        return ["LABEL_0", "LABEL_1"]

    def forward(self, batch: Any) -> Tensor:
        """Give the logits (batch, time, 2) of the answer's two ends."""
        output = self.run(batch)
        return torch.stack([output.start_logits, output.end_logits], 2).float()
