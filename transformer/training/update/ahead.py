"""Keeping a GPU busy: an update's figures are read only once the next update has been launched.

    host     step 1, passes 2, read 1    step 2, passes 3, read 2
    device   passes 1 ......... step 1   passes 2 ......... step 2   passes 3

Only *passes* are ever launched on a guess, and they change nothing but the gradients. So whenever
the training loop has an update's figures, the weights are exactly those after that update, and it
may save, validate or stop. If the guess was wrong, as when fp16's scale has changed, the passes
are run again.
"""

import copy
import time
from dataclasses import dataclass
from typing import NamedTuple

from ...backends.transfers import read_later
from ...config import OptimConfig
from ...runs.progress import Limits, Progress
from ..optim.device_step import DeviceStep
from ..optim.schedule import learning_rate
from .accumulator import Accumulator, Update
from .policy import Verdict
from .rounds import Round


class _Launched(NamedTuple):
    """The passes of an update that the device has been given."""

    start: int
    scale: float
    last_round: Round


@dataclass
class RunAhead:
    """Makes updates under the plain policy, which needs no figures to know where one ends."""

    accumulator: Accumulator
    device_step: DeviceStep
    optim: OptimConfig
    limits: Limits
    _launched: _Launched | None = None
    _read_at: float | None = None

    def update(self, progress: Progress, scale: float, paused_until: float) -> Update:
        """Return the figures of the next update, which is applied by then if they are finite.

        Args:
            progress: The run before this update.
            scale: The loss scale.
            paused_until: When the loop last ended work that does not count as training time.

        Raises:
            Stopped: After a signal to any rank. Nothing but the gradients has changed.
        """
        ranks = self.accumulator.ranks
        executor = self.accumulator.worker.executor
        # The device works while the loop reports, so an update's time runs from read to read.
        began = max(self._read_at or time.monotonic(), paused_until)
        last_round, seconds = self._complete_passes(progress.position, scale, began)

        ranks.sum(executor.loss_sums)  # so that all ranks skip, or none
        divisor = self.accumulator.divisor(last_round, scale)
        # On a copy, as the update may yet be skipped.
        lr = learning_rate(
            self.optim,
            self.limits,
            copy.copy(progress),
            last_round.after,
            progress.seconds + seconds,
        )
        self.device_step.launch(progress.updates + 1, lr, divisor)
        read_figures = read_later(self.device_step.figures)

        self._launched = None
        if last_round.after != self.limits.position:
            self._launched = self._launch(last_round.after, scale)
        with ranks.communicating():
            norm, *losses = read_figures()
        self._read_at = time.monotonic()

        tokens = last_round.tokens
        named_sums = zip(executor.objective.names, losses, strict=True)
        return Update(
            batches=len(last_round.all_positions),
            after=last_round.after,
            tokens=tokens,
            seconds=float(ranks.gather_numbers(self._read_at - began).max()),
            loss=sum(losses) / tokens,
            divisor=divisor,
            grad_norm=norm / divisor,
            verdict=Verdict(),
            named_losses={name: total / tokens for name, total in named_sums},
            applied_lr=lr,
        )

    def _complete_passes(self, start: int, scale: float, began: float) -> tuple[Round, float]:
        """See that all ranks have launched all passes. Return the last round and the time."""
        launched = self._launched
        if launched is None or (launched.start, launched.scale) != (start, scale):
            launched = self._launch(start, scale)
        while True:
            failed, seconds = self.accumulator.exchange_status(time.monotonic() - began)
            if not failed:
                return launched.last_round, seconds
            self.accumulator.prepare_retry()
            last_round, _ = self.accumulator.attempt(start, self.limits.position, scale)
            launched = _Launched(start, scale, last_round)

    def _launch(self, start: int, scale: float) -> _Launched:
        """Launch an update's passes. The worker holds back any trouble until it is asked."""
        self.accumulator.worker.passes.begin_update()
        last_round, _ = self.accumulator.attempt(start, self.limits.position, scale)
        return _Launched(start, scale, last_round)
