"""The section `optim`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from .base import NonNegative, Positive, PositiveShare, Section, Share


class OptimConfig(Section):
    """The optimizer and its learning-rate schedule."""

    name: Literal["muon", "adamw", "adam", "rmsprop", "adagrad", "sgd"] = "adamw"
    lr: Positive = 0.001
    warmup: NonNegative = 200
    schedule: Literal["linear", "cosine", "inverse_sqrt", "constant"] = "linear"
    decay_share: PositiveShare = 0.6
    weight_decay: NonNegative = 0.0
    betas: tuple[Share, Share] = (0.9, 0.98)
    eps: Positive = 1e-8
    momentum: Share | None = None
    amsgrad: bool = False
    clip_norm: NonNegative = 1.0
    layer_decay: PositiveShare = 1.0
    lr_multipliers: dict[str, Positive] = Field(default={})
    freeze: list[str] = Field(default=[])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.warmup > 1 and self.warmup % 1:
            raise ValueError("optim.warmup is a whole number of updates, or a share below 1")
        if self.amsgrad and self.name not in ("adam", "adamw"):
            raise ValueError("optim.amsgrad needs optim.name adam or adamw")
        return self
