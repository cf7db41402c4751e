"""Tagging: one label for each word."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ....model.batch import Side
from ..entities import TagGrammar
from ..examples import Example, ExampleWarnings
from ..tokenizer import Pieces
from ..windows import LabelBatch, Window
from .base import Prediction, Scheme, softmax

NO_TAG = -100  # the target of a piece that has no loss


class Tags(Scheme):
    """Each word's first piece is a candidate, and the stored target has the tags of those.

    A long sentence is read in consecutive windows, which end between words.
    """

    unit = "words"

    @cached_property
    def _grammar(self) -> TagGrammar | None:
        return TagGrammar(self.labels.pieces) if self.facts.well_formed else None

    def _tokenizable(self, example: Example) -> Example:
        """Replace each word of which the tokenizer leaves nothing, as its tag needs a piece."""
        words = example.texts[0].split()
        unusual = [word for word in words if not word.isascii() or not word.isprintable()]
        tokenized = zip(unusual, self.tokenizer.pieces_of([(w,) for w in unusual]), strict=True)
        vanishing = {word for word, pieces in tokenized if not len(pieces.first_text)}
        text = " ".join("?" if word in vanishing else word for word in words)
        return example._replace(texts=(text,))

    def _cut(self, example: Example, pieces: Pieces, warnings: ExampleWarnings) -> list[Window]:
        words = _pieces_by_word(example.texts[0], pieces)
        tag_ids = [0] * len(words)
        if example.answers:
            tag_ids = [self._label_id(tag, example, warnings) for tag in example.answers[0].split()]
        capacity = self.facts.window - len(pieces.specials)
        if len(pieces.first_text) > capacity:
            warnings.add(f"of over {self.facts.window:,} tokens read in parts", example.line)
        windows = []
        for run in _runs_that_fit(words, capacity):
            parts = [word[:capacity] for word in words[run]]  # a word may be too long by itself
            first_pieces = [word[0] for word in words[run]]
            windows.append(Window.cut(pieces, parts, tag_ids[run], first_pieces))
        return windows

    def _decode_targets(self, stored: Side, is_candidate: Tensor) -> Tensor:
        targets = torch.full(is_candidate.shape, NO_TAG, device=stored.ids.device)  # (batch, time)
        targets[is_candidate] = stored.ids[stored.mask]
        return targets

    def count(self, tokens: np.ndarray, windows: int) -> int:
        return int(tokens[-1])

    def loss(self, logits: Tensor, batch: LabelBatch, smoothing: float = 0.0) -> Tensor:
        return cross_entropy(
            logits.flatten(0, 1),
            batch.targets.flatten(),
            ignore_index=NO_TAG,
            reduction="sum",
            label_smoothing=smoothing,
        )

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        pairs = zip(windows, logits, strict=True)
        word_logits = np.concatenate([scores[window.candidates] for window, scores in pairs])
        if self._grammar:
            tag_ids = self._grammar.best_path(word_logits)
        else:
            tag_ids = word_logits.argmax(1).tolist()
        probability = softmax(word_logits)[range(len(tag_ids)), tag_ids].prod()
        return Prediction(self.labels.decode([tag_ids])[0], float(probability))


def _pieces_by_word(text: str, pieces: Pieces) -> list[np.ndarray]:
    """Give the positions of each word's pieces. One for the space before a word belongs to it."""
    word_starts = np.array([word.start() for word in re.finditer("[^ ]+", text)])
    piece_starts = pieces.spans[pieces.first_text, 0]
    first_pieces = piece_starts.searchsorted(word_starts[1:] - 1)
    return np.split(pieces.first_text, first_pieces)


def _runs_that_fit(words: Sequence[np.ndarray], capacity: int) -> Iterator[slice]:
    """Divide the words into runs of at most `capacity` pieces, or else of a single word."""
    start = 0
    filled = 0
    for index, word in enumerate(words):
        if index > start and filled + len(word) > capacity:
            yield slice(start, index)
            start = index
            filled = 0
        filled += len(word)
    yield slice(start, len(words))
