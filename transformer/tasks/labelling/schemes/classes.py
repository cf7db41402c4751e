"""Classification and regression: one label for a text, or for a pair of texts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ....model.batch import Side
from ..examples import Example, ExampleWarnings
from ..labels import PLACEHOLDER_ID, PLACEHOLDERS, as_number
from ..tokenizer import Pieces
from ..windows import LabelBatch, Window
from .base import Prediction, Scheme, softmax


class Classes(Scheme):
    """An example is one window, and the stored target is its label's id."""

    def _cut(self, example: Example, pieces: Pieces, warnings: ExampleWarnings) -> list[Window]:
        shorter, longer = sorted([pieces.first_text, pieces.second_text], key=len)
        capacity = self.facts.window - len(pieces.specials)
        if len(shorter) + len(longer) > capacity:
            warnings.add(f"of over {self.facts.window:,} tokens cut off at the end", example.line)
        # The longer text loses its end first, until both are equally long.
        shorter = shorter[: capacity // 2]
        longer = longer[: capacity - len(shorter)]
        return [Window.cut(pieces, [shorter, longer], self._target(example, warnings))]

    def _target(self, example: Example, warnings: ExampleWarnings) -> list[int]:
        return [self._label_id(example.answers[0], example, warnings) if example.answers else 0]

    def _decode_targets(self, stored: Side, is_candidate: Tensor) -> Tensor:
        return stored.ids[:, 0]  # (batch,)

    def is_placeholder(self, label: str) -> bool:
        return label not in self.labels.ids and (label in PLACEHOLDERS or label == PLACEHOLDER_ID)

    def loss(self, logits: Tensor, batch: LabelBatch, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(logits, batch.targets, reduction="sum", label_smoothing=smoothing)

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        probabilities = softmax(logits[0])
        return Prediction(self.labels.pieces[probabilities.argmax()], float(probabilities.max()))


class Numbers(Classes):
    """Regression. The stored target is the low and then the high half of a float's 32 bits."""

    smooths_labels = False

    def _target(self, example: Example, warnings: ExampleWarnings) -> list[int]:
        label = example.answers[0] if example.answers else "0"
        number = as_number(label)
        if number is None:
            raise warnings.error(example, f"has the label {label!r}, but regression needs a number")
        return np.array([number], "<f4").view("<u2").tolist()

    def _decode_targets(self, stored: Side, is_candidate: Tensor) -> Tensor:
        return torch.from_numpy(self.stored_numbers(stored.ids.numpy().ravel()))  # (batch,)

    @staticmethod
    def stored_numbers(halves: np.ndarray) -> np.ndarray:
        """Read the numbers back from the flat stored targets."""
        return halves.astype("<u2").view("<f4")

    def is_placeholder(self, label: str) -> bool:
        return label in PLACEHOLDERS

    def loss(self, logits: Tensor, batch: LabelBatch, smoothing: float = 0.0) -> Tensor:
        return (logits[:, 0] - batch.targets).square().sum()

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        return Prediction(f"{logits[0][0]:.6g}", None)
