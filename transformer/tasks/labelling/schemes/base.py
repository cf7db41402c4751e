"""What all schemes share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from ....corpus.formats.columns import listed
from ....data.sequences import Sequences
from ....model.batch import Side
from ....vocabulary.base import Vocabularies
from ..examples import Example, ExampleWarnings
from ..facts import LabellingFacts
from ..tokenizer import EncoderVocabulary, Pieces
from ..vocabularies import LabelVocabulary
from ..windows import LabelBatch, Window


class Prediction(NamedTuple):
    """A model's result for one example."""

    text: str  # the label, the tags, or the answer
    score: float | None  # its probability; a predicted number has none


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn logits into probabilities along the last axis."""
    return np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True))


class Scheme(ABC):
    """How one kind of label gets from an example into windows, and back from their logits."""

    unit: ClassVar[str] = "examples"  # what the terms of its loss are
    smooths_labels: ClassVar[bool] = True  # whether its loss knows label smoothing

    def __init__(self, facts: LabellingFacts, vocabularies: Vocabularies) -> None:
        tokenizer = vocabularies.sides[0]
        labels = vocabularies.target
        assert isinstance(tokenizer, EncoderVocabulary) and isinstance(labels, LabelVocabulary)
        self.facts = facts
        self.tokenizer = tokenizer
        self.labels = labels

    def windows(self, examples: Sequence[Example], warnings: ExampleWarnings) -> list[list[Window]]:
        """Cut each example into its windows. One without any text has none."""
        examples = [self._tokenizable(example) for example in examples]
        all_pieces = self.tokenizer.pieces_of([example.texts for example in examples])
        windows = []
        for example, pieces in zip(examples, all_pieces, strict=True):
            if self.tokenizer.unknown in pieces.ids:
                warnings.add("with text that the vocabulary lacks, read as unknown", example.line)
            has_text = any(text.strip() for text in example.texts)
            windows.append(self._cut(example, pieces, warnings) if has_text else [])
        return windows

    def collate(self, sides: Sequence[Sequences]) -> LabelBatch:
        """Decode the three stored sides of some windows into tensors."""
        pieces, marks, targets = map(Side.pad, sides)
        return LabelBatch(
            ids=pieces.ids,
            mask=pieces.mask,
            token_types=marks.ids // 2,
            targets=self._decode_targets(targets, is_candidate=marks.ids % 2 == 1),
        )

    def count(self, tokens: np.ndarray, windows: int) -> int:
        """Count the terms in the loss of so many windows, with so many tokens in each side."""
        return windows

    def is_placeholder(self, label: str) -> bool:
        """Whether this label, in a dev or test set, only says that the example has none."""
        return False

    @abstractmethod
    def loss(self, logits: Tensor, batch: LabelBatch, smoothing: float = 0.0) -> Tensor:
        """Sum the loss over a batch."""

    @abstractmethod
    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        """Combine the logits of an example's windows, which come without padding."""

    @abstractmethod
    def _cut(self, example: Example, pieces: Pieces, warnings: ExampleWarnings) -> list[Window]:
        """Cut an example that has some text into windows."""

    @abstractmethod
    def _decode_targets(self, stored: Side, is_candidate: Tensor) -> Tensor:
        """Turn the padded third side into `LabelBatch.targets`."""

    def _tokenizable(self, example: Example) -> Example:
        """Give the example with its texts as the tokenizer is to see them."""
        return example

    def _label_id(self, label: str, example: Example, warnings: ExampleWarnings) -> int:
        if label not in self.labels.ids:
            raise warnings.error(
                example,
                f"has the label {label!r}, which training never saw; "
                f"the known ones are {listed(self.labels.pieces)}",
            )
        return self.labels.ids[label]
