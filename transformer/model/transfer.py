"""Carrying embeddings over to a vocabulary that has grown, or is another altogether."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..vocabulary.base import Vocabulary
from ..vocabulary.parts import parts_of

NEW_ROW_STD = 0.1  # relative to the old rows', so that new pieces start out alike but not equal


def near_mean(old: Tensor, shape: Sequence[int], axis: int) -> Tensor:
    """Draw a tensor of this shape, whose slices along `axis` lie near the mean of the old ones."""
    std = NEW_ROW_STD * old.std(axis, keepdim=True)
    return torch.randn(shape).mul_(std).add_(old.mean(axis, keepdim=True))


def carried_rows(vocabulary: Vocabulary, tables: Sequence[tuple[Vocabulary, Tensor]]) -> Tensor:
    """Return a row for each piece: its old one, the mean of its parts', or else near that of all.

    Args:
        vocabulary: The new one.
        tables: The old vocabularies, with their rows. The one that spells a piece in the fewest
            parts gives its row, and the first of several.
    """
    _, first_rows = tables[0]
    rows = near_mean(first_rows, (len(vocabulary), first_rows.shape[1]), axis=0)
    spelled = [parts_of(vocabulary, old) for old, _ in tables]
    for index, ways in enumerate(zip(*spelled, strict=True)):
        usable = [(len(parts), table) for table, parts in enumerate(ways) if parts]
        if usable:
            _, table = min(usable)
            _, old_rows = tables[table]
            rows[index] = old_rows[ways[table]].mean(0)
    return rows
