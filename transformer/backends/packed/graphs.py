"""Replaying small passes from CUDA graphs: their kernels take longer to launch than to run."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ...model.batch import Batch, map_tensors

MOST_TOKENS = 8_192  # of a side. Beyond that, the host keeps ahead of the card
MOST_GRAPHS = 96


class _Graph(NamedTuple):
    """A captured pass, and the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    losses: Tensor

    def replay(self) -> Tensor:
        self.graph.replay()
        return self.losses


def _tensors_of(batch: Batch) -> list[Tensor]:
    tensors: list[Tensor] = []
    map_tensors(tensors.append, batch)
    return tensors


class Graphs:
    """One graph for each shape. They share their memory, so losses last only until the next pass.

    Args:
        backward: Runs a batch forward and backward, with a scale for the gradients.
        gradients: The buffer that `backward` adds to.
    """

    def __init__(self, backward: Callable[[Batch, float], Tensor], gradients: Tensor) -> None:
        self._backward = backward
        self._gradients = gradients
        self._graphs: dict[tuple[torch.Size, ...], _Graph] = {}
        self._scale = 1.0
        self._stream = torch.cuda.Stream()

    def __len__(self) -> int:
        return len(self._graphs)

    def clear(self) -> None:
        """Forget all graphs, which frees their memory."""
        self._graphs.clear()

    def load(self, batch: Batch, scale: float) -> Callable[[], Tensor] | None:
        """Copy a batch into its shape's graph, and return a function that replays that.

        Return None if the batch gets no graph. Capturing one uses up random numbers.
        """
        if max(side.ids.numel() for side in (*batch.sources, batch.target)) > MOST_TOKENS:
            return None
        if scale != self._scale:  # it is part of each graph
            self.clear()
            self._scale = scale
        tensors = _tensors_of(batch)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._graphs:
            if len(self) >= MOST_GRAPHS:
                return None
            self._graphs[shapes] = self._capture(map_tensors(Tensor.clone, batch))
        graph = self._graphs[shapes]
        torch._foreach_copy_(graph.inputs, tensors)
        return graph.replay

    def _capture(self, batch: Batch) -> _Graph:
        # Compiling and tuning cannot be captured, so the pass runs once before, on that stream.
        gradients_before = self._gradients.clone()
        stream = self._stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._backward(batch, self._scale)
        torch.cuda.current_stream().wait_stream(stream)
        self._gradients.copy_(gradients_before)

        graph = torch.cuda.CUDAGraph()
        pool = next((earlier.graph.pool() for earlier in self._graphs.values()), None)
        # NCCL's watchdog goes on asking the card questions from its thread.
        capture = torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local")
        with torch.cuda.stream(stream), capture:  # a failed capture does not put the stream back
            losses = self._backward(batch, self._scale)
        return _Graph(graph, _tensors_of(batch), losses)
