"""From the hypotheses for a line's parts to its translations."""

from dataclasses import dataclass
from typing import NamedTuple

from ..log import WarningCounter
from ..memory.entries import Match
from ..search.engine import Hypothesis, Request
from ..search.settings import SearchSettings
from ..text.sentences import joined
from .protection import Speller
from .segments import Line, Part


@dataclass(frozen=True)
class Translation:
    text: str
    logprob: float  # the sum over its tokens, the end of the sentence included
    tokens: int
    score: float  # `logprob` per token, or in search under the length penalty
    truncated: bool = False  # the length limit ended it, not the model
    matches: tuple[Match, ...] | None = None  # what the model read, if it has a memory
    token_logprobs: tuple[tuple[str, float], ...] | None = None  # by piece, with `detail`
    alignment: tuple[tuple[int, int], ...] | None = None  # source and target words, with `detail`


class Outcome(NamedTuple):
    part: Part
    request: Request
    found: list[Hypothesis]
    matches: list[Match]

    def at(self, rank: int) -> Hypothesis | None:
        """If there are too few, the last stands for the rest."""
        return self.found[min(rank, len(self.found) - 1)] if self.found else None

    def is_cut(self, rank: int) -> bool:
        return (found := self.at(rank)) is not None and len(found.ids) == self.request.limit

    def text(self, rank: int, speller: Speller) -> str:
        found, protection = self.at(rank), self.part.protection
        if not found:
            return protection.bare() if protection else ""
        return (
            protection.restore(speller.text(found.ids)) if protection else speller.text(found.ids)
        )


def check_outcome(outcome: Outcome, line: int, limit_given: bool, warnings: WarningCounter) -> None:
    if not outcome.found:
        rest = "; it gets only its placeholders and terms" if outcome.part.protection else ""
        warnings.add(
            "with no translation under these settings",
            line,
            message=f"line {line:,}: the model allows no translation under these settings{rest}",
        )
    elif outcome.is_cut(0) and not limit_given:
        warnings.add(
            "with a translation that stops at the limit",
            line,
            message=f"line {line:,}: the translation stops at the limit of {outcome.request.limit} "
            "tokens; --max-length raises it",
        )


def assemble(
    line: Line, outcomes: list[Outcome], rank: int, settings: SearchSettings, speller: Speller
) -> Translation:
    """Join the parts' hypotheses of one rank."""
    texts = (outcome.text(rank, speller) for outcome in outcomes)
    runs = [
        run if isinstance(run, str) else joined([next(texts) for _ in run]) for run in line.layout
    ]
    chosen = [found for outcome in outcomes if (found := outcome.at(rank))]
    logprob = sum((each.logprob for each in chosen), 0.0)
    tokens = sum(len(each.ids) + 1 for each in chosen)
    score = logprob / max(tokens, 1) ** settings.length_penalty
    return Translation("".join(runs), logprob, tokens, score, any(o.is_cut(rank) for o in outcomes))
