"""Adding to each training batch its matches from the translation memory."""

from dataclasses import dataclass

import numpy as np

from ...data.sequences import Sequences
from ...memory.entries import Entries
from ...memory.marks import with_matches
from ...memory.matches import MatchTable
from ...memory.support import PieceSupport
from ...model.interface import Network


@dataclass
class TrainingMatches:
    """The matches of all training examples."""

    memory: Entries
    table: MatchTable  # a row for each example, in the order of the training file
    dropout: float  # the share of the batches that get no matches

    def append_to(
        self,
        source: Sequences,
        first_row: int,
        network: Network,
        support: PieceSupport | None,
        random: np.random.Generator,
    ) -> Sequences:
        """Give a batch's first source the marked ids that the network reads.

        Args:
            source: The first source of a stored batch.
            first_row: The place of the batch's first example in the training file.
            network: It says how many matches are read, and how.
            support: That of the network's retriever, if it is fixed.
            random: The batch's own generator, which decides on dropout.
        """
        if random.random() < self.dropout:
            return source
        matches = [
            [self.memory.match(hit) for hit in self.table.row(row)[: network.matches]]
            for row in range(first_row, first_row + len(source))
        ]
        marked_ids = with_matches(
            source.to_lists(), matches, network.vocabularies, network.matches_by_source, support
        )
        return Sequences.from_lists(marked_ids)
