"""Examples as tensors: what a network takes.

Stored examples are flat arrays of ids. Collating turns them into a `Batch` once, so that no model
or loss has to know how they were stored. A batch is either *padded*, with one row for each
example, or *packed*, with all examples end to end in a single row.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..data.fillers import fillers_for
from ..data.sequences import Sequences, offsets_of
from ..data.tiles import tile_starts

Nested = TypeVar("Nested")

# What a task collates: a `Batch`, or any other named tuple of tensors that its network takes.
AnyBatch: TypeAlias = Any


class Tiles(NamedTuple):
    """One side of a packed batch, cut into tiles as `data/tiles.py` describes. All are int32."""

    offsets: Tensor  # (sequences + 1,): the token at which each tile starts, then the end
    sequence_ids: Tensor  # (time,): the sequence of each token
    long_offsets: Tensor  # (sequences + 1,): like the layout's, but the tiled sequences are empty


class Layout(NamedTuple):
    """Where the sequences lie in activations of shape (time, batch, ...).

    If padded, each sequence has a column of its own. If packed, they share a single column.
    """

    positions: Tensor  # (time,): of each token within its sequence
    bias: Tensor  # (sequences, 1, 1 or queries, longest): 0 where attention may look, else -inf
    offsets: Tensor | None = None  # if packed, (sequences + 1,): where each starts, then the end
    padded_index: Tensor | None = None  # if packed, (time,): each token's in (longest, sequences)
    tiles: Tiles | None = None  # if packed, and the backend asked for them

    def to_padded(self, x: Tensor) -> Tensor:
        """Give each sequence a column: (longest, sequences, ...). `bias` hides what pads it."""
        if self.offsets is None:
            return x
        longest = self.bias.shape[-1]
        rows = torch.arange(longest, device=x.device)[:, None] + self.offsets[:-1]
        return torch.unflatten(x[:, 0].index_select(0, rows.flatten() % len(x)), 0, rows.shape)

    def from_padded(self, x: Tensor) -> Tensor:
        """Undo `to_padded`."""
        if self.padded_index is None:
            return x
        return x.flatten(0, 1).index_select(0, self.padded_index)[:, None]


class Side(NamedTuple):
    """The tokens of one source, or of the target. If packed, the size of `batch` is 1."""

    ids: Tensor  # (batch, time), padded with 0, which may be a real id too
    mask: Tensor  # (batch, time), true for real tokens
    layout: Layout

    @classmethod
    def pad(cls, sequences: Sequences) -> Self:
        """Put each sequence in a row of its own, padded on the right."""
        positions = np.arange(sequences.lengths.max())
        mask = positions < sequences.lengths[:, None]
        layout = Layout(torch.from_numpy(positions), _attention_bias(mask))
        return cls(_scatter(sequences.tokens, mask, np.int64), torch.from_numpy(mask), layout)

    @classmethod
    def pack(cls, sequences: Sequences, fillers: np.ndarray, longest: int) -> Self:
        """Put the sequences end to end in one row.

        Args:
            sequences: The real sequences.
            fillers: The lengths of dummy sequences to append, which round off the shape.
            longest: An upper bound on the length of any sequence.
        """
        lengths = np.concatenate([sequences.lengths, fillers])
        offsets = offsets_of(lengths)
        sequence_of_token = np.repeat(np.arange(len(lengths)), lengths)
        positions = np.arange(offsets[-1]) - offsets[sequence_of_token]
        layout = Layout(
            positions=torch.from_numpy(positions),
            bias=_attention_bias(np.arange(longest) < lengths[:, None]),
            offsets=torch.from_numpy(offsets.astype(np.int32)),
            padded_index=torch.from_numpy(positions * len(lengths) + sequence_of_token),
        )
        mask = sequence_of_token[None] < len(sequences)
        return cls(_scatter(sequences.tokens, mask, np.int64), torch.from_numpy(mask), layout)


class Batch(NamedTuple):
    """The sources and the target of some examples."""

    sources: tuple[Side, ...]
    target: Side
    # (batch, time): true for the target tokens that losses and scores count. The decoder reads the
    # other real tokens all the same, such as the user's turns in a chat.
    loss_mask: Tensor

    @classmethod
    def pad(cls, sides: Sequence[Sequences]) -> Self:
        """Collate a padded batch from each source, and then the target with any `loss_mask`."""
        *sources, target = map(Side.pad, sides)
        return cls(tuple(sources), target, _loss_mask(target, sides[-1]))

    @classmethod
    def pack(cls, sides: Sequence[Sequences], length_step: int = 8, coarse: bool = False) -> Self:
        """Collate a packed batch.

        Args:
            sides: Each source, and then the target with any `loss_mask`.
            length_step: The bound on each side's lengths is rounded up to a multiple of this.
            coarse: Whether to spend more fillers on having fewer shapes.
        """
        fillers = fillers_for([side.lengths for side in sides], length_step, coarse=coarse)
        *sources, target = (
            Side.pack(side, filler_lengths, longest)
            for side, (filler_lengths, longest) in zip(sides, fillers, strict=True)
        )
        return cls(tuple(sources), target, _loss_mask(target, sides[-1]))

    @classmethod
    def pack_in_tiles(
        cls, sides: Sequence[Sequences], length_step: int, tile: int, coarse: bool = False
    ) -> Self:
        """Collate a packed batch whose layouts have tiles of up to `tile` tokens.

        The examples that are too long for a tile are moved to the front. All sides get one bound
        on their lengths, which is `tile` exactly if there are no such examples.
        """
        is_long = np.max([side.lengths for side in sides], axis=0) > tile
        long_examples = int(is_long.sum())
        fillers = fillers_for(
            [side.lengths for side in sides], length_step, max_filler=tile, coarse=coarse
        )
        longest = tile
        if long_examples:
            order = np.argsort(~is_long, kind="stable")
            sides = [side.take(order) for side in sides]
            longest = max(bound for _, bound in fillers)
        packed = [
            Side.pack(side, filler_lengths, longest)
            for side, (filler_lengths, _) in zip(sides, fillers, strict=True)
        ]
        *sources, target = _with_tiles(packed, long_examples, tile)
        return cls(tuple(sources), target, _loss_mask(target, sides[-1]))

    def decoder_input(self, start: int) -> Tensor:
        """Return the target shifted right, with `start` before each sequence: (batch, time)."""
        return self.target.ids.roll(1, 1).masked_fill(self.target.layout.positions == 0, start)


def _with_tiles(sides: Sequence[Side], long_examples: int, tile: int) -> list[Side]:
    """Add tiles to the layouts of packed sides. A tile has the same examples on every side."""
    offsets_by_side = [np.asarray(side.layout.offsets) for side in sides]
    starts = tile_starts(offsets_by_side, long_examples, tile)
    tiled = []
    for side, offsets in zip(sides, offsets_by_side, strict=True):
        lengths = np.diff(offsets)
        sequence_ids = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        tiles = Tiles(
            offsets=torch.from_numpy(offsets[starts]),
            sequence_ids=torch.from_numpy(sequence_ids),
            long_offsets=torch.from_numpy(np.minimum(offsets, offsets[long_examples])),
        )
        tiled.append(side._replace(layout=side.layout._replace(tiles=tiles)))
    return tiled


def _scatter(values: np.ndarray, mask: np.ndarray, dtype: type) -> Tensor:
    """Lay `values` out where `mask` is true, with zeros elsewhere."""
    grid: np.ndarray = np.zeros(mask.shape, dtype)
    grid[mask] = values
    return torch.from_numpy(grid)


def _loss_mask(target: Side, sequences: Sequences) -> Tensor:
    if sequences.loss_mask is None:
        return target.mask
    return _scatter(sequences.loss_mask, target.mask.numpy(), np.bool_)


def _attention_bias(visible: np.ndarray) -> Tensor:
    """Turn a mask (sequences, keys) into a bias (sequences, 1, 1, keys)."""
    return torch.from_numpy(np.where(visible, np.float32(0), np.float32(-np.inf))[:, None, None])


def map_tensors(function: Callable[[Tensor], Any], value: Nested) -> Nested:
    """Apply `function` to each tensor in nested tuples and lists, and keep the structure."""
    result: Any = value
    if isinstance(value, Tensor):
        result = function(value)
    elif isinstance(value, tuple | list):
        items = [map_tensors(function, item) for item in value]
        is_named_tuple = hasattr(value, "_fields")
        result = type(value)(*items) if is_named_tuple else type(value)(items)
    return result
