"""Examples as tensors: what a network takes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..data.fillers import fillers_for
from ..data.sequences import Sequences, offsets_of

Nested = TypeVar("Nested")


class Layout(NamedTuple):
    """Where the sequences lie in activations of shape (time, batch, ...).

    *Padded*, each has a column of its own. *Packed*, they lie end to end in a single column.
    """

    positions: Tensor  # (time,): of each token within its sequence
    bias: Tensor  # (sequences, 1, 1 or queries, longest): 0 where attention may look, else -inf
    bounds: Tensor | None = None  # if packed, (sequences + 1,): where each starts, then the end
    places: Tensor | None = None  # if packed, (time,): each token's index in (longest, sequences)

    def spread(self, x: Tensor) -> Tensor:
        """Give each sequence a column: (longest, sequences, ...). `bias` hides what pads it."""
        if self.bounds is None:
            return x
        rows = torch.arange(self.bias.shape[-1], device=x.device)[:, None] + self.bounds[:-1]
        return torch.unflatten(x[:, 0].index_select(0, rows.flatten() % len(x)), 0, rows.shape)

    def gather(self, x: Tensor) -> Tensor:
        """Undo `spread`."""
        return x if self.places is None else x.flatten(0, 1).index_select(0, self.places)[:, None]


class Side(NamedTuple):
    """One source, or the target. Packed, its `batch` is 1."""

    ids: Tensor  # (batch, time), filled up with 0, which may be a real id too
    mask: Tensor  # (batch, time), true for real tokens
    layout: Layout

    @classmethod
    def pad(cls, sequences: Sequences) -> Self:
        positions = np.arange(sequences.lengths.max())
        mask = positions < sequences.lengths[:, None]
        return cls._filled(sequences, mask, Layout(torch.from_numpy(positions), _bias(mask)))

    @classmethod
    def pack(cls, sequences: Sequences, fillers: np.ndarray, longest: int) -> Self:
        """`fillers` are the lengths of sequences without real tokens, which round off the shape."""
        lengths = np.concatenate([sequences.lengths, fillers])
        bounds, owners = offsets_of(lengths), np.repeat(np.arange(len(lengths)), lengths)
        positions = np.arange(bounds[-1]) - bounds[owners]
        layout = Layout(
            torch.from_numpy(positions),
            _bias(np.arange(longest) < lengths[:, None]),
            torch.from_numpy(bounds.astype(np.int32)),
            torch.from_numpy(positions * len(lengths) + owners),
        )
        return cls._filled(sequences, owners[None] < len(sequences), layout)

    @classmethod
    def _filled(cls, sequences: Sequences, mask: np.ndarray, layout: Layout) -> Self:
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = sequences.tokens
        return cls(torch.from_numpy(ids), torch.from_numpy(mask), layout)


class Batch(NamedTuple):
    sources: tuple[Side, ...]
    target: Side

    @classmethod
    def pad(cls, sides: Sequence[Sequences]) -> Self:
        *sources, target = map(Side.pad, sides)
        return cls(tuple(sources), target)

    @classmethod
    def pack(cls, sides: Sequence[Sequences], length_step: int = 8) -> Self:
        """The layouts' `longest` is a multiple of `length_step`."""
        fillers = fillers_for([side.lengths for side in sides], length_step)
        *sources, target = (Side.pack(s, *f) for s, f in zip(sides, fillers, strict=True))
        return cls(tuple(sources), target)

    def decoder_input(self, start: int) -> Tensor:
        """The token before each of the target's: (batch, time)."""
        return self.target.ids.roll(1, 1).masked_fill(self.target.layout.positions == 0, start)


def _bias(visible: np.ndarray) -> Tensor:
    return torch.from_numpy(np.where(visible, np.float32(0), np.float32(-np.inf))[:, None, None])


def map_tensors(change: Callable[[Tensor], Any], value: Nested) -> Nested:
    """`value` with each tensor in its tuples and lists changed."""
    result: Any = value
    if isinstance(value, Tensor):
        result = change(value)
    elif isinstance(value, tuple | list):
        items = [map_tensors(change, item) for item in value]
        result = type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return result
