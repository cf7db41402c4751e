"""The training loop: accumulate an update, apply it, and save or validate when that is due."""

import time
from dataclasses import asdict, dataclass, field, replace
from typing import Protocol

from ..config import Config, Inheritance
from ..data.dataset import DataSet
from ..errors import RunError, Stopped
from ..model.file import Model, load_model
from ..model.info import ModelInfo
from ..runs.advice import advice, no_gain_warning
from ..runs.folder import RunFolder
from ..runs.progress import Limits, Progress
from ..storage import hdf5
from ..tasks.base import Evaluation, Task
from .base_weights import BaseWeights
from .optim.learner import Learner
from .optim.schedule import learning_rate
from .periodic import PeriodicRunner
from .report import Reporter
from .update.accumulator import Accumulator, Update
from .update.ahead import RunAhead
from .update.policy import Policy
from .update.ranks import Ranks
from .validation import Validator

FINAL_SKIPS_THAT_FAIL = 3  # a run that ends with so many in a row has diverged


class Stateful(Protocol):
    """A part of the trainer that writes its own share of a state, and reads it back."""

    def save(self, file: hdf5.Writer) -> None: ...

    def restore(self, file: hdf5.Reader) -> None: ...


@dataclass
class Trainer:
    """Runs a run from where `progress` stands to its limit. Every rank has one, and all go in step.

    `assembly.assemble` builds it. Only the leading rank writes, and only its `reporter` reports.
    """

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
    ahead: RunAhead | None = None
    _saved_at: float = field(default_factory=time.monotonic)

    @property
    def task(self) -> Task:
        return self.validator.task

    @property
    def finished(self) -> bool:
        """Whether the run stands at a limit, and has been scored there."""
        return self.progress.concluded and bool(self.limits.reached(self.progress))

    def run(self) -> None:
        """Train to the end, or until a signal, which raises `Stopped` once a state is saved."""
        try:
            self.validate_if_due()
            while not self.limits.reached(self.progress):
                self.periodic.run_due(self.learner.network, self.progress.updates, self.reporter)
                update = self.accumulate()
                if update.accepted:
                    self.step(update)
                elif update.finite:
                    self.discard(update)
                else:
                    self.skip(update)
                self.save_if_due(stepped=update.accepted)
                self.validate_if_due()
            self.conclude()
        except Stopped:
            # Whatever was under way has been dropped whole, so this state resumes exactly.
            if not self.progress.skips_in_a_row:
                self.save()
            self.reporter.info(f"stopping at update {self.progress.updates:,}; run again to resume")
            raise

    # Updates

    def accumulate(self) -> Update:
        """Compute the gradient of the next update. If the host runs ahead, also apply it."""
        scale = self.learner.scaler.scale
        if self.ahead:
            return self.ahead.update(self.progress, scale, paused_until=self._saved_at)
        return self.accumulator.accumulate(self.progress.position, self.limits.position, scale)

    def step(self, update: Update) -> None:
        """Count an update, and apply its gradient unless the device has done so already."""
        began = time.perf_counter()
        progress = self.progress
        seconds = progress.seconds + update.seconds
        lr = learning_rate(self.config.optim, self.limits, progress, update.after, seconds)
        lr *= self.policy.rate_factor(update.tokens)
        progress.updates += 1
        progress.skips_in_a_row = 0
        progress.discards_in_a_row = 0
        if update.applied_lr is not None:
            self.learner.scaler.succeeded()
            self._advance("update", update, update.applied_lr)
            return
        self.learner.step(progress.updates, lr, update.divisor, update.grad_norm)
        step_seconds = self._longest_on_any_rank(time.perf_counter() - began)
        self._advance("update", replace(update, seconds=update.seconds + step_seconds), lr)

    def discard(self, update: Update) -> None:
        """Pass over an update that the policy refused, and stop if it refuses all."""
        self.progress.discards_in_a_row += 1
        self._advance("discard", update)
        discards = self.progress.discards_in_a_row
        if discards < self.config.gate.max_discards:
            return
        if self.config.gate.enabled:
            raise RunError(
                f"the gate discarded {discards} updates in a row; "
                "start a run with a higher gate.max_angle or train.batch_tokens"
            )
        raise RunError(
            f"train.policy={self.config.train.policy} discarded {discards} updates in a row; "
            "gate.max_discards allows more"
        )

    def skip(self, update: Update) -> None:
        """Pass over an update that is not finite, and stop if the run has diverged."""
        self._advance("skip", update)
        scaler = self.learner.scaler
        if scaler.back_off():
            self.reporter.info(f"fp16 overflow; skipping the update, loss scale {scaler.scale:g}")
            return
        progress = self.progress
        progress.skips_in_a_row += 1
        self.reporter.warning(
            f"non-finite loss or gradient; skipping update {progress.updates + 1}"
        )
        if progress.skips_in_a_row >= self.config.train.max_skips:
            raise self._diverged(f"{progress.skips_in_a_row} updates in a row were not finite")

    def _advance(self, event: str, update: Update, lr: float | None = None) -> None:
        """Move past an update's batches, whatever became of it, and report it."""
        self.progress.position = update.after
        self.progress.tokens += update.tokens
        self.progress.seconds += update.seconds
        self.reporter.update(event, update, self.progress, lr)

    def _longest_on_any_rank(self, seconds: float) -> float:
        """Agree on a duration: the clock can end the run, set the rate and call for a state."""
        return float(self.ranks.gather_numbers(seconds).max())

    def _diverged(self, sign: str) -> RunError:
        remedy = "start again with a lower optim.lr"
        if self.folder.resume_point():
            remedy = (
                "its last good state and models are kept. With another --out, "
                f"train.fork_from={self.folder.path} and a lower optim.lr go on from there"
            )
        return RunError(f"training has diverged: {sign}; {remedy}")

    # Validation

    def model(self) -> Model:
        """Return the model to validate and to save, which has the averaged weights."""
        update = self.progress.updates
        facts = {"update": update, "merit": self.progress.score_at(update)}
        return self.task.trained_model(
            self.learner.average.network, self.info.model_copy(update=facts)
        )

    def validate_if_due(self) -> None:
        """Score the dev sets and save, which makes this the best model if it is."""
        progress = self.progress
        if not self.limits.validation_due(progress):
            return
        self.reporter.summarize(progress)
        if policy_summary := self.policy.summary():
            self.reporter.info(policy_summary)
        evaluations = self._evaluate("dev", self.model())
        progress.validations.append(self.validator.mean(progress.updates, evaluations))
        progress.validated_position = progress.position
        self.save()

    def conclude(self) -> None:
        """Score the best model on the test sets, and mark the run as finished."""
        progress = self.progress
        skips = progress.skips_in_a_row
        if skips >= FINAL_SKIPS_THAT_FAIL or (skips and not progress.updates):
            raise self._diverged(f"its last {skips} updates were not finite")
        if not progress.updates:
            raise RunError("every update was discarded or skipped, so nothing was learned")
        if self.data.held_out("test"):
            with self.ranks.together():
                best_model = load_model(self.folder.best)
            self._evaluate("test", best_model)
        progress.concluded_position = progress.position
        self.save()
        self._advise()
        self.reporter.info(
            f"finished at {self.limits.reached(progress)}; "
            f"the best model is {self.folder.best}, from update {progress.best_update:,}"
        )

    def _advise(self) -> None:
        """Say what the validations suggest for another run."""
        progress = self.progress
        if progress.best_update == 0:
            self.reporter.warning(no_gain_warning(progress, self.config.validation.metric))
            return
        has_dropout = "dropout" in self.learner.network.settings.dropout_settings()
        suggestion = advice(progress, self.limits.length_setting(progress), has_dropout)
        if suggestion:
            self.reporter.info(suggestion)

    def _evaluate(self, kind: str, model: Model) -> list[Evaluation]:
        """Score and report the `dev` or the `test` sets."""
        final = kind == "test"
        # Nothing is reported until every set is done, so that a stop leaves no row behind.
        splits = self.data.held_out(kind)
        evaluations = [self.validator.evaluate(model, split, final) for split in splits]
        event = "test" if final else "validation"
        with self.ranks.together():
            for evaluation in evaluations:
                self.reporter.evaluation(event, evaluation, model.info.update, self.progress)
                if self.ranks.leads:
                    self.folder.write_hypotheses(evaluation.name, evaluation.hypotheses)
        return evaluations

    # States

    def save_if_due(self, stepped: bool) -> None:
        """Save every `train.save_every` updates, and every `train.save_minutes`."""
        train = self.config.train
        if stepped and train.save_every and self.progress.updates % train.save_every == 0:
            self.save()
            return
        seconds_unsaved = self._longest_on_any_rank(time.monotonic() - self._saved_at)
        if seconds_unsaved > 60 * train.save_minutes and not self.progress.skips_in_a_row:
            self.save()

    def save(self) -> None:
        """Write a state, and then the model files that go with it."""
        if not self.learner.is_finite():
            raise self._diverged("its weights are no longer finite")
        with self.ranks.together():
            if self.ranks.leads:
                self._write_state()
                self.publish()
        self._saved_at = time.monotonic()

    def publish(self) -> None:
        """Bring the model files up to date with the newest state, and delete old states."""
        self.folder.publish(self.model(), self.progress, self.config)
        self.folder.rotate_states(self.config.train.keep_states)

    def restore(self, state: hdf5.Reader) -> None:
        """Go back to a state, whose network this trainer was built around."""
        with hdf5.interpreting(state.path):
            for part in self._stateful_parts():
                part.restore(state)
            if state.meta["policy"] is not None:  # a fork may have another policy than its origin
                self.policy.restore(state.meta["policy"])
            self.progress = Progress(**state.meta["progress"])

    def _write_state(self) -> None:
        self.folder.check_held()
        self.base.store_once(self.learner.network, self.folder.base)
        with hdf5.create(self.folder.state(self.progress.updates), "state") as file:
            for part in self._stateful_parts():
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

    def _stateful_parts(self) -> list[Stateful]:
        parts: list[Stateful] = [self.learner, self.base, self.periodic]
        if self.accumulator.scheduler.selection:
            parts.append(self.accumulator.scheduler.selection)
        return parts
