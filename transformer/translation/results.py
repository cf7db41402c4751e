"""From the hypotheses for a line's segments to the line's translations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

from ..memory.entries import Match
from ..search.engine import Hypothesis, Ids, Request
from ..text.sentences import join_sentences
from .segments import Fixed, Line, Segment
from .speller import Speller


@dataclass(frozen=True)
class Translation:
    """One translation of a line, or one target that was scored.

    Attributes:
        text: The text.
        logprob: The model's log-probability, summed over the tokens, each end of a sentence
            included. Text that was copied, or taken from the memory, has no tokens.
        tokens: How many tokens that is.
        score: `logprob` per token; after a search, under the length penalty.
        truncated: Whether the length limit ended it, and not the model.
        matches: The entries of the memory that were used, if the model has one.
        token_logprobs: With `detail`, each piece and its log-probability.
        alignment: With `detail`, pairs of a source word and a target word, counted from 0.
    """

    text: str
    logprob: float
    tokens: int
    score: float
    truncated: bool = False
    matches: tuple[Match, ...] | None = None
    token_logprobs: tuple[tuple[str, float], ...] | None = None
    alignment: tuple[tuple[int, int], ...] | None = None


class Outcome(NamedTuple):
    """What the search made of one segment."""

    segment: Segment
    request: Request
    hypotheses: list[Hypothesis]  # the n best, or the samples
    matches: list[Match]
    # For each hypothesis with an unknown token, its text with the letters that were recovered.
    recovered: Mapping[Ids, str] = MappingProxyType({})

    def hypothesis(self, rank: int) -> Hypothesis | None:
        """Return the hypothesis of a rank. If there are too few, the last stands for the rest."""
        return self.hypotheses[min(rank, len(self.hypotheses) - 1)] if self.hypotheses else None

    def is_truncated(self, rank: int) -> bool:
        hypothesis = self.hypothesis(rank)
        return hypothesis is not None and len(hypothesis.ids) == self.request.limit

    def text(self, rank: int, speller: Speller) -> str:
        """Return the translation of a rank, with the items in place of their stand-ins."""
        hypothesis = self.hypothesis(rank)
        protection = self.segment.protection
        if hypothesis is None:
            return protection.items_only() if protection else ""
        text = self.recovered.get(tuple(hypothesis.ids)) or speller.text(hypothesis.ids)
        return protection.restore(text) if protection else text


def searched_blocks(line: Line, outcomes: Sequence[Outcome]) -> Iterator[list[Outcome | Fixed]]:
    """Yield the blocks of a line, with each segment's outcome in its place."""
    remaining = iter(outcomes)
    for block in line.blocks:
        yield [part if isinstance(part, Fixed) else next(remaining) for part in block]


def assemble(
    line: Line, outcomes: Sequence[Outcome], rank: int, length_penalty: float, speller: Speller
) -> Translation:
    """Join the hypotheses of one rank, and the line's fixed text, into a translation."""
    text = "".join(
        join_sentences(
            [part.text if isinstance(part, Fixed) else part.text(rank, speller) for part in block]
        )
        for block in searched_blocks(line, outcomes)
    )
    hypotheses = list(filter(None, (outcome.hypothesis(rank) for outcome in outcomes)))
    logprob = sum((hypothesis.logprob for hypothesis in hypotheses), 0.0)
    tokens = sum(len(hypothesis.ids) + 1 for hypothesis in hypotheses)
    return Translation(
        text=text,
        logprob=logprob,
        tokens=tokens,
        score=length_normalized(logprob, tokens, length_penalty),
        truncated=any(outcome.is_truncated(rank) for outcome in outcomes),
    )


def used_matches(line: Line, outcomes: Sequence[Outcome]) -> tuple[Match, ...]:
    """List the entries of the memory that a line's translations draw on."""
    parts = [part for block in searched_blocks(line, outcomes) for part in block]
    return tuple(match for part in parts for match in part.matches)


def length_normalized(logprob: float, tokens: int, length_penalty: float) -> float:
    """Return the score by which a search ranks its hypotheses."""
    return logprob / max(tokens, 1) ** length_penalty
