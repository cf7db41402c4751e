"""Ending a rank that the others have left behind.

A rank that waits for another sits in C code, where Python's signal handlers never run. So a
thread learns of signals through the wake-up descriptor, which is written to at once.
"""

import os
import select
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ...log import log
from ...signals import STOP_SIGNALS
from .ranks import Ranks

PATIENCE = 15.0  # seconds; SLURM, torchrun and Kubernetes kill after 30
POLL_SECONDS = 0.5


@contextmanager
def watching(ranks: Ranks) -> Iterator[None]:
    """Run the watchdog's thread during the block, if this rank depends on other processes."""
    # Without torchrun, a lost parent means nothing: it may be the shell of a `nohup`.
    launcher_pid = os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else None
    alone = ranks.size == 1 and not launcher_pid
    if alone or threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as cleanup:
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, False)
        thread = threading.Thread(target=_watch, args=(ranks, launcher_pid, read_end), daemon=True)
        thread.start()
        cleanup.callback(os.close, read_end)
        cleanup.callback(thread.join)
        cleanup.callback(os.close, write_end)  # which ends the thread
        previous_descriptor = signal.set_wakeup_fd(write_end)
        cleanup.callback(signal.set_wakeup_fd, previous_descriptor)
        yield


def _watch(ranks: Ranks, launcher_pid: int | None, signal_pipe: int) -> None:
    """Ask for a stop if the launcher dies, and exit if a stop is held up by another rank."""
    stop_signal = 0
    signalled_at = 0.0
    while True:
        readable, _, _ = select.select([signal_pipe], [], [], POLL_SECONDS)
        if readable:
            received = os.read(signal_pipe, 1)  # a signal's number
            if not received:  # the pipe was closed
                return
            if not stop_signal and received[0] in STOP_SIGNALS:
                stop_signal = received[0]
                signalled_at = time.monotonic()

        if launcher_pid and os.getppid() != launcher_pid:
            log.warning(f"the launcher of rank {ranks.rank} has died; stopping")
            launcher_pid = None
            os.kill(os.getpid(), signal.SIGTERM)

        waiting_since = ranks.waiting_since
        if not stop_signal or not waiting_since:
            continue
        if time.monotonic() - max(waiting_since, signalled_at) > PATIENCE:
            log.warning(
                f"rank {ranks.rank} has waited {PATIENCE:g} s for another that does not answer; "
                "stopping without a new state. Run again to resume from the last one"
            )
            os._exit(128 + stop_signal)
