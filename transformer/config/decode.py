"""The section `decode`."""

from typing import Self

from pydantic import Field, model_validator

from .base import Count, Natural, NonNegative, Positive, Section


class DecodeConfig(Section):
    """The decoding defaults that a model file carries."""

    beam: Count = 5
    length_penalty: NonNegative = 1.0
    min_length: Natural = 0
    max_length: Count | None = None
    max_length_ratio: Positive = 2.0
    no_repeat_ngram: Natural = 0
    rules: list[str] = Field(default=[])

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_length is not None and self.min_length > self.max_length:
            raise ValueError(
                f"the minimum length ({self.min_length}) is above the maximum ({self.max_length})"
            )
        return self
