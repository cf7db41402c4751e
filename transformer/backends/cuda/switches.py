"""torch's switches for CUDA, which all threads of a process share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from torch.backends import cuda, cudnn


class _Switches(NamedTuple):
    tf32_matmul: bool
    tf32_cudnn: bool
    cudnn_attention: bool

    @classmethod
    def current(cls) -> Self:
        # Reading `allow_tf32` fails if the host program has set `fp32_precision`.
        return cls(
            tf32_matmul=cuda.matmul.fp32_precision == "tf32",
            tf32_cudnn=cudnn.conv.fp32_precision == "tf32",  # type: ignore[attr-defined]
            cudnn_attention=cuda.cudnn_sdp_enabled(),
        )

    def apply(self) -> None:
        cuda.matmul.allow_tf32 = self.tf32_matmul
        cudnn.allow_tf32 = self.tf32_cudnn
        cuda.enable_cudnn_sdp(self.cudnn_attention)


_lock = threading.Lock()
# The host program's switches under None, then those of each open context. The last ones hold.
_requests: dict[object, _Switches] = {}


@contextmanager
def switched(tf32: bool) -> Iterator[None]:
    """Allow or forbid TF32 within the context, and turn cuDNN's attention off.

    That attention plans anew for each shape, and a corpus has thousands.
    """
    key = object()
    with _lock:
        is_first = len(_requests) < 2
        if is_first:
            _requests[None] = _Switches.current()
        _requests[key] = _Switches(tf32_matmul=tf32, tf32_cudnn=tf32, cudnn_attention=False)
        _requests[key].apply()
    try:
        yield
    finally:
        with _lock:
            del _requests[key]
            next(reversed(_requests.values())).apply()
