"""The table of each training example's matches, which data sets and states store."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..config import MOST_MATCHES, MemoryConfig
from ..log import progress_bar
from ..storage.hdf5 import Reader, Writer, interpreting
from .entries import Entries, Hit
from .fuzzy import FuzzyIndex

CHARACTERS_PER_PIECE = 3  # roughly
NO_ENTRY = -1


@dataclass
class MatchTable:
    """For each example, the best entries of a memory and their scores, best first."""

    entries: np.ndarray  # (examples, MOST_MATCHES), filled up with NO_ENTRY
    scores: np.ndarray  # (examples, MOST_MATCHES)

    @classmethod
    def empty(cls, examples: int) -> Self:
        """Make a table in which no example has a match."""
        shape = (examples, MOST_MATCHES)
        return cls(np.full(shape, NO_ENTRY, np.int32), np.zeros(shape, np.float32))

    @classmethod
    def fuzzy(cls, memory: Entries, examples: int) -> Self:
        """Find the fuzzy matches of the training examples, which are the memory's first entries."""
        table = cls.empty(examples)
        index = FuzzyIndex(memory.sources)
        with progress_bar("matching", " pairs", total=examples) as bar:
            for row in range(examples):
                table.put(
                    row, index.find(memory.sources[row], MOST_MATCHES, exclude_identical=True)
                )
                bar.update()
        return table

    def take(self, rows: np.ndarray) -> "MatchTable":
        """Select and reorder examples."""
        return MatchTable(self.entries[rows], self.scores[rows])

    def added_tokens(self, memory: Entries) -> np.ndarray:
        """Estimate how many tokens the default number of matches adds to each source."""
        characters = np.array([*map(len, memory.targets), 0])  # NO_ENTRY indexes the 0
        tokens = characters // CHARACTERS_PER_PIECE
        added: np.ndarray = tokens[self.entries[:, : MemoryConfig().matches]].sum(1)
        return added

    def put(self, row: int, hits: list[Hit]) -> None:
        """Set the matches of an example that has none yet."""
        self.entries[row, : len(hits)] = [hit.entry for hit in hits]
        self.scores[row, : len(hits)] = [hit.score for hit in hits]

    def row(self, row: int) -> list[Hit]:
        """Get the matches of an example."""
        pairs = zip(self.entries[row].tolist(), self.scores[row].tolist(), strict=True)
        return [Hit(entry, score) for entry, score in pairs if entry != NO_ENTRY]

    def write(self, file: Writer) -> None:
        """Add the table to a data set's training file, or to a state."""
        file.add("matches/entries", self.entries)
        file.add("matches/scores", self.scores)

    @classmethod
    def read(cls, file: Reader, examples: int, memory: Entries) -> Self:
        """Read a file's table, and check that it is for so many examples and for this memory."""
        table = cls(file.read("matches/entries"), file.read("matches/scores"))
        with interpreting(file.path):
            fits = table.entries.shape == table.scores.shape == (examples, MOST_MATCHES)
            if not fits or table.entries.max() >= len(memory) or table.entries.min() < NO_ENTRY:
                raise ValueError("its matches do not fit its memory")
        return table
