"""The section `gate`."""

from typing import Annotated

from pydantic import Field

from .base import Count, Positive, Section


class GateConfig(Section):
    """When the gradient's direction ends an update. See docs/gate.md."""

    enabled: bool = False
    alpha: Annotated[float, Field(ge=1)] = 1.1
    patience: Count = 3
    max_angle: Annotated[float, Field(gt=0, le=180)] = 90 / 1.1
    half_life: Positive = 50.0
    max_discards: Count = 100
