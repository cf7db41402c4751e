"""The pretend GPU's tensors and operators. To torch's C++, the tensors are on `meta`."""

import sys
from collections import Counter
from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CPU, META = torch.device("cpu"), torch.device("meta")
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
ANSWERS_TO_HOST = ("_local_scalar_dense", "nonzero", "equal", "masked_select", "_unique2")
NO_KERNEL = ("_unsafe_view", "_local_scalar_dense", "empty", "empty_like", "empty_strided")


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_cpu, is_meta = torch.device("cuda", 0), True, False, False
    card = None

    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            values.stride(),
            values.storage_offset(),
            dtype=values.dtype,
            device=META,
        )
        tensor.stored = values
        return tensor

    def __repr__(self):
        return f"GpuTensor({self.stored})"

    def tolist(self):
        return self.cpu().tolist()

    def get_device(self):
        return 0

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return cls.card.run(operator, args, kwargs or {})


class Operators(TorchDispatchMode):
    """Catches those that make a tensor on the card out of nothing, or out of the host's."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return GpuTensor.card.run(operator, args, kwargs or {})


class Card:
    def __init__(self, store):
        self.store, self.generator, self.free_bytes = store, torch.Generator(), 2**36
        self.operators = Counter()  # those that launch a kernel, by name
        self.waits = Counter()  # of the host for the card, by the place in h5nmt
        self.capturing, self.replays = None, 0

    def wait(self):
        if self.capturing:
            raise RuntimeError(f"a graph cannot capture a synchronisation, at {_place()}")
        self.waits[_place()] += 1

    def run(self, operator, args, kwargs):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        ours = {id(each.stored): each for each in tensors if isinstance(each, GpuTensor)}
        if not ours and kwargs.get("device") != META:
            return operator(*args, **kwargs)
        name = operator.overloadpacket.__name__
        to_host = kwargs.get("device") == CPU or (name == "copy_" and args[0].is_cpu)
        from_host = any(each.ndim and not isinstance(each, GpuTensor) for each in tensors)
        crosses = name in ("copy_", "_to_copy") or (name in INDEXING and not args[0].is_cpu)
        if (ours and from_host and not crosses) or kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} mixes cuda:0 and cpu, at {_place()}")
        blocks = not kwargs.get("non_blocking") and (from_host or (name == "_to_copy" and not ours))
        if to_host or blocks or name in ANSWERS_TO_HOST or _indexes_by_mask(name, args):
            self.wait()
        if not operator.is_view and name not in NO_KERNEL:
            self.operators[name] += 1
        if kwargs.get("device") == META:
            kwargs = kwargs | {"device": self.store}
        args, kwargs = tree_map_only(GpuTensor, lambda each: each.stored, (args, kwargs))
        result = (self.capturing or self).compute(operator, args, kwargs)
        if to_host:
            return result
        return tree_map_only(
            torch.Tensor, lambda x: ours[id(x)] if id(x) in ours else GpuTensor(x), result
        )

    def compute(self, operator, args, kwargs):
        random = torch.Tag.nondeterministic_seeded in operator.tags
        with self._own_random_numbers() if random else nullcontext():
            return operator(*args, **kwargs)

    @contextmanager
    def _own_random_numbers(self):
        hosts = torch.get_rng_state()
        torch.set_rng_state(self.generator.get_state())
        try:
            yield
        finally:
            self.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(hosts)


def _indexes_by_mask(name, args):
    """The host must hear how many a mask selects, unless all of them get one value."""
    masked = name in INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1])
    return masked and (name == "index" or args[2].numel() > 1)


def _place():
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("transformer."):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}.{frame.f_code.co_name}" if frame else "elsewhere"
