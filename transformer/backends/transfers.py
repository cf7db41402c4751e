"""Moving tensors to and from a card without making the host wait for it.

Both directions need *pinned* memory. torch keeps a cache of such buffers, and hands one out again
only after the card has finished each copy that used it. So they are reused, and never too soon.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ..model.batch import Nested, map_tensors
from .base import Backend

ALIGNMENT = 256  # bytes


def tensors_of(value: object) -> list[Tensor]:
    """List the tensors in nested tuples and lists, in order."""
    tensors: list[Tensor] = []
    map_tensors(tensors.append, value)
    return tensors


def send_together(value: Nested, device: torch.device) -> Nested:
    """Move a batch to a card through one pinned buffer. The result's tensors share a storage."""
    tensors = tensors_of(value)
    sizes = [tensor.nbytes + -tensor.nbytes % ALIGNMENT for tensor in tensors]

    def views_of(buffer: Tensor) -> list[Tensor]:
        return [
            part[: tensor.nbytes].view(tensor.dtype).view(tensor.shape)
            for part, tensor in zip(buffer.split(sizes), tensors, strict=True)
        ]

    pinned = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=True)
    for view, tensor in zip(views_of(pinned), tensors, strict=True):
        view.copy_(tensor)
    sent = iter(views_of(pinned.to(device, non_blocking=True)))
    return map_tensors(lambda _: next(sent), value)


def read_later(tensor: Tensor) -> Callable[[], list[float]]:
    """Start copying a vector to the host, and return a function that gives its values.

    They are the values that it has after the work launched so far. The function waits for that
    work only, so the card can be busy with what is launched meanwhile.
    """
    if tensor.is_cpu:
        return tensor.clone().tolist
    on_host = tensor.to("cpu", non_blocking=True)
    arrived = torch.cuda.Event()
    arrived.record()

    def read() -> list[float]:
        arrived.synchronize()
        return on_host.tolist()

    return read


def check_sending(backend: Backend) -> None:
    """Raise unless batches that are sent in quick succession arrive as plain sending has them."""
    batches = [
        (torch.arange(300) + number, torch.arange(5) == number, torch.full((2, 3), number / 2))
        for number in range(4)
    ]
    together = [send_together(batch, backend.device) for batch in batches]
    for fast, plain in zip(tensors_of(together), tensors_of(backend.send(batches)), strict=True):
        if not torch.equal(fast, plain):
            raise ArithmeticError("a batch arrived changed")


def check_reading(backend: Backend) -> None:
    """Raise unless late reads give the values that a tensor had when each was started."""
    counter = torch.zeros(2, device=backend.device)
    reads = [read_later(counter.add_(1)) for _ in range(3)]
    if [read() for read in reads] != [[1, 1], [2, 2], [3, 3]]:
        raise ArithmeticError("figures that were read late are wrong")
