"""The training loop."""

import time
from dataclasses import asdict, dataclass, field, replace

from ..config import Config, Inheritance
from ..data.dataset import DataSet
from ..errors import RunError, Stopped
from ..model.file import Model, ModelInfo, load_model
from ..runs.advice import advice
from ..runs.folder import RunFolder
from ..runs.progress import Limits, Progress
from ..storage import hdf5
from ..tasks.base import Evaluation
from .base_weights import BaseWeights
from .optim.learner import Learner
from .optim.schedule import learning_rate
from .periodic import PeriodicRunner
from .report import Reporter
from .update.accumulator import Accumulator, Update
from .update.policy import Policy
from .update.ranks import Ranks
from .update.selection import Selection
from .validation import Validator, finite_mean

SKIPS_THAT_SPOIL_THE_END = 3


@dataclass
class Trainer:
    config: Config
    inheritance: Inheritance
    data: DataSet
    folder: RunFolder
    info: ModelInfo
    learner: Learner
    policy: Policy
    accumulator: Accumulator
    validator: Validator
    limits: Limits
    progress: Progress
    ranks: Ranks
    reporter: Reporter
    periodic: PeriodicRunner
    base: BaseWeights = field(default_factory=BaseWeights)
    _saved_at: float = field(default_factory=time.monotonic)

    def run(self) -> None:
        try:
            while True:
                if self.limits.validation_due(self.progress):
                    self.validate()
                if self.limits.reached(self.progress):
                    break
                self.periodic.run_due(self.learner.network, self.progress.updates, self.reporter)
                update = self.accumulator.accumulate(
                    self.progress.position, self.limits.position, self.learner.scaler.scale
                )
                if not update.finite:
                    self.skip(update)
                elif update.verdict.accepted:
                    self.step(update)
                else:
                    self.discard(update)
                if self.save_due(stepped=update.finite and update.verdict.accepted):
                    self.save()
            self.conclude()
        except Stopped:
            # Whatever was under way has been dropped whole, so this state resumes exactly.
            if not self.progress.skips_in_a_row:
                self.save()
            self.reporter.info(f"stopping at update {self.progress.updates:,}; run again to resume")
            raise

    def step(self, update: Update) -> None:
        progress, began = self.progress, time.perf_counter()
        position, seconds = update.after, progress.seconds + update.seconds
        lr = learning_rate(self.config.optim, self.limits, progress, position, seconds)
        progress.updates += 1
        progress.skips_in_a_row = progress.discards_in_a_row = 0
        self.learner.step(progress.updates, lr, update.divisor, update.grad_norm)
        # All ranks must keep the same time, as it can end the run and set the learning rate.
        stepping = float(self.ranks.gather_numbers(time.perf_counter() - began).max())
        self.count("update", replace(update, seconds=update.seconds + stepping), lr=lr)

    def discard(self, update: Update) -> None:
        self.progress.discards_in_a_row += 1
        self.count("discard", update)
        if self.progress.discards_in_a_row >= self.config.gate.max_discards:
            raise RunError(
                f"the gate discarded {self.progress.discards_in_a_row} updates in a row; "
                "start a run with a higher gate.max_angle or train.batch_tokens"
                if self.config.gate.enabled
                else f"train.policy={self.config.train.policy} discarded "
                f"{self.progress.discards_in_a_row} updates in a row; gate.max_discards allows more"
            )

    def skip(self, update: Update) -> None:
        progress, scaler = self.progress, self.learner.scaler
        self.count("skip", update)
        if scaler.back_off():
            self.reporter.info(f"fp16 overflow; skipping the update, loss scale {scaler.scale:g}")
            return
        progress.skips_in_a_row += 1
        self.reporter.warning(
            f"non-finite loss or gradient; skipping update {progress.updates + 1}"
        )
        if progress.skips_in_a_row >= self.config.train.max_skips:
            raise self.diverged(f"{progress.skips_in_a_row} updates in a row were not finite")

    def count(self, event: str, update: Update, **more: float) -> None:
        self.progress.position = update.after
        self.progress.tokens += update.tokens
        self.progress.seconds += update.seconds
        self.reporter.update(event, update, self.progress, **more)

    def diverged(self, sign: str) -> RunError:
        return RunError(
            f"training has diverged: {sign}. The last good state and models in {self.folder.path} "
            "are kept; start another run with a lower optim.lr, from train.init_from if you like"
        )

    def validate(self) -> None:
        progress = self.progress
        self.reporter.summarize(progress)
        if summary := self.policy.summary():
            self.reporter.info(summary)
        evaluations = self.evaluate("dev", self.model())
        merit = finite_mean(map(self.validator.task.score, evaluations))
        loss = finite_mean(evaluation.scores["loss"] for evaluation in evaluations)
        progress.validations.append((progress.updates, merit, loss))
        progress.validated_position = progress.position
        self.save()

    def conclude(self) -> None:
        """Score the best model on the test sets, and mark the run as finished."""
        progress = self.progress
        if progress.skips_in_a_row >= (SKIPS_THAT_SPOIL_THE_END if progress.updates else 1):
            raise self.diverged(f"its last {progress.skips_in_a_row} updates were not finite")
        if not progress.updates:
            raise RunError("every update was discarded or skipped, so there is no model")
        if self.data.held_out("test"):
            with self.ranks.together():
                best = load_model(self.folder.best)
            self.evaluate("test", best)
        progress.concluded_position = progress.position
        self.save()
        if suggestion := advice(progress):
            self.reporter.info(suggestion)
        self.reporter.info(
            f"finished at {self.limits.reached(progress)}; "
            f"the best model is {self.folder.best}, from update {progress.ranking()[0]:,}"
        )

    def evaluate(self, kind: str, model: Model) -> list[Evaluation]:
        """Nothing is reported until every set is done, so that a stop leaves no row behind."""
        splits, final = self.data.held_out(kind), kind == "test"
        evaluations = [self.validator.evaluate(model, split, final) for split in splits]
        event = "validation" if kind == "dev" else kind
        with self.ranks.together():
            for evaluation in evaluations:
                self.reporter.evaluation(event, evaluation, model.info.update, self.progress)
                if self.ranks.leads:
                    self.folder.write_hypotheses(evaluation.name, evaluation.hypotheses)
        return evaluations

    def model(self) -> Model:
        update = self.progress.updates
        score = next((merit for at, merit, _ in self.progress.validations if at == update), None)
        info = self.info.model_copy(update={"update": update, "merit": score})
        return self.validator.task.trained_model(self.learner.average.network, info)

    def stateful_parts(self) -> list[Learner | BaseWeights | Selection | PeriodicRunner]:
        parts = self.learner, self.base, self.accumulator.scheduler.selection, self.periodic
        return [part for part in parts if part]

    def save_due(self, stepped: bool) -> bool:
        train = self.config.train
        if stepped and train.save_every and self.progress.updates % train.save_every == 0:
            return True
        waited = float(self.ranks.gather_numbers(time.monotonic() - self._saved_at).max())
        return waited > 60 * train.save_minutes and not self.progress.skips_in_a_row

    def save(self) -> None:
        if not self.learner.is_finite():
            raise self.diverged("its weights are no longer finite")
        with self.ranks.together():
            if self.ranks.leads:
                self.folder.check_held()
                self.base.store_once(self.learner.network, self.folder.base)
                with hdf5.create(self.folder.state(self.progress.updates), "state") as file:
                    for part in self.stateful_parts():
                        part.save(file)
                    file.meta |= {
                        "config": self.config.model_dump(mode="json"),
                        "inheritance": asdict(self.inheritance),
                        "data": self.data.identity(),
                        "info": self.info.model_dump(mode="json"),
                        "progress": asdict(self.progress),
                        "policy": self.policy.state(),
                        "pass_tokens": self.accumulator.worker.passes.state(),
                        "metrics_bytes": self.reporter.commit(),
                    }
                self.publish()
        self._saved_at = time.monotonic()

    def restore(self, state: hdf5.Reader) -> None:
        with hdf5.interpreting(state.path):
            for part in self.stateful_parts():
                part.restore(state)
            self.policy.restore(state.meta["policy"])
            self.progress = Progress(**state.meta["progress"])

    def publish(self) -> None:
        self.folder.publish(self.model(), self.progress, self.config.train)
        self.folder.rotate_states(self.config.train.keep_states)
