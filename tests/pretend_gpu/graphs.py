"""Streams, events and CUDA graphs. As on a card, a replay runs no Python of h5nmt's."""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .card import GpuTensor, Stream, tensors_in


@contextmanager
def use_stream(stream):
    card = GpuTensor.card
    outer, card.stream = card.stream, stream
    try:
        yield
    finally:
        card.stream = outer


@contextmanager
def _on_the_host():
    """Compute on the stored values directly."""
    with torch.no_grad(), _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def new_stream():
    GpuTensor.card.streams.append(Stream())
    return GpuTensor.card.streams[-1]


def _is_view_of(result, args):
    """The schema cannot tell: in inference mode, a `reshape` that copies comes as it is."""
    given = {id(tensor.untyped_storage()) for tensor in tensors_in(args)}
    return all(id(tensor.untyped_storage()) in given for tensor in tensors_in(result))


class Event:
    def record(self):
        self.recorded_at = GpuTensor.card.launches

    def synchronize(self):
        GpuTensor.card.wait(until=self.recorded_at)


class Graph:
    """A list of operators. A card only notes them; this one runs them, and then undoes that."""

    def __init__(self):
        self.card, self.steps, self.overwritten = GpuTensor.card, [], []
        self.spoiled = False

    def pool(self):
        return "shared"

    def capture_begin(self, pool=None, capture_error_mode="global"):
        card = self.card
        if card.capturing or card.stream is card.streams[0]:
            raise RuntimeError("a capture needs a stream of its own")
        card.capturing, card.generator_is_stuck = self, False
        self.random_state = card.generator.get_state()

    def capture_end(self):
        card = self.card
        card.capturing = None
        card.generator.set_state(self.random_state)
        with _on_the_host():
            while self.overwritten:
                tensor, before = self.overwritten.pop()
                tensor.copy_(before)
            for operator, _, _, results in self.steps:  # what was never computed is garbage
                for tensor in [] if operator._schema.is_mutable else tensors_in(results):
                    if tensor.is_floating_point():
                        tensor.fill_(torch.nan)
        if self.spoiled:
            card.generator_is_stuck = True
            raise RuntimeError("operation failed due to a previous error during capture")
        card.captures += 1

    def compute(self, operator, args, kwargs):
        for value, formal in zip(args, operator._schema.arguments, strict=False):
            if formal.is_write:
                self.overwritten += [(each, each.clone()) for each in tensors_in(value)]
        result = self.card.compute(operator, args, kwargs)
        if operator._schema.is_mutable or not _is_view_of(result, args):
            self.steps.append((operator, args, kwargs, result))
        return result

    def replay(self):
        self.card.launch("replay")
        self.card.replays += 1
        with _on_the_host():
            for operator, args, kwargs, kept in self.steps:
                result = self.card.compute(operator, args, kwargs)
                for old, new in zip(tensors_in(kept), tensors_in(result), strict=True):
                    if old is not new:
                        old.copy_(new)
