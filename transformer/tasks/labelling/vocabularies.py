"""What stands in for a vocabulary on the stored sides that hold no text."""

import json
from collections.abc import Sequence
from typing import Self

from ...vocabulary.base import Vocabulary


class LabelVocabulary(Vocabulary):
    """The classes or the tags of a task. A line is a row of them, with no end token."""

    kind = "labels"
    start = -1
    end = -1
    unknown = None
    editable = False
    holds_text = False

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self.pieces = [str(label) for label in json.loads(stored)]
        self.ids = {label: index for index, label in enumerate(self.pieces)}

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        """Number the labels in the order given."""
        return cls(json.dumps(list(labels)).encode())

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        return [[self.ids[line]] for line in lines]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [" ".join(self.pieces[index] for index in row) for row in rows]


class NumberVocabulary(LabelVocabulary):
    """For a side of plain 16-bit numbers: marks, positions, or the halves of a float."""

    kind = "numbers"

    def __init__(self, stored: bytes = b"numbers") -> None:
        super().__init__(json.dumps(list(range(1 << 16))).encode())
        self.stored = stored
