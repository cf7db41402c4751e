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
INTERVAL = 0.5


@contextmanager
def watching(ranks: Ranks) -> Iterator[None]:
    # Without torchrun, a lost parent means nothing: it may be the shell of a `nohup`.
    launcher = os.getppid() if "TORCHELASTIC_RUN_ID" in os.environ else None
    alone = ranks.size == 1 and not launcher
    if alone or threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as cleanup:
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        thread = threading.Thread(target=_watch, args=(ranks, launcher, reading), daemon=True)
        thread.start()
        cleanup.callback(os.close, reading)
        cleanup.callback(thread.join)
        cleanup.callback(os.close, writing)  # which ends the thread
        cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writing))
        yield


def _watch(ranks: Ranks, launcher: int | None, signals: int) -> None:
    stop, asked_at = 0, 0.0
    while True:
        if select.select([signals], [], [], INTERVAL)[0]:
            if not (received := os.read(signals, 1)):
                return
            if not stop and received[0] in STOP_SIGNALS:
                stop, asked_at = received[0], time.monotonic()
        if launcher and os.getppid() != launcher:
            log.warning(f"the launcher of rank {ranks.rank} has died; stopping")
            launcher = None
            os.kill(os.getpid(), signal.SIGTERM)
        since = ranks.waiting_since
        if stop and since and time.monotonic() - max(since, asked_at) > PATIENCE:
            log.warning(
                f"rank {ranks.rank} has waited {PATIENCE:g} s for another that does not answer; "
                "stopping without a new state. Run again to resume from the last one"
            )
            os._exit(128 + stop)
