"""The section `gate`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .base import Count, Positive, Section

CAP_RATIO = 16  # of the largest gated update to the size that a preset was tuned for
PUBLISHED_SETTINGS = ("alpha", "patience", "max_angle")


class GateConfig(Section):
    """When the gradient's direction ends an update. See docs/gate.md."""

    enabled: bool = False
    rule: Literal["noise", "published"] | None = None
    noise_share: Positive = 0.15
    reference_tokens: Count | None = None
    alpha: Annotated[float, Field(ge=1)] = 1.1
    patience: Count = 3
    max_angle: Annotated[float, Field(gt=0, le=180)] = 90 / 1.1
    half_life: Positive = 50.0
    max_discards: Count = 100

    @model_validator(mode="after")
    def _choose_rule(self) -> Self:
        """Give an enabled gate its rule. The published one's settings imply it, without `rule`.

        That is also how a state or a `config.yaml` without this key keeps the rule that it had.
        """
        if self.enabled and not self.rule:
            given = self.model_fields_set
            is_published = "rule" not in given and not given.isdisjoint(PUBLISHED_SETTINGS)
            object.__setattr__(self, "rule", "published" if is_published else "noise")  # frozen
        return self
