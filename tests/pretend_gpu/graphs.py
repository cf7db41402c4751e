"""CUDA graphs, as lists of operators. As on a card, a replay runs no Python of h5nmt's."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from .card import GpuTensor


class Graph:
    def __init__(self):
        self.card, self.steps, self.overwritten = GpuTensor.card, [], []

    def pool(self):
        return "shared"

    def compute(self, operator, args, kwargs):
        for value, formal in zip(args, operator._schema.arguments, strict=False):
            if formal.is_write:
                self.overwritten += [(each, each.clone()) for each in tree_leaves(value)]
        result = self.card.compute(operator, args, kwargs)
        if not operator.is_view:
            self.steps.append((operator, args, kwargs, result))
        return result

    def replay(self):
        self.card.replays += 1
        with torch.no_grad(), _disable_current_modes():
            for operator, args, kwargs, kept in self.steps:
                result = self.card.compute(operator, args, kwargs)
                for old, new in zip(tree_leaves(kept), tree_leaves(result), strict=True):
                    if old is not new:
                        old.copy_(new)


@contextmanager
def capture(graph, pool=None, stream=None, capture_error_mode="global"):
    """A card only notes the operators. This one runs them, and then undoes what they wrote."""
    graph.card.capturing = graph
    try:
        yield
    finally:
        graph.card.capturing = None
        with torch.no_grad(), _disable_current_modes():
            while graph.overwritten:
                tensor, before = graph.overwritten.pop()
                tensor.copy_(before)
