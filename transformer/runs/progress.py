"""How far a run has come, and how that compares with its limits."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from ..config import Config


class Validation(NamedTuple):
    """The means over the dev sets at one update. None stands for no set, or no finite value."""

    update: int
    score: float | None  # the validation metric, signed so that higher is better
    loss: float | None


@dataclass
class Progress:
    """A run's counters. Each state stores them, under these names."""

    updates: int = 0
    position: int = 0  # batches taken from the stream, discarded and skipped ones included
    tokens: int = 0  # their target tokens
    seconds: float = 0.0  # spent on them; validation and saving do not count
    skips_in_a_row: int = 0
    discards_in_a_row: int = 0
    # (updates, position, seconds) when warm-up ended
    warm_at: tuple[int, int, float] | None = None
    validations: list[Validation] = field(default_factory=list)
    validated_position: int = 0
    concluded_position: int | None = None  # where the run last reached a limit and was scored

    def __post_init__(self) -> None:
        self.validations = [Validation(*values) for values in self.validations]  # lists, in JSON

    def ranking(self) -> list[int]:
        """Return the validated updates, best first.

        Ties, as at BLEU 0, go to the lower loss and then to the earlier update. Those without a
        score come last, the latest first.
        """
        scored = []
        unscored = []
        for update, score, loss in self.validations:
            if score is None:
                unscored.append(update)
            else:
                scored.append((-score, math.inf if loss is None else round(loss, 4), update))
        return [update for *_, update in sorted(scored)] + unscored[::-1]

    def score_at(self, update: int) -> float | None:
        """Return the validation score of an update, if it has one."""
        scores = {validation.update: validation.score for validation in self.validations}
        return scores.get(update)

    @property
    def best_update(self) -> int | None:
        """The update that gave the best model. None before the first validation."""
        return self.ranking()[0] if self.validations else None

    @property
    def validated_update(self) -> int:
        """The update of the latest validation."""
        return self.validations[-1].update if self.validations else 0

    @property
    def stale_validations(self) -> int:
        """How many validations have followed the best one."""
        best_update = self.best_update or 0
        return sum(validation.update > best_update for validation in self.validations)

    @property
    def concluded(self) -> bool:
        """Whether the run has ended at a limit, and has not gone on since."""
        return self.concluded_position == self.position


class Limits:
    """When a run ends, and when it validates.

    Args:
        config: The run's settings.
        epoch_batches: The positions of the stream that make an epoch.
        validates_start: Whether the model is validated before its first update.
    """

    def __init__(self, config: Config, epoch_batches: int, validates_start: bool = False) -> None:
        self.validates_start = validates_start
        self.epoch_batches = epoch_batches
        self.updates = config.train.max_updates
        self.epochs = config.train.epoch_limit
        self.minutes = config.train.max_minutes
        self.position = (
            self.epochs * epoch_batches if self.epochs else None
        )  # at the last epoch's end
        self.patience = config.validation.patience
        self.validate_every = config.train.validate_every

    def __str__(self) -> str:
        limits = {"updates": self.updates, "epochs": self.epochs, "minutes": self.minutes}
        return " or ".join(f"{value:,} {unit}" for unit, value in limits.items() if value)

    def epoch(self, position: int) -> int:
        """Return the epoch, counted from 1, of the batch just before `position`."""
        return max(0, position - 1) // self.epoch_batches + 1

    def share(self, updates: int, position: int, seconds: float) -> float:
        """Return how much of the run is over, from 0 to 1.

        The clock counts only if nothing else limits the run, as it is not repeatable.
        """
        shares = []
        if self.updates:
            shares.append(updates / self.updates)
        if self.position:
            shares.append(position / self.position)
        if not shares:
            shares.append(seconds / 60 / (self.minutes or 1))
        return min(1.0, max(shares))

    def reached(self, progress: Progress) -> str | None:
        """Return the setting that ends the run here, as `KEY=VALUE`, if one does."""
        if self.updates and progress.updates >= self.updates:
            return f"train.max_updates={self.updates}"
        if self.position and progress.position >= self.position:
            return f"train.max_epochs={self.epochs}"
        if self.minutes and progress.seconds >= 60 * self.minutes:
            return f"train.max_minutes={self.minutes:g}"
        if self.patience and progress.stale_validations >= self.patience:
            return f"validation.patience={self.patience}"
        return None

    def length_setting(self, progress: Progress) -> str:
        """Return the key of the limit that the run has reached or, after patience, came nearest."""
        shares = {
            "train.max_updates": progress.updates / (self.updates or math.inf),
            "train.max_epochs": progress.position / (self.position or math.inf),
            "train.max_minutes": progress.seconds / 60 / (self.minutes or math.inf),
        }
        return max(shares, key=shares.__getitem__)

    def validation_due(self, progress: Progress) -> bool:
        """Return whether to validate before the next update."""
        if not progress.position:
            return self.validates_start and not progress.validations
        if progress.updates == progress.validated_update:
            return False
        if self.reached(progress):
            return True
        if self.validate_every:
            return progress.updates % self.validate_every == 0
        epochs_done = progress.position // self.epoch_batches
        return epochs_done > progress.validated_position // self.epoch_batches
