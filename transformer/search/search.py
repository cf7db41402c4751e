"""The search loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..backends import Backend
from ..model.batch import Side
from ..model.interface import Predictor
from ..vocabulary.base import Vocabulary
from .finished import Finished, Hypothesis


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
# It leaves the others as they are, so a hypothesis's sum stays the model's own. It should not
# make the host wait for a GPU, as `.any()`, `.nonzero()` or a boolean index would.
Rule = Callable[[Tensor, Live], None]


def search(
    predictor: Predictor,
    sources: tuple[Side, ...],
    chooser: Chooser,
    rules: Sequence[Rule],
    target: Vocabulary,
    length_penalty: float,
    limit: int,
    backend: Backend,
) -> list[list[Hypothesis]]:
    """Each sentence's finished hypotheses, best first. A rule must force the end by `limit` tokens.

    A sentence is done once it has `width` of them and no live one scores better than the best. The
    device keeps track of that. Only every few steps does the host look, and drop what is done.
    """
    count, device, width = len(sources[0].ids), backend.device, chooser.width
    decoding, finished = predictor.begin(sources, width), Finished(count, width, device)
    latest = torch.full((count, 1), target.start, device=device)
    sentences = torch.arange(count, device=device)
    live = Live(sentences, latest.new_empty(count, 1, 0), torch.zeros(count, 1, device=device))
    while True:
        log_probs = decoding.step(latest)
        for rule in rules:
            rule(log_probs, live)
        logprobs, parents, tokens = chooser.choose(log_probs, live)
        logprobs = logprobs.nan_to_num(nan=-torch.inf, neginf=-torch.inf)
        penalty, ends = (live.step + 1) ** length_penalty, tokens == target.end

        ended = torch.where(ends, logprobs, -torch.inf)[:, :width]
        finished.add(live.tokens.take_along_dim(parents[:, :width, None], 1), ended, penalty)
        logprobs, chosen = logprobs.masked_fill(ends, -torch.inf).topk(min(width, ends.shape[1]))
        going_on = finished.can_improve(logprobs[:, 0].double() / penalty)
        logprobs = torch.where(going_on[:, None], logprobs, -torch.inf)
        parents, latest = parents.gather(1, chosen), tokens.gather(1, chosen)
        history = torch.cat(
            [live.tokens.take_along_dim(parents[:, :, None], 1), latest[..., None]], 2
        )
        live, kept = Live(live.sentences, history, logprobs), None

        if live.step % backend.steps_between_checks == 0 or live.step > limit:
            rows = finished.collect(going_on)
            if not rows:
                return finished.ranked()
            if len(rows) < len(latest):
                rows = _fill_gaps(rows)
                kept = backend.send(torch.tensor(rows))
                finished.keep(rows, kept)
                live = Live(live.sentences[kept], history[kept], logprobs[kept])
                parents, latest = parents[kept], latest[kept]
        decoding.reorder(kept, parents)


def _fill_gaps(rows: list[int]) -> list[int]:
    """Order ascending rows so that most keep their place, and a cache has little to move."""
    staying, last = set(rows), reversed(rows)
    return [row if row in staying else next(last) for row in range(len(rows))]
