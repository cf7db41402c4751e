"""The search loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..model.batch import Side
from ..model.interface import Predictor


@dataclass(frozen=True)
class Hypothesis:
    ids: list[int]  # without the end token
    logprob: float  # the model's plain sum, end token included
    score: float  # what ranks it: `logprob` under the length penalty


@dataclass(frozen=True)
class Live:
    """The unfinished hypotheses."""

    sentences: Tensor  # (sentences,): their places in the batch
    tokens: Tensor  # (sentences, width, steps so far)
    logprobs: Tensor  # (sentences, width); -inf in unused places

    @property
    def step(self) -> int:
        return self.tokens.shape[2]


class Candidates(NamedTuple):
    """Ways to extend each sentence's hypotheses, best first. All are (sentences, candidates)."""

    logprobs: Tensor
    parents: Tensor
    tokens: Tensor


class Chooser(Protocol):
    width: int

    def choose(self, log_probs: Tensor, live: Live) -> Candidates: ...


# Forbids tokens by setting their log-probabilities (sentences, width, vocabulary) to -inf in place.
# It leaves the others as they are, so a hypothesis's sum stays the model's own.
Rule = Callable[[Tensor, Live], None]


def search(
    predictor: Predictor,
    sources: tuple[Side, ...],
    chooser: Chooser,
    rules: Sequence[Rule],
    start: int,
    end: int,
    length_penalty: float,
) -> list[list[Hypothesis]]:
    """Each sentence's finished hypotheses, best first. A rule must force the end at some length.

    A sentence is done once it has `width` of them and no live one scores better than the best.
    """
    count, device, width = len(sources[0].ids), sources[0].ids.device, chooser.width
    decoding = predictor.begin(sources, width)
    finished: list[list[Hypothesis]] = [[] for _ in range(count)]
    latest = torch.full((count, 1), start, device=device)
    sentences = torch.arange(count, device=device)
    live = Live(sentences, latest.new_empty(count, 1, 0), torch.zeros(count, 1, device=device))
    while True:
        log_probs = decoding.step(latest)
        for rule in rules:
            rule(log_probs, live)
        logprobs, parents, tokens = chooser.choose(log_probs, live)
        logprobs = logprobs.nan_to_num(nan=-torch.inf, neginf=-torch.inf)
        penalty = (live.step + 1) ** length_penalty

        ends = tokens == end
        rows, ranks = (ends & logprobs.isfinite())[:, :width].nonzero(as_tuple=True)
        for sentence, ids, logprob in zip(
            live.sentences[rows].tolist(),
            live.tokens[rows, parents[rows, ranks]].tolist(),
            logprobs[rows, ranks].tolist(),
            strict=True,
        ):
            finished[sentence].append(Hypothesis(ids, logprob, logprob / penalty))

        logprobs, chosen = logprobs.masked_fill(ends, -torch.inf).topk(min(width, ends.shape[1]))
        leaders = zip(live.sentences.tolist(), logprobs[:, 0].tolist(), strict=True)
        going_on = [
            row
            for row, (sentence, logprob) in enumerate(leaders)
            if _can_improve(finished[sentence], logprob / penalty, width)
        ]
        if not going_on:
            return [sorted(each, key=lambda h: -h.score)[:width] for each in finished]

        kept = torch.tensor(_fill_gaps(going_on), device=device)
        parents, latest = parents.gather(1, chosen)[kept], tokens.gather(1, chosen)[kept]
        decoding.reorder(kept if len(kept) < len(live.sentences) else None, parents)
        history = torch.cat([live.tokens[kept[:, None], parents], latest[:, :, None]], dim=2)
        live = Live(live.sentences[kept], history, logprobs[kept])


def _fill_gaps(rows: list[int]) -> list[int]:
    """Order ascending rows so that most keep their place, and a cache has little to move."""
    staying, last = set(rows), reversed(rows)
    return [row if row in staying else next(last) for row in range(len(rows))]


def _can_improve(finished: list[Hypothesis], best_live_score: float, width: int) -> bool:
    if len(finished) < width:
        return best_live_score > -torch.inf
    return best_live_score > max(hypothesis.score for hypothesis in finished)
