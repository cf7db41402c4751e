"""What the tasks that write no text have in place of a target's vocabulary."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self, get_args

from ..config import Count, Section
from .base import Vocabulary

LabelTask = Literal["classify", "tag", "extract"]
LABEL_TASKS: tuple[str, ...] = get_args(LabelTask)
USUAL_WINDOW, USUAL_LONGEST_ANSWER = 384, 30  # in tokens, for extraction


class Labelling(Section):
    """What a data set or a model says of such a task."""

    task: LabelTask
    window: Count  # the most tokens that the model reads at once
    texts: Count | None = None  # of an example. A hub model's classifier takes one or two
    unanswerable: bool = False  # whether a question may have no answer
    longest_answer: Count = USUAL_LONGEST_ANSWER
    well_formed: bool = False  # whether the entity tags in training all kept to their scheme


class LabelVocabulary(Vocabulary):
    """Classes or tags. A line is some of them, and has no end token."""

    kind = "labels"
    start, end, unknown = -1, -1, None
    editable = False

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self.pieces = list(map(str, json.loads(stored)))
        self.ids = {label: index for index, label in enumerate(self.pieces)}

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        return cls(json.dumps(list(labels)).encode())

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        return [[self.ids[line]] for line in lines]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [" ".join(self.pieces[index] for index in row) for row in rows]


class NumberVocabulary(LabelVocabulary):
    """Each id stands for itself: a mark, a position, or half of a float's bits."""

    kind = "numbers"

    def __init__(self, stored: bytes = b"numbers") -> None:
        super().__init__(json.dumps(list(range(1 << 16))).encode())
        self.stored = stored


class Pieces(NamedTuple):
    """One text or a pair as an encoder takes it, with its special tokens."""

    ids: list[int]
    types: list[int]  # the library's token types
    owners: list[int | None]  # the text that each piece is from; None for a special token
    spans: list[tuple[int, int]]  # of characters in that text

    def places(self, text: int) -> list[int]:
        return [at for at, owner in enumerate(self.owners) if owner == text]


class EncoderVocabulary(Vocabulary):
    """A vocabulary that tells where its pieces are in the text."""

    room: int  # the most tokens that its model takes

    def usual_window(self, task: str | None) -> int:
        return min(self.room, USUAL_WINDOW) if task == "extract" else self.room

    @abstractmethod
    def pieces_of(self, rows: Sequence[Sequence[str]]) -> list[Pieces]:
        """Each row is one text, or each is a pair. Nothing is cut off."""
