"""Translating the lines of concurrent requests together."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from ..log import WarningCounter
from ..translation.translator import Translator

PAUSE_SECONDS = 0.002  # without a new request, after which a batch starts
MOST_PAUSES = 15
MOST_LINES = 512  # of a batch, unless one request has more


@dataclass(eq=False)
class Job:
    translator: Translator
    lines: Sequence[str]
    options: dict[str, Any]
    texts: list[list[str]] = field(default_factory=list)  # for each line, the best first
    warnings: list[str] = field(default_factory=list)
    error: Exception | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)


class _ToJobs(WarningCounter):
    """Gives each warning to the request that it is about."""

    def __init__(self, owners: list[Job]) -> None:
        self._owners = owners

    def add(self, problem: str, *lines: int, message: str = "") -> None:
        for line in lines:
            if (warning := f"a line {problem}") not in self._owners[line - 1].warnings:
                self._owners[line - 1].warnings.append(warning)


class Batcher:
    """One batch at a time, as it has all the cores or the card."""

    def __init__(self) -> None:
        self.waiting: list[Job] = []
        self._worker: asyncio.Task[None] | None = None
        self._batches: SimpleQueue[tuple[list[Job], Future[None]] | None] = SimpleQueue()

    def translate_until_closed(self) -> None:
        """For the thread that loaded the models, while the event loop has another.

        In a second thread, torch would start a second team of helpers, and each would be slower.
        """
        while batch := self._batches.get():
            jobs, done = batch
            if done.set_running_or_notify_cancel():
                _translate(jobs)
                done.set_result(None)

    def close(self) -> None:
        self._batches.put(None)

    async def run(self, job: Job) -> None:
        self.waiting.append(job)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        await job.done.wait()
        if job.error:
            raise job.error

    async def _work(self) -> None:
        while self.waiting:
            # The clients of the last batch are about to ask again.
            for _ in range(MOST_PAUSES):
                before = len(self.waiting)
                await asyncio.sleep(PAUSE_SECONDS)
                if len(self.waiting) == before:
                    break
            jobs, done = self._next_batch(), Future[None]()
            self._batches.put((jobs, done))
            await asyncio.wrap_future(done)
            for job in jobs:
                job.done.set()

    def _next_batch(self) -> list[Job]:
        """The oldest job, and those that can go with it."""
        first, *others = self.waiting
        jobs, lines, self.waiting = [first], len(first.lines), []
        for job in others:
            alike = job.translator is first.translator and job.options == first.options
            if alike and lines + len(job.lines) <= MOST_LINES:
                jobs.append(job)
                lines += len(job.lines)
            else:
                self.waiting.append(job)
        return jobs


def _translate(jobs: list[Job]) -> None:
    first, owners = jobs[0], [job for job in jobs for _ in job.lines]
    lines = [line for job in jobs for line in job.lines]
    try:
        found = first.translator.search(lines, warnings=_ToJobs(owners), **first.options)
    except Exception as error:  # whatever it is, only the request that caused it may fail
        if len(jobs) == 1:
            first.error = error
        for job in jobs if len(jobs) > 1 else ():
            _translate([job])
        return
    for job, translations in zip(owners, found, strict=True):
        job.texts.append([each.text for each in translations])
