"""The options of a search, and the chooser and rules that they stand for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, model_validator

from .. import registry
from ..backends import Backend
from ..config import Count, DecodeConfig, Positive, Seed
from ..log import LinesWarning
from ..vocabulary.base import Vocabulary
from .choosers import Beam, Sampler
from .completion import Completing, Spellings
from .constraints import Constraints, Debt, Goal
from .finished import Hypothesis
from .rules import Forced, Limits, MinLength, NoRepeat, NotBlank, Registered
from .search import Chooser, Rule
from .valid_text import Transitions, ValidText

LENGTH_ALLOWANCE = 16  # tokens beyond `max_length_ratio` times the source's
# Beyond the first, a length to that power overflows. Beyond the others, a search never ends.
MOST = {"length_penalty": 50, "beam": 100_000, "nbest": 100_000, "min_length": 100_000}


@dataclass(frozen=True)
class Request:
    """One sentence to search for."""

    sources: list[list[int]]
    prefix: list[int]
    limit: int  # the most tokens before the end, prefix included
    key: tuple[int, ...]  # seeds its sampling, whatever batch it is in
    last_word: list[int]  # of the prefix, if the model may go on with that word; not in `prefix`
    demands: Constraints | None

    @property
    def goal(self) -> Goal:
        assert self.demands
        return Goal(self.demands, len(self.prefix), self.limit)

    def is_met_by(self, found: Hypothesis) -> bool:
        debt = self.demands.debt(tuple(found.ids)) if self.demands else Debt(0, ())
        return debt is not None and not debt.tokens


class Alphabet:
    """What the rules need to know of a target vocabulary, ready on the device."""

    def __init__(self, target: Vocabulary, backend: Backend) -> None:
        self.target = target
        self.blank = backend.send(torch.from_numpy(np.isin(range(len(target)), target.blank_ids)))
        self.transitions = Transitions.of(target.spellings(), target.unwritable, backend)
        self._backend = backend

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.target, self._backend)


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
        for name, most in MOST.items():
            if (value := getattr(self, name)) > most:
                raise ValueError(f"{_flag(name)} cannot be {value:,}; the most is {most:,}")
        if not self.sample and (self.temperature != 1 or self.top_k or self.top_p != 1):
            raise ValueError("--temperature, --top-k and --top-p need --sample")
        if not self.sample and self.nbest > self.beam:
            raise ValueError(f"--nbest {self.nbest} needs --beam {self.nbest} or more")
        for name in self.rules:
            registry.lookup("rule", name)
        return self

    def ignored(self, given: Collection[str]) -> Iterator[LinesWarning]:
        """A warning for each of the options given that has no effect."""
        reasons = {
            "beam": self.sample and "with --sample",
            "seed": not self.sample and "without --sample",
            "max_length_ratio": self.max_length and f"at a maximum length of {self.max_length}",
        }
        for name in given:
            if reason := reasons.get(name):
                yield LinesWarning(name, 0, f"{_flag(name)} has no effect {reason}")

    @property
    def width(self) -> int:
        return 1 if self.sample else self.beam

    def limit(self, source_tokens: int, prefix_tokens: int) -> int:
        scaled = min(self.max_length_ratio * source_tokens, 1 << 30)
        natural = int(scaled) + LENGTH_ALLOWANCE + prefix_tokens
        return max(self.max_length or natural, self.min_length, prefix_tokens)

    def chooser(self, requests: Sequence[Request], backend: Backend) -> Chooser:
        if not self.sample:
            return Beam(backend, self.beam)
        generators = [np.random.default_rng([self.seed, *each.key]) for each in requests]
        return Sampler(backend, generators, self.temperature, self.top_k, self.top_p)

    def rules_for(
        self, requests: Sequence[Request], alphabet: Alphabet, backend: Backend
    ) -> list[Rule]:
        limits = Limits([request.limit for request in requests], backend)
        target, may_look = alphabet.target, not backend.runs_ahead
        free: list[Rule] = [
            ValidText(alphabet.transitions, limits, may_look),
            MinLength(self.min_length, target.end),
            NoRepeat(self.no_repeat_ngram),
            NotBlank(alphabet.blank, limits, target.end, may_look),
            *(Registered(registry.lookup("rule", name), target.pieces) for name in self.rules),
        ]
        prefixes = [request.prefix for request in requests]
        if any(words := [request.last_word for request in requests]):
            free = [Completing(list(map(len, prefixes)), words, alphabet.spellings, free, backend)]
        return [Forced(prefixes, limits, target.end, free, backend)]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
