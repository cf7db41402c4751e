"""How each labelling task turns an example into what a model reads, and its logits into an answer.

An example becomes one *window* or several. A window has three sides: the pieces; a *mark* for each,
which is twice its token type, plus 1 if it can get a label or be in an answer; and the target.
"""

import math
import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...corpus.formats.columns import listed
from ...corpus.formats.rows import Example
from ...data.sequences import Sequences
from ...errors import InputError
from ...log import LinesWarning, log
from ...vocabulary.base import Vocabularies
from ...vocabulary.labels import (
    EncoderVocabulary,
    Labelling,
    LabelVocabulary,
    NumberVocabulary,
    Pieces,
)
from .entities import TagGrammar

OVERLAP = 1 / 3  # of a window, which the next one of its context repeats


class Window(NamedTuple):
    example: int  # its place among those that were encoded together
    ids: list[int]
    marks: list[int]
    target: list[int]  # a stand-in, if the example has no answer
    spans: list[tuple[int, int]]  # of each piece, in its text

    @property
    def marked(self) -> np.ndarray:
        return np.flatnonzero(np.array(self.marks) % 2)


class Prediction(NamedTuple):
    text: str  # the label, the tags, or the answer
    score: float | None  # its probability. A number has none


def sides_of(windows: Sequence[Window]) -> list[Sequences]:
    rows = ((each.ids, each.marks, each.target) for each in windows)
    return [Sequences.from_lists(side) for side in zip(*rows, strict=True)]


def as_number(text: str) -> float | None:
    is_number = re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text)
    return float(text) if is_number and abs(float(text)) < 1e38 else None


def _softmax(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True))


class Scheme(ABC):
    unit = "line"  # by which examples are numbered

    def __init__(self, facts: Labelling, vocabularies: Vocabularies) -> None:
        reader, labels = vocabularies.sides[0], vocabularies.target
        assert isinstance(reader, EncoderVocabulary) and isinstance(labels, LabelVocabulary)
        self.facts, self.reader, self.labels = facts, reader, labels

    @abstractmethod
    def _windows(
        self, at: int, example: Example, pieces: Pieces, notes: "Notes"
    ) -> list[Window]: ...

    @abstractmethod
    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction: ...

    def windows(self, examples: Sequence[Example], name: str, quiet: bool = False) -> list[Window]:
        """An example without text has none. `name` is for messages."""
        notes, found = Notes(name, self.unit), []
        rows = [self._texts(example) for example in examples]
        for at, pieces in enumerate(self.reader.pieces_of(rows)):
            if self.reader.unknown in pieces.ids:
                notes.add(
                    "have text that the vocabulary lacks, which reads as unknown", examples[at]
                )
            if any(text.strip() for text in rows[at]):
                as_read = examples[at]._replace(texts=tuple(rows[at]))
                found += self._windows(at, as_read, pieces, notes)
        if not quiet:
            notes.report()
        return found

    def _texts(self, example: Example) -> Sequence[str]:
        return example.texts

    def _label(self, label: str, example: Example, notes: "Notes") -> int:
        if label not in self.labels.ids:
            raise notes.error(
                example,
                f"has the label {label!r}, which training never saw; "
                f"the known ones are {listed(self.labels.pieces)}",
            )
        return self.labels.ids[label]


class Notes:
    """Counts what happened to examples, so that the user hears of each kind once."""

    def __init__(self, name: str, unit: str) -> None:
        self._name, self._unit = name, unit
        self._lines: dict[str, list[int]] = {}

    def add(self, what: str, example: Example) -> None:
        self._lines.setdefault(what, []).append(example.line)

    def error(self, example: Example, problem: str) -> InputError:
        return InputError(f"{self._name}, {self._unit} {example.line:,} {problem}")

    def report(self) -> None:
        for what, lines in self._lines.items():
            first = f"the first is {self._unit} {lines[0]:,}"
            message = f"{self._name}: {len(lines):,} example(s) {what} ({first})"
            log.warning(LinesWarning(what, len(lines), message))


def _window(
    at: int, pieces: Pieces, left_out: set[int], marked: set[int], target: list[int]
) -> Window:
    kept = [place for place in range(len(pieces.ids)) if place not in left_out]
    marks = [2 * pieces.types[place] + (place in marked) for place in kept]
    return Window(at, [pieces.ids[p] for p in kept], marks, target, [pieces.spans[p] for p in kept])


class Classes(Scheme):
    """The target is the label."""

    def _windows(self, at: int, example: Example, pieces: Pieces, notes: Notes) -> list[Window]:
        shorter, longer = sorted([pieces.places(0), pieces.places(1)], key=len)
        room = self.facts.window - pieces.owners.count(None)
        if len(shorter) + len(longer) > room:
            notes.add(
                f"have over {self.facts.window:,} tokens, and their ends are cut off", example
            )
        first = min(len(shorter), room // 2)
        left_out = {*shorter[first:], *longer[room - first :]}
        return [_window(at, pieces, left_out, set(), self._target(example, notes))]

    def _target(self, example: Example, notes: Notes) -> list[int]:
        return [self._label(label, example, notes) for label in example.answers] or [0]

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        shares = _softmax(logits[0])
        return Prediction(self.labels.pieces[shares.argmax()], float(shares.max()))


class Numbers(Classes):
    """The target is the low and then the high half of a float's 32 bits."""

    def _target(self, example: Example, notes: Notes) -> list[int]:
        if (number := as_number(text := (*example.answers, "0")[0])) is None:
            raise notes.error(example, f"has the label {text!r}, but regression needs a number")
        return np.array([number], "<f4").view("<u2").tolist()

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        return Prediction(f"{logits[0][0]:.6g}", None)


class Tags(Scheme):
    """Each word's first piece is marked, and the target has the tags of those."""

    @cached_property
    def _grammar(self) -> TagGrammar | None:
        return TagGrammar(self.labels.pieces) if self.facts.well_formed else None

    def _texts(self, example: Example) -> Sequence[str]:
        """A word of which the tokenizer leaves nothing needs a piece too."""
        words = example.texts[0].split()
        odd = [word for word in words if not word.isascii() or not word.isprintable()]
        pairs = zip(odd, self.reader.pieces_of([(word,) for word in odd]), strict=True)
        lost = {word for word, pieces in pairs if not pieces.places(0)}
        return [" ".join("?" if word in lost else word for word in words)]

    def _windows(self, at: int, example: Example, pieces: Pieces, notes: Notes) -> list[Window]:
        starts = [word.start() for word in re.finditer("[^ ]+", example.texts[0])]
        words: list[list[int]] = [[] for _ in starts]
        for place in pieces.places(0):  # a piece for the space before a word belongs to that
            words[bisect_right(starts, pieces.spans[place][0] + 1) - 1].append(place)
        tags = [self._label(t, example, notes) for each in example.answers for t in each.split()]
        room, groups = self.facts.window - pieces.owners.count(None), [list[int]()]
        if len(pieces.places(0)) > room:
            notes.add(f"have over {self.facts.window:,} tokens, and are read in parts", example)
        filled = 0
        for index, word in enumerate(words):
            if groups[-1] and filled + len(word) > room:
                groups, filled = [*groups, []], 0
            groups[-1].append(index)
            filled += len(word)
        return [
            _window(
                at,
                pieces,
                {*pieces.places(0)} - {place for index in group for place in words[index][:room]},
                {words[index][0] for index in group},
                [tags[index] if tags else 0 for index in group],
            )
            for group in groups
        ]

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        pairs = zip(windows, logits, strict=True)
        words = np.concatenate([own[window.marked] for window, own in pairs])
        path = self._grammar.best_path(words) if self._grammar else words.argmax(1).tolist()
        score = _softmax(words)[range(len(path)), path].prod()
        return Prediction(self.labels.decode([path])[0], score)


class Spans(Scheme):
    """The context's pieces are marked. The target has the places of the answer's first and last.

    A window without the whole answer points to its first piece with both.
    """

    unit = "question"

    def _windows(self, at: int, example: Example, pieces: Pieces, notes: Notes) -> list[Window]:
        question, context, size = pieces.places(0), pieces.places(1), self.facts.window
        if cut := question[size // 3 :]:
            notes.add(f"have a question of over {size // 3} tokens, whose end is cut off", example)
        room = size - (len(pieces.ids) - len(context) - len(cut))
        overlap = min(int(OVERLAP * size), room // 2)
        answer, windows = self._answer(example, pieces, notes), []
        for start in range(0, max(1, len(context) - overlap), room - overlap):
            inside = context[start : start + room]
            holds = answer and inside[0] <= answer[0] and answer[-1] <= inside[-1]
            shift = start + len(cut)
            target = [answer[0] - shift, answer[-1] - shift] if holds else [0, 0]
            windows.append(_window(at, pieces, {*cut, *context} - {*inside}, {*inside}, target))
        if example.answers and not any(any(window.target) for window in windows):
            notes.add("have an answer that no window holds whole, so it cannot be found", example)
        return windows

    @staticmethod
    def _answer(example: Example, pieces: Pieces, notes: Notes) -> list[int]:
        """The places of its pieces."""
        if not example.answers:
            return []
        context, text = example.texts[1], example.answers[0]
        start = context.find(text) if example.start is None else example.start
        if start < 0 or not context.startswith(text, start):
            where = "in its context" if example.start is None else f"at answer_start {start:,}"
            raise notes.error(example, f"has the answer {text[:40]!r}, which is not {where}")
        start, stop = start + len(text) - len(text.lstrip()), start + len(text.rstrip())
        spans = ((place, *pieces.spans[place]) for place in pieces.places(1))
        return [place for place, first, last in spans if first < stop and last > start]

    def predict(
        self, example: Example, windows: Sequence[Window], logits: Sequence[np.ndarray]
    ) -> Prediction:
        """The best span of all windows, unless each of them would rather give no answer."""
        best, found = -math.inf, Prediction("", 1.0)
        if self.facts.unanswerable:
            none = min(logits, key=lambda own: own[0].sum())
            best, found = none[0].sum(), Prediction("", _softmax(none.T)[:, 0].prod())
        for window, own in zip(windows, logits, strict=True):
            places = window.marked
            lengths = places - places[:, None]
            allowed = (lengths >= 0) & (lengths < self.facts.longest_answer)
            sums = np.where(allowed, own[places, 0][:, None] + own[places, 1], -math.inf)
            if sums.size and sums.max() > best:
                first, last = places[list(np.unravel_index(sums.argmax(), sums.shape))]
                text = example.texts[1][window.spans[first][0] : window.spans[last][1]].strip()
                shares = _softmax(own.T)
                best, found = sums.max(), Prediction(text, shares[0, first] * shares[1, last])
        return found


def scheme_for(facts: Labelling, vocabularies: Vocabularies) -> Scheme:
    if facts.task == "classify" and isinstance(vocabularies.target, NumberVocabulary):
        return Numbers(facts, vocabularies)
    kinds: dict[str, type[Scheme]] = {"classify": Classes, "tag": Tags, "extract": Spans}
    return kinds[facts.task](facts, vocabularies)
