"""The seam between text and models: an engine searches and scores token ids.

`Translator` does all that concerns text, and knows a model only as an `Engine`. This module does
not import torch, so neither does a `Translator` whose engine works without it.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..errors import InputError
from .settings import SearchSettings, flag_name

Ids = tuple[int, ...]

# What an engine may be able to do, besides following the fields of `SearchSettings`.
PREFIX = "prefix"  # start with a prefix that the user gives
WORD_COMPLETION = "word completion"  # spell `Request.last_word` in any pieces
CONSTRAINTS = "constraints"  # search under `Request.constraints`
SCORING = "scoring"  # answer `Engine.score`
ALL_FEATURES = frozenset(
    {PREFIX, WORD_COMPLETION, CONSTRAINTS, SCORING, *SearchSettings.model_fields}
)


class Unmet(NamedTuple):
    """The constraints that a hypothesis has yet to meet."""

    tokens: int  # enough to write all that is missing; 0 if the hypothesis may end
    next_phrases: Sequence[Ids]  # what it may write next in order to meet one of them


class Constraints(Protocol):
    """What a translation must contain, and what it must not."""

    def unmet(self, ids: Ids) -> Unmet | None:
        """Return what `ids` still lack, or None if no continuation of them can be right."""


@dataclass(frozen=True)
class Request:
    """One sentence to search for.

    Attributes:
        sources: The ids of each source, with their end tokens.
        prefix: The ids that the output starts with. These are the user's prefix, after any mark
            that the vocabulary puts before each target, such as a language code.
        last_word: The ids of the prefix's last word, if the model may make it a longer word.
            They are then not in `prefix`.
        limit: The most tokens before the end token, those of the prefix included.
        sampling_key: Seeds this sentence's sample, so that it does not depend on its batch.
        constraints: What each hypothesis must meet.
    """

    sources: list[list[int]]
    prefix: list[int]
    last_word: list[int]
    limit: int
    sampling_key: tuple[int, ...]
    constraints: Constraints | None = None


@dataclass(frozen=True)
class Hypothesis:
    """A finished output."""

    ids: list[int]  # with the prefix, and without the end token
    logprob: float  # the model's plain sum over the tokens, end token included
    score: float  # what ranks it: `logprob` under the length penalty


class Engine(Protocol):
    """Runs a model, or an ensemble. Several threads may call it at once."""

    @property
    def name(self) -> str:
        """What messages call it, such as "CTranslate2"."""

    @property
    def features(self) -> Collection[str]:
        """Those of `ALL_FEATURES` that it has. It is never asked for another.

        A field of `SearchSettings` that is not listed always has its default value.
        """

    @property
    def max_positions(self) -> int | None:
        """The most tokens that the model takes on one side, if it has a limit."""

    def positions_before_target(self, source_lengths: Sequence[int]) -> int:
        """Return how many of `max_positions` the sources take away from the target."""

    def search(
        self,
        requests: Sequence[Request],
        settings: SearchSettings,
        between_steps: Callable[[], None] | None = None,
    ) -> list[list[Hypothesis]]:
        """Return each request's hypotheses, best first: at most `settings.width`, possibly none.

        Args:
            requests: Either all of them have constraints, or none has.
            settings: How to search.
            between_steps: To be called often, and in the calling thread. It may raise, or start
                another search.
        """

    def score(
        self, examples: Sequence[Sequence[list[int]]], batch_tokens: int | None = None
    ) -> list[np.ndarray]:
        """Return the log-probability of each target token of each example.

        Args:
            examples: For each, the ids of its sources and then of its target, with end tokens.
            batch_tokens: The size of a batch, if the user chose one.
        """


def require(engine: Engine, features: Iterable[str]) -> None:
    """Refuse, by name, those of `features` that the engine lacks."""
    lacking = [feature for feature in features if feature not in engine.features]
    if lacking:
        names = ", ".join(name if name == SCORING else flag_name(name) for name in lacking)
        raise InputError(
            f"{engine.name} does not support {names}; do without, or use the model's own file"
        )
