"""Replaying passes from CUDA graphs, so that launching their kernels costs the host nothing."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ...model.batch import Batch, map_tensors
from ..features import Feature
from ..memory import is_out_of_memory
from ..replay import CaptureError, Recorder
from ..transfers import tensors_of

MOST_TOKENS = 65_536  # of a side. Beyond that, launching is a small share of a pass's time
MOST_GRAPHS = 96


class _Graph(NamedTuple):
    """A captured pass, and the tensors from which it reads its batch."""

    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]


class Graphs:
    """One graph for each shape of pass.

    Args:
        backward: Runs a batch forward and backward, with a scale for the gradients.
        gradients: The buffer that `backward` adds to.
        losses: The number of losses that it returns.
    """

    def __init__(
        self, backward: Callable[[Batch, Tensor], Tensor], gradients: Tensor, losses: int
    ) -> None:
        self._backward = backward
        self._gradients = gradients
        self._graphs: dict[tuple[torch.Size, ...], _Graph] = {}
        self._recorder = Recorder(Feature.CUDA_GRAPHS)
        self._most_tokens = MOST_TOKENS
        self._losses = torch.zeros(losses, device=gradients.device)
        self._scale = 1.0
        self._scale_on_device = torch.ones((), device=gradients.device)

    def __len__(self) -> int:
        return len(self._graphs)

    def clear(self) -> None:
        """Forget all graphs, which frees their memory."""
        self._graphs.clear()
        self._recorder.release()

    def load(self, batch: Batch, scale: float) -> Callable[[], Tensor] | None:
        """Copy a batch into its shape's graph, and return a function that replays that.

        The function's losses last until the next pass. Return None if the batch gets no graph.
        Capturing one uses up random numbers.
        """
        tokens = max(side.ids.numel() for side in (*batch.sources, batch.target))
        if tokens > self._most_tokens or self._recorder.broken:
            return None
        if scale != self._scale:
            self._scale = scale
            self._scale_on_device.fill_(scale)
        tensors = tensors_of(batch)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self._graphs:
            graph = self._try_to_capture(batch, tokens) if len(self) < MOST_GRAPHS else None
            if graph is None:
                return None
            self._graphs[shapes] = graph
        torch._foreach_copy_(self._graphs[shapes].inputs, tensors)
        return partial(self._replay, self._graphs[shapes])

    def _replay(self, graph: _Graph) -> Tensor:
        graph.graph.replay()
        return self._losses

    def _try_to_capture(self, batch: Batch, tokens: int) -> _Graph | None:
        """Capture a pass. If that fails, free all graphs, so that it can be run without one."""
        try:
            return self._capture(map_tensors(Tensor.clone, batch))
        except CaptureError as error:
            self._recorder.give_up(error)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            # A warm-up needs its memory beside the graphs'. The pass alone may still fit.
            self._most_tokens = tokens // 2
        self.clear()
        return None

    def _capture(self, batch: Batch) -> _Graph:
        def run_pass() -> None:
            self._losses.copy_(self._backward(batch, self._scale_on_device))

        # The warm-up's gradients are dropped, so that a pass is the same work whether or not its
        # shape has been met since the run resumed.
        gradients_before = self._gradients.clone()
        try:
            self._recorder.warm_up(run_pass)
        finally:
            self._gradients.copy_(gradients_before)
        del gradients_before
        # The graphs' pool cannot use what the warm-up has left in torch's cache. Freeing that
        # drains the card, and the next warm-up must allocate it again, so it waits for a shortage.
        free_bytes, _ = torch.cuda.mem_get_info()
        if free_bytes < torch.cuda.memory_reserved():
            torch.cuda.empty_cache()
        return _Graph(self._recorder.capture(run_pass), tensors_of(batch))
