"""A GPU for a machine that has none: `with pretend_gpu() as card`, and `device="cuda"` works.

Its tensors hold real values, computed by the CPU, and say that they are on cuda:0. It is as strict
as a card, or stricter:

- Devices do not mix, and a stream must have waited for the others' work before it is given any.
- A copy to the card makes the host wait unless it comes from pinned memory.
- A copy to the host that does not block gives NaN until the host has waited for it.
- A graph captures no wait and nothing from the host, and its results are NaN until it is replayed.
  After a spoiled capture the generator refuses to draw, until another capture has succeeded.
- A graph shares cuBLAS's workspace with no other work.

It counts operators and waits. It cannot show what real kernels, NCCL or Triton do: `torch.compile`
leaves functions as they are.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch
from torch.utils._foreach_utils import _foreach_supported_types

from . import kernels
from .calls import Calls
from .card import Card, GpuTensor, Operators
from .graphs import Event, Graph, new_stream, use_stream


def _cuda_module(card, major):
    properties = SimpleNamespace(major=major, minor=0, multi_processor_count=1)
    return {
        "_initialized": True,
        "is_available": lambda: True,
        "is_bf16_supported": lambda including_emulation=True: major >= 8 or including_emulation,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": lambda device: nullcontext(),
        "get_device_name": lambda device=None: "Pretend GPU",
        "get_device_properties": lambda device=None: properties,
        "manual_seed": card.generator.manual_seed,
        "get_rng_state": lambda device=None: card.generator.get_state(),
        "set_rng_state": lambda state, device=None: card.generator.set_state(state),
        "mem_get_info": lambda device=None: (card.free_bytes, 2 * card.free_bytes),
        "memory_reserved": lambda device=None: 0,
        "memory_allocated": lambda device=None: 0,
        "max_memory_allocated": lambda device=None: 0,
        "synchronize": lambda device=None: card.wait(),
        "empty_cache": lambda: None,
        "Stream": new_stream,
        "current_stream": lambda device=None: card.stream,
        "stream": use_stream,
        "Event": Event,
        "CUDAGraph": Graph,
        "graph_pool_handle": lambda: "shared",
    }


def _without_gradients(mode=True):
    """Stands in for inference mode, which bars views of wrapped tensors."""
    return torch.no_grad() if mode else nullcontext()


@contextmanager
def pretend_gpu(major=9, values=True):
    """`major` is the card's generation. Without `values`, tensors have only shapes."""
    card = GpuTensor.card = Card(torch.device("cpu" if values else "meta"))
    with ExitStack() as undo:
        for change in (
            mock.patch.multiple(torch.cuda, **_cuda_module(card, major)),
            mock.patch.object(
                torch._C, "_cuda_clearCublasWorkspaces", card.workspaces.clear, create=True
            ),
            # oneDNN would build a kernel for each shape in half precision, and then use it once.
            torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
            mock.patch.object(torch, "compile", lambda function, **options: function),
            mock.patch.object(torch, "inference_mode", _without_gradients),
            mock.patch.object(torch.__future__, "_swap_module_params_on_conversion", True),
            *(mock.patch(name, stand_in) for name, stand_in in kernels.STAND_INS.items()),
            Calls(),
            Operators(),
        ):
            undo.enter_context(change)
        _foreach_supported_types.append(GpuTensor)
        undo.callback(_foreach_supported_types.remove, GpuTensor)
        yield card
