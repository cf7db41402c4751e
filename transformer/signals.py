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
        self.signal = 0  # the first that arrived

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.signal = self.signal or number

    def check(self) -> None:
        """Raise `Stopped` if a signal has arrived."""
        if self.signal:
            raise Stopped(self.signal)


def stop_now(number: int, frame: FrameType | None) -> None:
    """Handle a signal by raising `Stopped` wherever the main thread is."""
    raise Stopped(number)


@contextmanager
def handling(handler: Handler | signal.Handlers) -> Iterator[None]:
    """Send the stop signals to `handler` within the block."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Python delivers signals to the main thread only
        return
    numbers = list(STOP_SIGNALS)
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        numbers.remove(signal.SIGHUP)
    previous_handlers = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in previous_handlers.items():
            # None stands for a handler that was installed from C, which Python cannot put back.
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


@contextmanager
def postponed() -> Iterator[None]:
    """Hold stop signals back until the block ends, for libraries that an exception would upset."""
    request = StopRequest()
    with handling(request):
        yield
    if request.signal:
        signal.raise_signal(request.signal)
