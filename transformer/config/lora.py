"""The section `lora`."""

from typing import Annotated, Literal

from pydantic import Field

from .base import Positive, Section, Share


class LoraConfig(Section):
    """Low-rank adapters on a frozen pretrained model. A rank of 0 trains all weights."""

    rank: Annotated[int, Field(ge=0, le=4096)] = 0
    alpha: Positive | None = None
    dropout: Share = 0.0
    targets: list[str] = Field(default=[])
    base_precision: Literal["fp32", "bf16"] = "fp32"
