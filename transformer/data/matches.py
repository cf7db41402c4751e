"""The matches of the training examples in a data set's memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..config import MOST_MATCHES
from ..log import progress_bar
from ..memory.entries import Entries, Found
from ..memory.fuzzy import FuzzyIndex
from ..memory.marks import with_matches
from ..storage.hdf5 import Reader, Writer, interpreting
from ..text.vocabulary import Vocabularies
from .sequences import Sequences


@dataclass
class MatchTable:
    """Both are (examples, `MOST_MATCHES`), in the stored order. An entry of -1 is none."""

    entries: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, examples: int) -> Self:
        shape = examples, MOST_MATCHES
        return cls(np.full(shape, -1, np.int32), np.zeros(shape, np.float32))

    @classmethod
    def fuzzy(cls, memory: Entries, examples: np.ndarray) -> Self:
        """For the examples that are these entries."""
        table, index = cls.empty(len(examples)), FuzzyIndex(memory.sources)
        with progress_bar("matching", " pairs", total=len(examples)) as bar:
            for row, entry in enumerate(examples.tolist()):
                table.put(row, index.find(memory.sources[entry], MOST_MATCHES, but_itself=True))
                bar.update()
        return table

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
    """Gives a stored batch its matches. A share `dropout` of the examples must do without."""

    memory: Entries
    table: MatchTable
    vocabularies: Vocabularies
    count: int
    dropout: float

    def extend(self, source: Sequences, first: int, random: np.random.Generator) -> Sequences:
        """`source` has the examples from `first` on."""
        counts = self.count * (random.random(len(source)) >= self.dropout)
        matches = [
            [self.memory.match(found) for found in self.table.row(row)[:count]]
            for row, count in enumerate(counts.tolist(), first)
        ]
        return Sequences.from_lists(with_matches(source.to_lists(), matches, self.vocabularies))
