"""Replaying small passes from CUDA graphs: their kernels take longer to launch than to run."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ...model.batch import Batch, map_tensors

MOST_TOKENS = 8_192  # of a side. Beyond that, the host keeps ahead of the card
MOST_GRAPHS = 96


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    loss: Tensor


def _tensors(batch: Batch) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, batch)
    return found


class Graphs:
    """One for each shape. They share their memory, so a loss lasts only until the next pass."""

    def __init__(self, backward: Callable[[Batch, float], Tensor], gradients: Tensor) -> None:
        self._backward, self._gradients = backward, gradients
        self._graphs: dict[tuple[torch.Size, ...], _Graph] = {}
        self._scale = 1.0
        self._stream = torch.cuda.Stream()

    def __len__(self) -> int:
        return len(self._graphs)

    def clear(self) -> None:
        self._graphs.clear()

    def loaded_with(self, batch: Batch, scale: float) -> Callable[[], Tensor] | None:
        """A function that runs the pass, if it suits a graph. This may use up random numbers."""
        if max(side.ids.numel() for side in (*batch.sources, batch.target)) > MOST_TOKENS:
            return None
        if scale != self._scale:  # it is part of each graph
            self.clear()
            self._scale = scale
        tensors = _tensors(batch)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._graphs:
            if len(self) >= MOST_GRAPHS:
                return None
            self._graphs[shapes] = self._capture(map_tensors(Tensor.clone, batch))
        graph, inputs, loss = self._graphs[shapes]
        torch._foreach_copy_(inputs, tensors)

        def replay() -> Tensor:
            graph.replay()
            return loss

        return replay

    def _capture(self, batch: Batch) -> _Graph:
        """Compiling and tuning cannot be captured, so the pass runs once before, on that stream."""
        gathered, stream = self._gradients.clone(), self._stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._backward(batch, self._scale)
        torch.cuda.current_stream().wait_stream(stream)
        self._gradients.copy_(gathered)
        graph = torch.cuda.CUDAGraph()
        pool = next((each.graph.pool() for each in self._graphs.values()), None)
        # NCCL's watchdog goes on asking the card questions from its thread.
        capture = torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local")
        with torch.cuda.stream(stream), capture:  # a failed capture does not put the stream back
            loss = self._backward(batch, self._scale)
        return _Graph(graph, _tensors(batch), loss)
