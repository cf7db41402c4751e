"""How far a run has come, and how that compares with its limits."""

import math
from dataclasses import dataclass, field

from ..config import Config


@dataclass
class Progress:
    updates: int = 0
    position: int = 0  # batches taken from the stream, discarded and skipped ones included
    tokens: int = 0  # their target tokens
    seconds: float = 0.0  # spent on them; validation and saving do not count
    skips_in_a_row: int = 0
    discards_in_a_row: int = 0
    # (updates, position, seconds) when warm-up ended
    warm_at: tuple[int, int, float] | None = None
    # (updates, merit, loss) at each validation; more merit is better, and None is not a number
    validations: list[tuple[int, float | None, float | None]] = field(default_factory=list)
    validated_position: int = 0
    concluded_position: int | None = None  # where the run last reached a limit and was scored

    def ranking(self) -> list[int]:
        """The validated updates, best first. Ties, as at BLEU 0, go by loss and then by age."""
        scored = [
            (-merit, math.inf if loss is None else round(loss, 4), update)
            for update, merit, loss in self.validations
            if merit is not None
        ]
        unscored = [update for update, merit, _ in self.validations if merit is None]
        return [update for *_, update in sorted(scored)] + unscored[::-1]

    @property
    def validated_update(self) -> int:
        return self.validations[-1][0] if self.validations else 0

    @property
    def stale_validations(self) -> int:
        best = self.ranking()[:1]
        return sum(update > best[0] for update, *_ in self.validations)


class Limits:
    def __init__(self, config: Config, epoch_batches: int) -> None:
        train, self.epoch_batches = config.train, epoch_batches
        self.updates, self.epochs, self.minutes = (
            train.max_updates,
            train.epoch_limit,
            train.max_minutes,
        )
        self.position = self.epochs * epoch_batches if self.epochs else None
        self.patience, self.validate_every = config.validation.patience, train.validate_every

    def __str__(self) -> str:
        limits = {"updates": self.updates, "epochs": self.epochs, "minutes": self.minutes}
        return " or ".join(f"{value:,} {unit}" for unit, value in limits.items() if value)

    def epoch(self, position: int) -> int:
        """The epoch, from 1, of the batch just before `position`."""
        return max(0, position - 1) // self.epoch_batches + 1

    def share(self, updates: int, position: int, seconds: float) -> float:
        """How much of the run is over. The clock counts only if nothing repeatable limits it."""
        shares = [updates / self.updates] if self.updates else []
        shares += [position / self.position] if self.position else []
        return min(1.0, max(shares) if shares else seconds / 60 / (self.minutes or 1))

    def reached(self, progress: Progress) -> str | None:
        """The setting that ends the run here, if one does."""
        if self.updates and progress.updates >= self.updates:
            return f"train.max_updates={self.updates}"
        if self.position and progress.position >= self.position:
            return f"train.max_epochs={self.epochs}"
        if self.minutes and progress.seconds >= 60 * self.minutes:
            return f"train.max_minutes={self.minutes:g}"
        if self.patience and progress.stale_validations >= self.patience:
            return f"validation.patience={self.patience}"
        return None

    def validation_due(self, progress: Progress) -> bool:
        if progress.updates == progress.validated_update:
            return False
        if self.reached(progress):
            return True
        if self.validate_every:
            return progress.updates % self.validate_every == 0
        positions = progress.position, progress.validated_position
        return positions[0] // self.epoch_batches > positions[1] // self.epoch_batches
