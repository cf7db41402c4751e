"""The search loop, and the two things that it is given: a chooser and some rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..backends import Backend
from ..model.batch import Side
from ..model.interface import Predictor
from .engine import Hypothesis
from .finished import Finished


@dataclass(frozen=True)
class Live:
    """The unfinished hypotheses. A sentence that is done loses its row."""

    sentences: Tensor  # (sentences,): each row's index in the original batch
    tokens: Tensor  # (sentences, width, steps so far)
    logprobs: Tensor  # (sentences, width); -inf in unused slots

    @property
    def step(self) -> int:
        """How many tokens each hypothesis has."""
        return self.tokens.shape[2]


class Candidates(NamedTuple):
    """Ways to extend each sentence's hypotheses, best first. All are (sentences, candidates)."""

    logprobs: Tensor  # of the whole hypothesis, with the new token
    parents: Tensor  # the slot of the hypothesis that is extended
    tokens: Tensor


class Chooser(Protocol):
    """Picks the next tokens: by beam search, or by sampling."""

    width: int  # hypotheses for each sentence

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        """Propose extensions, given the next token's `log_probs` (sentences, width, vocabulary)."""


# Forbids tokens by setting their log-probabilities (sentences, width, vocabulary) to -inf in place.
# It leaves the others as they are, so a hypothesis's sum stays the model's own. It should not
# make the host wait for a GPU, as `.any()`, `.nonzero()` or a boolean index would.
Rule = Callable[[Tensor, Live], None]


def search(
    predictor: Predictor,
    sources: tuple[Side, ...],
    backend: Backend,
    *,
    chooser: Chooser,
    rules: Sequence[Rule],
    start: int,
    end: int,
    length_penalty: float,
    limit: int,
) -> list[list[Hypothesis]]:
    """Search one batch, and return each sentence's finished hypotheses, best first.

    A sentence is done once it has `chooser.width` finished hypotheses, and no live one scores
    better than the best of them. The device keeps track of that. Only every few steps does the
    host look, and drop the sentences that are done.

    Args:
        predictor: A network or an ensemble.
        sources: The padded sources, on the device.
        backend: The device.
        chooser: Picks the next tokens.
        rules: Applied in this order, before the chooser.
        start: The decoder's first input.
        end: The token that ends a hypothesis.
        length_penalty: A hypothesis scores its log-probability over its length to this power.
        limit: The most tokens before `end`. One of the rules must force the end by then.
    """
    batch_size = len(sources[0].ids)
    device = backend.device
    width = chooser.width
    decoding = predictor.begin(sources, width)
    finished = Finished(batch_size, width, device)
    last_tokens = torch.full((batch_size, 1), start, device=device)
    live = Live(
        sentences=torch.arange(batch_size, device=device),
        tokens=last_tokens.new_empty(batch_size, 1, 0),
        logprobs=torch.zeros(batch_size, 1, device=device),
    )
    while True:
        log_probs = decoding.step(last_tokens)  # (sentences, width, vocabulary)
        for rule in rules:
            rule(log_probs, live)
        logprobs, parents, tokens = chooser.choose(log_probs, live)
        logprobs = logprobs.nan_to_num(nan=-torch.inf, neginf=-torch.inf)
        length_divisor = (live.step + 1) ** length_penalty

        # A candidate that ends counts only if it is among the best `width`.
        is_end = tokens == end
        if backend.runs_ahead or is_end.any():  # a host that would have to wait does not ask
            ended_logprobs = torch.where(is_end, logprobs, -torch.inf)[:, :width]
            finished.add(_histories(live, parents[:, :width]), ended_logprobs, length_divisor)
            logprobs = logprobs.masked_fill(is_end, -torch.inf)

        # The best `width` of the others go on, unless their sentence is done.
        logprobs, chosen = logprobs.topk(min(width, tokens.shape[1]))
        is_active = finished.can_improve(logprobs[:, 0], length_divisor)
        if backend.steps_between_checks > 1:  # or it is dropped at once
            logprobs = torch.where(is_active[:, None], logprobs, -torch.inf)
        parents = parents.gather(1, chosen)
        last_tokens = tokens.gather(1, chosen)
        histories = torch.cat([_histories(live, parents), last_tokens.unsqueeze(2)], 2)
        live = Live(live.sentences, histories, logprobs)

        kept = None
        if live.step % backend.steps_between_checks == 0 or live.step > limit:
            active_rows = finished.collect(is_active)
            if not active_rows:
                return finished.ranked()
            if len(active_rows) < len(last_tokens):
                active_rows = _fill_gaps(active_rows)
                kept = backend.send(torch.tensor(active_rows))
                finished.keep(active_rows, kept)
                live = Live(live.sentences[kept], histories[kept], logprobs[kept])
                parents = parents[kept]
                last_tokens = last_tokens[kept]
        decoding.reorder(kept, parents)


def _histories(live: Live, parents: Tensor) -> Tensor:
    """Return the tokens so far of `parents` (sentences, n): (sentences, n, steps)."""
    return live.tokens.gather(1, parents.unsqueeze(2).expand(-1, -1, live.step))


def _fill_gaps(rows: list[int]) -> list[int]:
    """Order ascending rows so that most keep their index, and a cache has little to move."""
    staying = set(rows)
    from_the_end = reversed(rows)
    return [row if row in staying else next(from_the_end) for row in range(len(rows))]
