"""Examples as padded tensors: what a network takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .sequences import Sequences


@dataclass(frozen=True)
class Side:
    ids: Tensor  # (batch, time), padded on the right with 0, which may be a real id too
    mask: Tensor  # (batch, time), true for real tokens

    @classmethod
    def pad(cls, sequences: Sequences, device: torch.device) -> Self:
        mask = np.arange(sequences.lengths.max()) < sequences.lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = sequences.tokens
        return cls(_send(torch.from_numpy(ids), device), _send(torch.from_numpy(mask), device))


@dataclass(frozen=True)
class Batch:
    sources: tuple[Side, ...]
    target: Side

    @classmethod
    def pad(cls, sides: Sequence[Sequences], device: torch.device) -> Self:
        *sources, target = (Side.pad(side, device) for side in sides)
        return cls(tuple(sources), target)

    def decoder_input(self, start: int) -> Tensor:
        return torch.nn.functional.pad(self.target.ids[:, :-1], (1, 0), value=start)


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    # Only a copy from pinned memory lets the host run ahead of the GPU.
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
