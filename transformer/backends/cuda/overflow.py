"""Whether a model's activations fit into fp16. Many that were trained in bf16 do not."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from ...model.interface import Network
from ..base import Backend

FP16_SAFE_LIMIT = 65_504 / 4  # a quarter of the range, as other text reaches further than `LINES`
LINES = ["The 2 ships, both late, left at noon.", "No"]


@torch.no_grad()
def largest_activation(network: Network, backend: Backend) -> float:
    """Run the network on a few lines in fp32, and return its linear layers' largest output."""
    peaks = [torch.zeros((), device=backend.device)]

    def record_peak(module: nn.Module, inputs: Any, output: Tensor) -> None:
        if output.numel():  # a pretrained model's projection is called on no rows
            peaks.append(output.abs().max())

    with ExitStack() as undo:
        undo.callback(network.train, network.training)
        for module in network.eval().modules():
            if isinstance(module, nn.Linear):
                undo.enter_context(module.register_forward_hook(record_peak))
        network(backend.send(network.example_batch(LINES)))
    return float(torch.stack(peaks).max())
