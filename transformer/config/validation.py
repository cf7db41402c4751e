"""The section `validation`."""

from typing import Literal

from .base import Count, Section


class ValidationConfig(Section):
    """How dev sets are scored, and which score chooses the best model."""

    metric: str = "bleu"
    patience: Count | None = None
    beam: Count = 1
    tokenize: str | None = None
    precision: Literal["fp32", "tf32", "bf16", "fp16"] = "fp32"
