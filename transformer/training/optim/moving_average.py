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
    """Keeps in `network` an exponential moving average of the `trained` network's weights.

    With a decay of 0 there is no copy, and `network` is the trained one itself.
    """

    def __init__(self, trained: Network, decay: float) -> None:
        self.decay = decay
        self.network = _frozen_copy(trained) if decay else trained
        self._averages: list[Tensor] = []
        self._weights: list[Tensor] = []
        self._frozen: list[tuple[Tensor, Tensor]] = []
        for average, weight in zip(self.network.parameters(), trained.parameters(), strict=True):
            if weight.requires_grad:
                self._averages.append(average)
                self._weights.append(weight)
            elif average is not weight:
                self._frozen.append((average, weight))
        self._buffers = list(zip(self.network.buffers(), trained.buffers(), strict=True))

    def rate(self, update: int) -> float:
        """Return the share of the way to the weights that the average goes at an update."""
        # Early on it forgets faster, or the random initial weights would linger in it.
        return 1 - min(self.decay, update / (update + 9))

    def trained_pairs(self) -> tuple[list[Tensor], list[Tensor]]:
        """Return the averages of the trained weights, and those weights."""
        return self._averages, self._weights

    @torch.no_grad()
    def follow(self, update: int) -> None:
        """Move the average towards the weights as they are after update number `update`."""
        if not self.decay:
            return
        torch._foreach_lerp_(self._averages, self._weights, self.rate(update))
        for copied, buffer in self._buffers:  # such as running statistics
            copied.copy_(buffer)

    def save(self, file: Writer) -> None:
        if self.decay:
            write_tensors(file, "average/", changing_weights(self.network))

    @torch.no_grad()
    def restore(self, file: Reader) -> None:
        """Read the average. In a fork of a run that kept none, it starts from the weights."""
        if not self.decay or not file.shapes("average/"):
            return
        weights = self.network.weights()
        base_weights = ((name, weights[name]) for name in self.network.base_weights())
        self.network.load_weights(chain(base_weights, read_tensors(file, "average/")))
        for average, weight in self._frozen:  # if a fork froze it, its average would lag for good
            average.copy_(weight)


def _frozen_copy(network: Network) -> Network:
    """Copy a network, but share the base weights under its adapters, which never change."""
    base_names = network.base_weights()
    shared: dict[int, Any] = {
        id(weight): weight for name, weight in network.named_parameters() if name in base_names
    }
    return copy.deepcopy(network, memo=shared).requires_grad_(False)
