"""Whether a model's activations fit into fp16. Many that were trained in bf16 do not."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from ...data.sequences import Sequences
from ...model.batch import Batch
from ...model.interface import Network
from ...vocabulary.labels import LabelVocabulary
from ..base import Backend

FP16_COMFORT = 65_504 / 4  # other text will reach further than the lines below
LINES = ["The 2 ships, both late, left at noon.", "No"]


@torch.no_grad()
def largest_activation(network: Network, backend: Backend) -> float:
    """Among the results of its linear maps, in fp32."""
    vocabularies, peaks = network.vocabularies, [torch.zeros((), device=backend.device)]
    texts = sum(not isinstance(side, LabelVocabulary) for side in vocabularies.sides)
    sides = vocabularies.encode([LINES] * texts, "")
    sides += [[[0] * len(row) for row in sides[0]]] * (len(vocabularies.sides) - texts)

    def note(module: nn.Module, inputs: Any, output: Tensor) -> None:
        if output.numel():  # a pretrained model's projection is called on no rows
            peaks.append(output.abs().max())

    with ExitStack() as undo:
        undo.callback(network.train, network.training)
        for module in network.eval().modules():
            if isinstance(module, nn.Linear):
                undo.enter_context(module.register_forward_hook(note))
        network(backend.send(Batch.pad([Sequences.from_lists(side) for side in sides])))
    return float(torch.stack(peaks).max())
