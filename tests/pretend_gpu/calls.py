"""What torch's Python functions do differently on a card, before any operator runs."""

import torch
from torch import Tensor
from torch.autograd.graph import _engine_run_backward
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from .card import CPU, META, GpuTensor

# Autocast, for the functions that h5nmt's models use.
IN_HALF = {
    functional.linear,
    functional.scaled_dot_product_attention,
    torch.matmul,
    torch.bmm,
    Tensor.matmul,
    Tensor.__matmul__,
}
IN_FULL = {functional.layer_norm, functional.softmax, Tensor.pow, Tensor.sum, Tensor.log_softmax}


class Calls(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        args, kwargs = (
            tuple(map(_renamed, args)),
            {k: _renamed(v) for k, v in (kwargs or {}).items()},
        )
        if function is Tensor.pin_memory:
            return _pinned(args[0].clone())
        if kwargs.pop("pin_memory", False):
            return _pinned(function(*args, **kwargs))
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == META:
            return function(*args, **kwargs | {"device": CPU}).to(META)
        if not args or not isinstance(args[0], GpuTensor):
            return function(*args, **kwargs)
        if function is Tensor.backward:
            with self:  # a layer may be recomputed in there
                roots, slopes = args[:1], (torch.ones_like(args[0]),)
                return _engine_run_backward(roots, slopes, False, False, (), True, True)
        if function is Tensor.new_tensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(META)
        if function in (Tensor.__getitem__, Tensor.__setitem__):
            args = _with_tensors(*args)
        if torch.is_autocast_enabled("cuda") and (function in IN_HALF or function in IN_FULL):
            dtype = torch.get_autocast_dtype("cuda") if function in IN_HALF else torch.float32
            args, kwargs = tree_map_only(
                GpuTensor, lambda x: x.to(dtype) if x.is_floating_point() else x, (args, kwargs)
            )
        if function is functional.dropout and kwargs["training"] and kwargs["p"]:
            return torch.native_dropout(args[0], kwargs["p"], True)[0]
        if function is functional.scaled_dot_product_attention and len(args) == 6 and not args[4]:
            fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
            return fused(*args[:3], 0.0, args[5], attn_mask=args[3])[0]
        return function(*args, **kwargs)


def _pinned(tensor):
    tensor.untyped_storage().pretends_pinned = True
    return tensor


def _renamed(value):
    return META if isinstance(value, torch.device) and value.type == "cuda" else value


def _with_tensors(tensor, index, *value):
    """Indexing would make lists and numbers into tensors on `meta`, and so lose their values."""
    index = index if isinstance(index, tuple) else (index,)
    index = tuple(torch.tensor(i, dtype=torch.long) if isinstance(i, list) else i for i in index)
    if value and not torch.is_tensor(value[0]):
        value = (torch.tensor(value[0], dtype=tensor.dtype),)
    return tensor, index, *value
