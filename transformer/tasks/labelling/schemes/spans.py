"""Extraction: the answer to a question is a span of its context."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn.functional import cross_entropy

from ....model.batch import Side
from ..examples import Example, ExampleWarnings
from ..tokenizer import Pieces
from ..windows import LabelBatch, Window
from .base import Prediction, Scheme, softmax

OVERLAP = 1 / 3  # of a window, which the next one of its context repeats
NO_ANSWER = (0, 0)  # as a target: both ends point to the window's first token


class Located(NamedTuple):
    """Where an answer lies in its context, in characters and without its outer spaces."""

    start: int
    stop: int
    is_mended: bool  # whether the file said otherwise


def locate_answer(example: Example) -> Located | None:
    """Find the first of an example's answers that occurs in its context.

    Of several occurrences, it is the one nearest to the `answer_start` given, or else the first.
    Offsets are often a little off, by an edit of the text or by counting bytes.
    """
    context = example.texts[1]
    for index, answer in enumerate(example.answers):
        text = answer.strip()
        leading_spaces = len(answer) - len(answer.lstrip())
        expected = max(0, (example.answer_start or 0) + leading_spaces)
        before = context.rfind(text, 0, expected + len(text))
        after = context.find(text, expected)
        starts = [start for start in (before, after) if start >= 0]
        if text and starts:
            start = min(starts, key=lambda start: abs(start - expected))
            is_mended = example.answer_start is not None and (index > 0 or start != expected)
            return Located(start, start + len(text), is_mended)
    return None


class Spans(Scheme):
    """Each window has the question and a stretch of the context, whose pieces are the candidates.

    The stored target has the positions of the answer's first and last piece in the window. It is
    `NO_ANSWER` in a window that does not hold the whole answer.
    """

    unit = "windows"
    smooths_labels = False

    def _cut(self, example: Example, pieces: Pieces, warnings: ExampleWarnings) -> list[Window]:
        size = self.facts.window
        question = pieces.first_text[: size // 3]
        cut_from_question = len(pieces.first_text) - len(question)
        if cut_from_question:
            warnings.add(f"with a question of over {size // 3} tokens, cut off", example.line)
        context = pieces.second_text
        capacity = size - len(pieces.specials) - len(question)
        overlap = min(int(OVERLAP * size), capacity // 2)
        answer = self._answer_pieces(example, pieces, warnings)
        windows = []
        for start in range(0, max(1, len(context) - overlap), capacity - overlap):
            stretch = context[start : start + capacity]
            target = NO_ANSWER
            if len(answer) and stretch[0] <= answer[0] and answer[-1] <= stretch[-1]:
                left_out = start + cut_from_question  # the pieces that lay before the stretch
                target = (int(answer[0]) - left_out, int(answer[-1]) - left_out)
            windows.append(Window.cut(pieces, [question, stretch], target, candidates=stretch))
        if len(answer) and all(window.target == NO_ANSWER for window in windows):
            warnings.add("with an answer that no window holds whole", example.line)
        return windows

    @staticmethod
    def _answer_pieces(example: Example, pieces: Pieces, warnings: ExampleWarnings) -> np.ndarray:
        """Give the positions of the answer's pieces, of which there may be none."""
        context = pieces.second_text
        located = locate_answer(example)
        if not located:
            if example.answers:
                warnings.add("with an answer that is not in its context", example.line)
            return context[:0]
        if located.is_mended:
            problem = "with a wrong answer_start, moved to where the answer is"
            warnings.add(problem, example.line)
        starts, stops = pieces.spans[context].T
        answer: np.ndarray = context[(starts < located.stop) & (stops > located.start)]
        return answer

    def _decode_targets(self, stored: Side, is_candidate: Tensor) -> Tensor:
        return stored.ids  # (batch, 2)

    def loss(self, logits: Tensor, batch: LabelBatch, smoothing: float = 0.0) -> Tensor:
        """Average the cross-entropies of the answer's two ends."""
        # Padding takes no probability, or the loss would depend on the batch's shape.
        logits = logits.masked_fill(~batch.mask[:, :, None], -torch.inf)  # (batch, time, 2)
        return cross_entropy(logits, batch.targets, reduction="sum") / 2

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        """Take the best span of all windows, unless each of them would rather give no answer."""
        best_score = -math.inf
        prediction = Prediction("", 1.0)
        if self.facts.unanswerable:
            surest = min(logits, key=lambda window_logits: window_logits[0].sum())
            best_score = surest[0].sum()
            prediction = Prediction("", _probability(surest, *NO_ANSWER))
        for window, window_logits in zip(windows, logits, strict=True):
            if not len(window.candidates):
                continue
            first, last = self._best_span(window.candidates, window_logits)
            score = window_logits[first, 0] + window_logits[last, 1]
            if score > best_score:
                best_score = score
                text = example.texts[1][window.spans[first, 0] : window.spans[last, 1]]
                prediction = Prediction(text.strip(), _probability(window_logits, first, last))
        return prediction

    def _best_span(self, candidates: np.ndarray, logits: np.ndarray) -> tuple[int, int]:
        """Find the first and last position of a window's best span, from its logits (time, 2)."""
        longest = min(self.facts.longest_answer, len(candidates))
        as_first = logits[candidates, 0]
        as_last = np.pad(logits[candidates, 1], (0, longest - 1), constant_values=-math.inf)
        scores = as_first[:, None] + sliding_window_view(as_last, longest)  # (first, length - 1)
        first, further = divmod(int(scores.argmax()), longest)
        return int(candidates[first]), int(candidates[min(first + further, len(candidates) - 1)])


def _probability(logits: np.ndarray, first: int, last: int) -> float:
    as_first, as_last = softmax(logits.T)
    return float(as_first[first] * as_last[last])
