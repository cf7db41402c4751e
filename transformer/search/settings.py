"""The options of a search, and the chooser and rules that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from .. import registry
from ..backends import Backend
from ..config import Count, DecodeConfig, Positive, Seed
from ..text.vocabulary import Vocabulary
from .choosers import Beam, Sampler
from .rules import Forced, Limits, MinLength, Never, NoRepeat, NotBlank, Registered
from .search import Chooser, Rule

LENGTH_ALLOWANCE = 16  # tokens beyond `max_length_ratio` times the source's


@dataclass(frozen=True)
class Request:
    """One sentence to search for."""

    sources: list[list[int]]
    prefix: list[int]
    limit: int  # the most tokens before the end, prefix included
    key: tuple[int, ...]  # seeds its sampling, whatever batch it is in


class SearchSettings(DecodeConfig):
    nbest: Count = 1
    sample: bool = False
    temperature: Positive = 1.0
    top_k: Count | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    seed: Seed = 1
    batch_tokens: Count | None = None

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        if not self.sample and (self.temperature != 1 or self.top_k or self.top_p != 1):
            raise ValueError("--temperature, --top-k and --top-p need --sample")
        if not self.sample and self.nbest > self.beam:
            raise ValueError(f"--nbest {self.nbest} needs --beam {self.nbest} or more")
        for name in self.rules:
            registry.lookup("rule", name)
        return self

    @property
    def width(self) -> int:
        return 1 if self.sample else self.beam

    def limit(self, source_tokens: int, prefix_tokens: int) -> int:
        natural = int(self.max_length_ratio * source_tokens) + LENGTH_ALLOWANCE + prefix_tokens
        return max(self.max_length or natural, self.min_length, prefix_tokens)

    def chooser(self, requests: Sequence[Request], backend: Backend) -> Chooser:
        if not self.sample:
            return Beam(backend, self.beam)
        generators = [np.random.default_rng([self.seed, *each.key]) for each in requests]
        return Sampler(backend, generators, self.temperature, self.top_k, self.top_p)

    def rules_for(
        self, requests: Sequence[Request], target: Vocabulary, blank: Tensor, backend: Backend
    ) -> list[Rule]:
        limits = Limits([request.limit for request in requests], backend)
        free: list[Rule] = [
            Never(backend.send(torch.tensor(target.unwritable, dtype=torch.long))),
            MinLength(self.min_length, target.end),
            NoRepeat(self.no_repeat_ngram),
            NotBlank(blank, limits, target.end),
            *(Registered(registry.lookup("rule", name), target.pieces) for name in self.rules),
        ]
        prefixes = [request.prefix for request in requests]
        return [Forced(prefixes, limits, target.end, free, backend)]
