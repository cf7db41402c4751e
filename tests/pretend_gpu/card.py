"""The pretend GPU's tensors and operators. To torch's C++, the tensors are on `meta`."""

import sys
from collections import Counter
from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode

CPU, META = torch.device("cpu"), torch.device("meta")
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
ANSWERS_TO_HOST = ("_local_scalar_dense", "nonzero", "equal", "masked_select", "_unique2")
BY_CUBLAS = ("mm", "bmm", "addmm", "addmm_", "baddbmm")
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

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled here, and guarding against it slows every operator

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():  # `Calls` has nothing to do at this level
            return GpuTensor.card.run(operator, args, kwargs or {})


class Stream:
    def __init__(self):
        self.last_launch = 0  # as the card counts them
        self.waited_for = Counter()  # by stream, its launches up to this one

    def wait_stream(self, other):
        self.waited_for |= other.waited_for
        self.waited_for[other] = other.last_launch


class Card:
    def __init__(self, store):
        self.store, self.generator, self.free_bytes = store, torch.Generator(), 2**36
        self.operators = Counter()  # those that launch a kernel, by name
        self.waits = Counter()  # of the host for the card, by the place in h5nmt
        self.drains = Counter()  # those waits that leave the card with nothing to do
        self.capturing, self.captures, self.replays = None, 0, 0
        self.generator_is_stuck = False
        self.streams = [Stream()]
        self.stream = self.streams[0]
        self.launches = self.finished = 0
        self.workspaces = {}  # cuBLAS's, by stream: the graph in whose pool it lies, or None
        self.arriving = []  # copies to the host: the launch, the destination, and the values

    def wait(self, until=None):
        """Make the host wait for the launches up to `until`, or for all."""
        self.refuse_to_capture("a synchronisation")
        until = self.launches if until is None else until
        self.finished = max(self.finished, until)
        self.waits[_place()] += 1
        if until == self.launches:
            self.drains[_place()] += 1
        while self.arriving and self.arriving[0][0] <= until:
            _, destination, values = self.arriving.pop(0)
            destination.copy_(values)

    def refuse_to_capture(self, what):
        if self.capturing:
            self.capturing.spoiled = True
            raise RuntimeError(f"a graph cannot capture {what}, at {_place()}")

    def launch(self, name):
        self.operators[name] += 1
        graph = self.capturing
        if name in BY_CUBLAS and self.workspaces.setdefault(self.stream, graph) is not graph:
            raise RuntimeError(f"{name} borrows a workspace that may be freed, at {_place()}")
        if self.capturing:
            return
        stream = self.stream
        for other in self.streams:
            if other is not stream and other.last_launch > max(
                self.finished, stream.waited_for[other]
            ):
                raise RuntimeError(f"{name} races with another stream, at {_place()}")
        self.launches += 1
        stream.last_launch = self.launches

    def run(self, operator, args, kwargs):
        tensors = tensors_in((*args, *kwargs.values()))
        ours = {id(each.stored): each for each in tensors if isinstance(each, GpuTensor)}
        if not ours and kwargs.get("device") != META:
            return operator(*args, **kwargs)
        name = operator.overloadpacket.__name__
        to_host = kwargs.get("device") == CPU or (name == "copy_" and args[0].is_cpu)
        from_host = any(each.ndim and not isinstance(each, GpuTensor) for each in tensors)
        crosses = name in ("copy_", "_to_copy") or (name in INDEXING and not args[0].is_cpu)
        if (ours and from_host and not crosses) or kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} mixes cuda:0 and cpu, at {_place()}")
        from_host = from_host or (name == "_to_copy" and not ours)
        in_background = kwargs.get("non_blocking") and (to_host or _is_pinned(args[0]))
        if to_host or from_host:
            self.refuse_to_capture("a copy between host and card")
        if not operator.is_view and name not in NO_KERNEL:
            self.launch(name)
        blocks = (to_host or from_host) and not in_background
        if blocks or name in ANSWERS_TO_HOST or _indexes_by_mask(name, args):
            self.wait()
        if kwargs.get("device") == META:
            kwargs = kwargs | {"device": self.store}
        args = _map(torch.device, lambda device: self.store if device == META else device, args)
        args = _map(GpuTensor, lambda each: each.stored, args)
        kwargs = {key: _map(GpuTensor, lambda each: each.stored, kwargs[key]) for key in kwargs}
        result = (self.capturing or self).compute(operator, args, kwargs)
        if to_host and in_background:
            self.arriving.append((self.launches, result, result.clone()))
            result.fill_(torch.nan)
        if to_host:
            return result
        return _map(torch.Tensor, lambda x: ours[id(x)] if id(x) in ours else GpuTensor(x), result)

    def compute(self, operator, args, kwargs):
        random = torch.Tag.nondeterministic_seeded in operator.tags
        if random and self.generator_is_stuck and not self.capturing:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly")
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


def tensors_in(value):
    """Like `_map`, it is several times faster than torch's functions for trees."""
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def _map(kind, function, value):
    if isinstance(value, tuple | list):
        items = [_map(kind, function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value) if isinstance(value, kind) else value


def _is_pinned(tensor):
    return tensor.is_cpu and hasattr(tensor.untyped_storage(), "pretends_pinned")


def _indexes_by_mask(name, args):
    """The host must hear how many a mask selects, unless all of them get one value."""
    masked = name in INDEXING and any(i is not None and i.dtype == torch.bool for i in args[1])
    return masked and (name == "index" or args[2].numel() > 1)


def _place():
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("transformer."):
        frame = frame.f_back
    return f"{frame.f_globals['__name__']}.{frame.f_code.co_name}" if frame else "elsewhere"
