"""What happens on the signals that ask a process to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from .errors import Stopped

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP)
Handler = Callable[[int, FrameType | None], None]


class StopRequest:
    """Remembers a signal, so that the work can end at a point of its own choosing."""

    def __init__(self) -> None:
        self.signal = 0

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.signal = self.signal or number

    def check(self) -> None:
        if self.signal:
            raise Stopped(self.signal)


def stop_now(number: int, frame: FrameType | None) -> None:
    raise Stopped(number)


@contextmanager
def handling(handler: Handler | signal.Handlers) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # Python delivers signals to the main thread only
        return
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    numbers = [number for number in STOP_SIGNALS if not (under_nohup and number == signal.SIGHUP)]
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)


@contextmanager
def postponed() -> Iterator[None]:
    """Hold stop signals back until the block ends, for libraries that an exception would upset."""
    request = StopRequest()
    with handling(request):
        yield
    if request.signal:
        signal.raise_signal(request.signal)
