"""The moving average of the weights: what is validated, and stored in model files."""

import copy
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ...model.file import changing_weights, read_tensors, write_tensors
from ...model.interface import Network
from ...storage.hdf5 import Reader, Writer


class WeightAverage:
    """With a decay of 0, its `network` is the trained one itself."""

    def __init__(self, trained: Network, decay: float) -> None:
        self.decay = decay
        base = trained.base_weights()  # they never change, so both can have the same
        shared: dict[int, Any] = {
            id(w): w for name, w in trained.named_parameters() if name in base
        }
        self.network = copy.deepcopy(trained, shared).requires_grad_(False) if decay else trained
        self._pairs = [
            (ours, theirs)
            for ours, theirs in zip(self.network.parameters(), trained.parameters(), strict=True)
            if theirs.requires_grad
        ]
        self._buffers = list(zip(self.network.buffers(), trained.buffers(), strict=True))

    @torch.no_grad()
    def follow(self, update: int) -> None:
        if not self.decay:
            return
        averages: list[Tensor] = [ours for ours, _ in self._pairs]
        # Early on it forgets faster, or the random initial weights would linger in it.
        decay = min(self.decay, update / (update + 9))
        torch._foreach_lerp_(averages, [theirs for _, theirs in self._pairs], 1 - decay)
        for ours, theirs in self._buffers:  # such as running statistics
            ours.copy_(theirs)

    def save(self, file: Writer) -> None:
        if self.decay:
            write_tensors(file, "average/", changing_weights(self.network))

    def restore(self, file: Reader) -> None:
        if self.decay:
            own = self.network.weights()
            base = ((name, own[name]) for name in self.network.base_weights())
            self.network.load_weights(chain(base, read_tensors(file, "average/")))
