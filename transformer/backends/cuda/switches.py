"""torch's switches for CUDA, which all threads of a process share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from torch.backends import cuda, cudnn


class _Switches(NamedTuple):
    tf32_products: bool
    tf32_in_cudnn: bool
    cudnn_attention: bool

    def apply(self) -> None:
        cuda.matmul.allow_tf32, cudnn.allow_tf32 = self.tf32_products, self.tf32_in_cudnn
        cuda.enable_cudnn_sdp(self.cudnn_attention)


_lock = threading.Lock()
_wishes: dict[object, _Switches] = {}  # the process's own, then each user's; the last one holds


@contextmanager
def switched(tf32: bool) -> Iterator[None]:
    """cuDNN's attention stays off: it plans for each new shape, and a corpus has thousands."""
    user = object()
    with _lock:
        if len(_wishes) < 2:
            # Reading `allow_tf32` fails if the host program has set `fp32_precision`.
            in_cudnn = cudnn.conv.fp32_precision  # type: ignore[attr-defined]
            own = cuda.matmul.fp32_precision == "tf32", in_cudnn == "tf32", cuda.cudnn_sdp_enabled()
            _wishes[None] = _Switches(*own)
        _wishes[user] = _Switches(tf32, tf32, cudnn_attention=False)
        _wishes[user].apply()
    try:
        yield
    finally:
        with _lock:
            del _wishes[user]
            next(reversed(_wishes.values())).apply()
