"""Scoring a model on dev or test sets, with the work shared among the ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..backends import Backend
from ..data.dataset import Split
from ..errors import Stopped
from ..model.file import Model
from ..runs.progress import Validation
from ..signals import StopRequest
from ..tasks.base import Evaluation, Share, Task
from .update.ranks import Ranks


@dataclass
class Validator:
    """Has the task measure a model on each rank, and gives every rank the combined result."""

    task: Task
    backend: Backend
    ranks: Ranks
    stop: StopRequest

    def evaluate(self, model: Model, split: Split, final: bool) -> Evaluation:
        """Score one set; `final` is true for a test set. A signal to any rank stops all."""
        share = Share(self.ranks.rank, self.ranks.size, self.stop.check)
        was_training = model.network.training
        with self.ranks.together(), self.backend.working(), self.backend.speed_up(model.network):
            try:
                local_measurements = self.task.measure(model, split, self.backend, share, final)
            except Stopped as stopped:
                local_measurements = {"signal": stopped.signal}
        model.network.train(was_training)
        measurements = self.ranks.gather(local_measurements)
        signal = max(of_rank.get("signal", 0) for of_rank in measurements)
        if signal:
            raise Stopped(signal)
        return self.task.evaluation(model, split, measurements)

    def mean(self, update: int, evaluations: Sequence[Evaluation]) -> Validation:
        """Average the score and the loss over the dev sets."""
        score = _finite_mean([self.task.score(evaluation) for evaluation in evaluations])
        loss = _finite_mean([evaluation.scores["loss"] for evaluation in evaluations])
        return Validation(update, score, loss)


def _finite_mean(values: Sequence[float]) -> float | None:
    if not values or not math.isfinite(sum(values)):
        return None
    return sum(values) / len(values)
