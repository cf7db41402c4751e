"""Sharing the models among requests, so that a heavy one does not hold up the others.

One thread runs the models, as one batch can use all the cores or the whole card.

- *Short* jobs that wait are translated together, in one batch.
- *Long* jobs take turns, a slice at a time, between those batches.
- Even one sentence can take many seconds. So a batch that has had its turn pauses between two
  steps of its search, and lighter jobs that have come meanwhile are served there.
"""

import threading
import time
from collections import deque
from dataclasses import dataclass

from .jobs import SLICE_WORK, Job, translate_next_slices
from .limits import TooMuchError

TURN_SECONDS = 0.25  # for each job in a batch, after which the batch pauses
MAX_PAUSED = 2  # batches at once, one within the other
MUCH_LIGHTER = 0.25  # the share of a paused job's work that a long job may have, to be let in
BATCH_WORK = 8 * SLICE_WORK  # of short jobs that are translated together
GATHER_SECONDS = 0.002  # without a new request, after which a batch starts
MAX_GATHER_ROUNDS = 15


class _Abandoned(BaseException):
    """Ends a search that nobody waits for. It is no `Exception`, as the search has not failed."""


@dataclass
class _Turn:
    """A batch's time on the models since it began, or since its last pause."""

    jobs: list[Job]
    start: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start

    def charge(self) -> None:
        """Share its time out among its jobs."""
        for job in self.jobs:
            job.seconds_left -= self.seconds / len(self.jobs)


class Scheduler:
    """The jobs that wait, and the order in which they get the models."""

    def __init__(self) -> None:
        self._short: deque[Job] = deque()
        self._long: deque[Job] = deque()
        self._changed = threading.Condition()  # guards the queues
        self._is_closed = False
        self._turns: list[_Turn] = []  # the last one runs, and the others are paused

    @property
    def waiting(self) -> int:
        """How many jobs wait for a turn."""
        return len(self._short) + len(self._long)

    def submit(self, job: Job) -> None:
        """Queue a job, from any thread."""
        with self._changed:
            queue = self._short if job.is_short else self._long
            queue.append(job)
            self._changed.notify()

    def close(self) -> None:
        """Make `run` return once no job is left."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def run(self) -> None:
        """Translate until closed. Call this in the thread that loaded the models.

        In a second thread, torch would start a second team of helpers, and each would be slower.
        """
        while self._wait_for_jobs():
            self._serve_short_jobs()
            self._serve_a_long_job(max_work=float("inf"))

    def _wait_for_jobs(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self.waiting or self._is_closed)
            return self.waiting > 0

    def _serve_short_jobs(self) -> None:
        """Translate the oldest short job, and those that can share a search with it."""
        if not self._short:
            return
        # The clients of the last batch are about to ask again.
        for _ in range(MAX_GATHER_ROUNDS):
            count = len(self._short)
            time.sleep(GATHER_SECONDS)
            if len(self._short) == count:
                break
        with self._changed:
            batch = [self._short.popleft()]
            work = batch[0].work
            for job in list(self._short):
                if job.can_join(batch[0]) and work + job.work <= BATCH_WORK:
                    self._short.remove(job)
                    batch.append(job)
                    work += job.work
        self._translate(batch)

    def _serve_a_long_job(self, max_work: float) -> None:
        """Translate one slice of the first long job that is no heavier than `max_work`."""
        with self._changed:
            job = next((job for job in self._long if job.work <= max_work), None)
            if job is None:
                return
            self._long.remove(job)
        self._translate([job])
        if not job.done.done():
            self.submit(job)

    def _translate(self, jobs: list[Job]) -> None:
        """Translate the next slice of each job. A failure reaches only the job that caused it."""
        jobs = [job for job in jobs if not job.done.cancelled()]
        if not jobs:
            return
        try:
            self._take_turn(jobs)
        except _Abandoned:
            pass
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].fail(error)
            else:
                for job in jobs:
                    self._translate([job])

    def _take_turn(self, jobs: list[Job]) -> None:
        self._turns.append(_Turn(jobs, time.monotonic()))
        try:
            translate_next_slices(jobs, self._between_steps)
        finally:
            self._turns.pop().charge()

    def _between_steps(self) -> None:
        """End the running search if it is in vain, or pause it if its turn is over."""
        turn = self._turns[-1]
        if all(job.done.cancelled() for job in turn.jobs):
            raise _Abandoned
        if turn.seconds > max(job.seconds_left for job in turn.jobs):
            limit = f"{turn.jobs[0].max_seconds:g} seconds"
            raise TooMuchError(f"the text takes the model over {limit}; send it in parts")
        if turn.seconds < TURN_SECONDS * len(turn.jobs) or not self.waiting:
            return
        if len(self._turns) <= MAX_PAUSED:
            turn.charge()
            self._serve_short_jobs()
            if len(self._turns) < MAX_PAUSED:  # so that short jobs can still pause that one
                self._serve_a_long_job(MUCH_LIGHTER * max(job.work for job in turn.jobs))
            turn.start = time.monotonic()
