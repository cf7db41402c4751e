"""Scoring a model on dev or test sets, with the work shared among the ranks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from ..backends import Backend
from ..data.dataset import Split
from ..errors import Stopped
from ..model.file import Model
from ..signals import StopRequest
from ..tasks.base import Evaluation, Share, Task
from .update.ranks import Ranks


def finite_mean(scores: Iterable[float]) -> float | None:
    values = list(scores)
    return sum(values) / len(values) if values and math.isfinite(sum(values)) else None


@dataclass
class Validator:
    task: Task
    backend: Backend
    ranks: Ranks
    stop: StopRequest

    def evaluate(self, model: Model, split: Split, final: bool) -> Evaluation:
        """A stop signal on any rank abandons the evaluation on all."""
        share = Share(self.ranks.rank, self.ranks.size, self.stop.check)
        was_training = model.network.training
        with self.ranks.together(), self.backend.working(), self.backend.speed_up(model.network):
            try:
                mine = self.task.measure(model, split, self.backend, share, final)
            except Stopped as stopped:
                mine = {"signal": stopped.signal}
        model.network.train(was_training)
        findings = self.ranks.gather(mine)
        if signal := max(each.get("signal", 0) for each in findings):
            raise Stopped(signal)
        return self.task.evaluation(model, split, findings)
