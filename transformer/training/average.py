"""The moving average of the weights: what is validated, and stored in model files."""

import copy

import torch
from torch import Tensor

from ..model.file import read_tensors, write_tensors
from ..model.interface import Network
from ..storage.hdf5 import Reader, Writer


class WeightAverage:
    """With a decay of 0, its `network` is the trained one itself."""

    def __init__(self, trained: Network, decay: float) -> None:
        self.decay = decay
        self.network = copy.deepcopy(trained).requires_grad_(False) if decay else trained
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
            write_tensors(file, "average/", self.network.weights())

    def restore(self, file: Reader) -> None:
        if self.decay:
            self.network.load_weights(read_tensors(file, "average/"))
