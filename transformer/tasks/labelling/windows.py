"""Windows, the units that a labelling model reads: in memory, as stored, and as tensors.

A data set stores three sides for each window:

1. the ids of its pieces;
2. a *mark* for each piece: twice its token type, plus 1 if it is a *candidate*, which may get a tag
   or be part of an answer;
3. the target, as 16-bit numbers whose meaning depends on the scheme.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from ...data.sequences import Sequences
from .tokenizer import Pieces


class Window(NamedTuple):
    """An example, or as much of one as the model reads at once."""

    ids: np.ndarray  # (pieces,)
    token_types: np.ndarray  # (pieces,)
    spans: np.ndarray  # (pieces, 2), as in `Pieces`
    candidates: np.ndarray  # positions within the window
    target: Sequence[int]  # as stored; a dummy if the example has no answer

    @classmethod
    def cut(
        cls,
        pieces: Pieces,
        parts: Sequence[np.ndarray],
        target: Sequence[int],
        candidates: np.ndarray | Sequence[int] = (),
    ) -> Self:
        """Make a window of the special tokens and some parts of the texts.

        It takes time in proportion to the window, however long the texts are.

        Args:
            pieces: The whole example.
            parts: The positions in `pieces` to keep.
            target: The window's.
            candidates: Positions in `pieces`, which must be among those kept.
        """
        kept = np.sort(np.concatenate([pieces.specials, *parts]))
        return cls(
            ids=pieces.ids[kept],
            token_types=pieces.token_types[kept],
            spans=pieces.spans[kept],
            candidates=kept.searchsorted(candidates),
            target=target,
        )

    @property
    def marks(self) -> np.ndarray:
        """The second stored side."""
        marks = 2 * self.token_types
        marks[self.candidates] += 1
        return marks


def stored_sides(windows: Sequence[Window]) -> list[Sequences]:
    """Lay windows out as a data set stores them."""
    return [
        Sequences.from_lists([window.ids.tolist() for window in windows]),
        Sequences.from_lists([window.marks.tolist() for window in windows]),
        Sequences.from_lists([window.target for window in windows]),
    ]


class LabelBatch(NamedTuple):
    """Windows as tensors, padded on the right. `Scheme.collate` makes it from the stored sides."""

    ids: Tensor  # (batch, time)
    mask: Tensor  # (batch, time), true for real tokens
    token_types: Tensor  # (batch, time)
    targets: Tensor  # as the scheme's loss takes them
