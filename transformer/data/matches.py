"""The matches of the training examples in a data set's memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..config import MOST_MATCHES, MemoryConfig
from ..log import progress_bar
from ..memory.entries import Entries, Found
from ..memory.fuzzy import FuzzyIndex
from ..memory.marks import with_matches
from ..storage.hdf5 import Reader, Writer, interpreting
from ..vocabulary.base import Vocabularies
from .sequences import Sequences

CHARACTERS_IN_PIECE = 3


@dataclass
class MatchTable:
    """Both are (examples, `MOST_MATCHES`). An entry of -1 is none."""

    entries: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, examples: int) -> Self:
        shape = examples, MOST_MATCHES
        return cls(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))

    @classmethod
    def fuzzy(cls, memory: Entries, examples: int) -> Self:
        """For so many of the first entries."""
        table, index = cls.empty(examples), FuzzyIndex(memory.sources)
        with progress_bar("matching", " pairs", total=examples) as bar:
            for row in range(examples):
                table.put(row, index.find(memory.sources[row], MOST_MATCHES, but_itself=True))
                bar.update()
        return table

    def take(self, rows: np.ndarray) -> "MatchTable":
        return MatchTable(self.entries[rows], self.scores[rows])

    def added_tokens(self, memory: Entries) -> np.ndarray:
        """Roughly what the usual number of matches adds to each source."""
        sizes = np.array([*map(len, memory.targets), 0]) // CHARACTERS_IN_PIECE
        added: np.ndarray = sizes[self.entries[:, : MemoryConfig().matches]].sum(1)
        return added

    def put(self, row: int, found: list[Found]) -> None:
        self.entries[row, : len(found)] = [each.entry for each in found]
        self.scores[row, : len(found)] = [each.score for each in found]

    def row(self, row: int) -> list[Found]:
        pairs = zip(self.entries[row].tolist(), self.scores[row].tolist(), strict=True)
        return [Found(entry, score) for entry, score in pairs if entry >= 0]

    def write(self, file: Writer) -> None:
        file.add("matches/entries", self.entries)
        file.add("matches/scores", self.scores)

    @classmethod
    def read(cls, file: Reader, examples: int, memory: Entries) -> Self:
        table = cls(file.read("matches/entries"), file.read("matches/scores"))
        with interpreting(file.path):
            fits = table.entries.shape == table.scores.shape == (examples, MOST_MATCHES)
            if not fits or table.entries.max() >= len(memory):
                raise ValueError("its matches do not fit its memory")
        return table


@dataclass
class Matcher:
    """Gives a stored batch its matches. A share `dropout` of the batches must do without."""

    memory: Entries
    table: MatchTable
    vocabularies: Vocabularies
    count: int
    by_source: bool
    dropout: float

    def extend(self, source: Sequences, first: int, random: np.random.Generator) -> Sequences:
        """`source` has the examples from `first` on."""
        if random.random() < self.dropout:
            return source
        matches = [
            [self.memory.match(found) for found in self.table.row(row)[: self.count]]
            for row in range(first, first + len(source))
        ]
        rows = with_matches(source.to_lists(), matches, self.vocabularies, self.by_source)
        return Sequences.from_lists(rows)
