"""Recording work as a CUDA graph, which a card then repeats for the price of one launch.

A replay runs no Python. So the work must read and write tensors that stay where they are, take no
number from the host that may change, and never wait for the device. Its results go into tensors
that were made beforehand: all else is in memory that the recorder's other graphs use too.
"""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch

from ..log import log
from .base import Backend
from .features import Feature, describe

Work = Callable[[], object]
_one_at_a_time = threading.Lock()  # torch allows a process only one capture at once


class CaptureError(Exception):
    """Work that runs well could not be recorded. None of it has been done."""


class Recorder:
    """Captures graphs for the current device, which share one pool of memory.

    Args:
        feature: What the graphs are for.
        forgiving: Whether work goes on without graphs after a failed capture. A check's does not.

    Attributes:
        broken: Whether it has given up, after which its user is to do without graphs.
    """

    def __init__(self, feature: Feature, forgiving: bool = True) -> None:
        self.feature = feature
        self.forgiving = forgiving
        self.broken = False
        self._stream = torch.cuda.Stream()  # the default stream cannot be captured
        self._latest: torch.cuda.CUDAGraph | None = None  # a pool lives only as long as a graph

    def warm_up(self, work: Work) -> None:
        """Do the work for real, as is needed before a capture: compiling cannot be recorded."""
        with _one_at_a_time, self._on_own_stream():
            work()

    def capture(self, work: Work) -> torch.cuda.CUDAGraph:
        """Record the work without doing it, or raise `CaptureError`."""
        with _one_at_a_time, self._on_own_stream(), _without_collection(), _own_workspaces():
            if self._latest is None:
                torch.cuda.empty_cache()  # dead pools, which a capture has no way to free
            pool = self._latest.pool() if self._latest else torch.cuda.graph_pool_handle()
            try:
                self._latest = _record(work, pool)
                return self._latest
            except Exception as error:  # whatever a driver or a kernel may raise
                reason = describe(error.__context__ or error)  # the cause, if ending failed too
            self._latest = None
            _recover(pool)
        raise CaptureError(reason)

    def give_up(self, error: CaptureError) -> None:
        """Note that there will be no more graphs, and say so in the log."""
        if not self.forgiving:
            raise error
        self.broken = True
        log.warning(f"going on without {self.feature.value}, as a capture failed here ({error})")

    def release(self) -> None:
        """Let go of the pool, so that its memory is free once the graphs are gone."""
        self._latest = None

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        """Switch streams, and keep the block in order with all that comes before and after it."""
        outer = torch.cuda.current_stream()
        self._stream.wait_stream(outer)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            outer.wait_stream(self._stream)


class Repeated:
    """Work that is done for real the first time, and from then on by a graph.

    Without a recorder, or with a broken one, it is done for real each time.
    """

    def __init__(self, recorder: Recorder | None) -> None:
        self._recorder = recorder
        self._warm = False
        self._graph: torch.cuda.CUDAGraph | None = None

    def run(self, work: Work) -> None:
        """Do `work`, which must be the same at each call.

        It is not kept, as a cycle through its owner would keep large tensors alive.
        """
        recorder = self._recorder
        if recorder and not recorder.broken and self._graph is None:
            if not self._warm:
                recorder.warm_up(work)
                self._warm = True
                return
            try:
                self._graph = recorder.capture(work)
            except CaptureError as error:
                recorder.give_up(error)
        if self._graph is None:
            work()
        else:
            self._graph.replay()


def check_random_numbers(backend: Backend) -> None:
    """Raise unless a replay draws what the same work would draw after the same seed."""
    drawn = torch.zeros(64, device=backend.device)

    def draw() -> None:
        drawn.copy_(torch.rand(drawn.shape, device=backend.device))

    recorder = Recorder(Feature.CUDA_GRAPHS)
    with backend.keeping_seeds():
        recorder.warm_up(draw)
        graph = recorder.capture(draw)
        for seed in (1, 2):
            backend.seed(seed)
            graph.replay()
            replayed = drawn.tolist()
            backend.seed(seed)
            draw()
            if replayed != drawn.tolist():
                raise ArithmeticError("its random numbers do not follow the seed")


def _record(work: Work, pool: "torch.cuda._POOL_HANDLE | None") -> torch.cuda.CUDAGraph:
    """Capture on the current stream. `torch.cuda.graph` would also drain the card each time."""
    graph = torch.cuda.CUDAGraph()
    # The generator makes tensors here that all graphs share, also those outside inference mode.
    with torch.inference_mode(False):
        # Other threads, such as NCCL's watchdog, go on asking the card questions.
        graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    try:
        work()
    finally:
        graph.capture_end()
    return graph


def _recover(pool: "torch.cuda._POOL_HANDLE") -> None:
    """Tell the allocator and the generator that a capture is over, which a failed one may not.

    The generator would refuse all further draws. Only a capture that succeeds puts it right.
    """
    with suppress(Exception):  # if the allocator knows already
        torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
    with suppress(Exception):  # if no capture can begin, none has begun
        device = torch.device("cuda", torch.cuda.current_device())
        _record(lambda: torch.zeros(1, device=device), pool=None)


@contextmanager
def _own_workspaces() -> Iterator[None]:
    """Make cuBLAS take its scratch memory from the graph's pool, and forget it afterwards.

    Otherwise a graph would use its stream's, which torch frees when *any* graph of that stream is
    destroyed. torch has only 32 streams to hand out, so a search's graph could break a training's.
    """
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()


@contextmanager
def _without_collection() -> Iterator[None]:
    """Hold off the garbage collector. If it destroyed some graph, that would spoil a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
