"""The section `train`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from .base import Count, Natural, NonNegative, Positive, PositiveShare, Section, Share


class TrainConfig(Section):
    """What an update holds, how long a run lasts, and what it logs and keeps."""

    # Sizes
    batch_tokens: Count | None = None
    update_tokens: Count = 1900
    pack_tokens: Natural | None = None

    # Limits
    max_updates: Count | None = None
    max_epochs: Count | None = None
    max_minutes: Positive | None = None
    default_epochs: Count = 20

    # What is learned
    policy: str = "threshold"
    loss: str = "cross_entropy"
    label_smoothing: Share = 0.1
    consistency: NonNegative = 0.0
    ema_decay: Share = 0.0

    # Which examples, and how they are augmented
    corpus_weights: list[NonNegative] | None = None
    corpus_temperature: Positive | None = None
    direction_temperature: Positive = 2.0
    mono_share: Share = 0.5
    mono_replace: Share = 0.9
    mono_mask: Share = 0.3
    subword_dropout: Share = 0.0
    join_pairs: Share = 0.0
    upper_case: Share = 0.0
    new_words: Share = 0.0
    reverse_epochs: Natural = 0
    select_batches: PositiveShare = 1.0
    review_batches: Annotated[float, Field(ge=0, le=1)] = 0.1

    # Where the run starts
    init_from: str | None = None
    fork_from: str | None = None

    # Logging, validating and saving
    log_every: Count = 1
    validate_every: Count | None = None
    save_every: Count | None = None
    save_minutes: Positive = 3.0
    keep_states: Annotated[int, Field(ge=2)] = 3
    keep_last: Natural = 0
    keep_best: Natural = 0
    max_skips: Count = 20
    tensorboard: bool = False
    loggers: list[str] = Field(default=[])

    # Speed and memory
    compile: bool | None = None
    checkpoint_activations: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.corpus_weights is not None and self.corpus_temperature is not None:
            raise ValueError("set train.corpus_weights or train.corpus_temperature, not both")
        if self.corpus_weights is not None and not any(self.corpus_weights):
            raise ValueError("train.corpus_weights needs a weight above 0")
        if self.consistency and self.loss != "cross_entropy":
            raise ValueError(f"train.consistency needs train.loss=cross_entropy, not {self.loss}")
        return self

    @property
    def epoch_limit(self) -> int | None:
        """The epochs that end the run: `default_epochs` counts only if nothing else ends it."""
        if self.max_updates or self.max_minutes:
            return self.max_epochs
        return self.max_epochs or self.default_epochs
