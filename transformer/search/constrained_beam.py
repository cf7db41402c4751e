"""A chooser for translations that must contain certain phrases, and must not contain others.

It follows dynamic beam allocation (Post and Vilar, 2018): besides its likeliest tokens, each
hypothesis may begin any phrase that it still lacks, and the beam is shared among hypotheses that
have met different numbers of constraints. It works on the host.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backends import Backend
from .engine import Ids, Request
from .search import Candidates, Live

TOKENS_TRIED = 12  # the likeliest next tokens of a hypothesis, which are checked in turn
TOKENS_KEPT = 3  # of those, the first that break no constraint


class _Parent(NamedTuple):
    """A live hypothesis, and the model's view of its next token."""

    slot: int  # in its sentence's beam
    ids: Ids
    logprob: float
    raw_log_probs: np.ndarray  # (vocabulary,), before any rule
    allowed_log_probs: np.ndarray  # (vocabulary,), -inf where a rule forbids the token
    likeliest_tokens: list[int]  # of those that the rules allow


class _Extension(NamedTuple):
    """A live hypothesis with one more token."""

    logprob: float
    unmet_tokens: int
    parent: int
    token: int
    rest_of_phrase: Ids = ()  # which it has begun, and has to write next


class ConstrainedBeam:
    """Beam search under the constraints of `requests`.

    `remember_raw` must be the first rule: a required phrase is written whatever the others forbid.
    """

    def __init__(self, backend: Backend, width: int, requests: Sequence[Request], end: int) -> None:
        self.width = width
        self._backend = backend
        self._requests = requests
        self._end = end
        self._raw_log_probs = np.zeros(0)
        self._rest_of_phrase: dict[tuple[int, Ids], Ids] = {}  # by sentence and hypothesis

    def remember_raw(self, log_probs: Tensor, live: Live) -> None:
        """Copy the log-probabilities before the other rules change them."""
        self._raw_log_probs = log_probs.to("cpu", copy=True).numpy()

    def choose(self, log_probs: Tensor, live: Live) -> Candidates:
        # The log-probabilities, the parents and the tokens: (3, sentences, candidates)
        table = np.zeros((3, len(log_probs), 2 * self.width), np.float32)
        table[0] = -np.inf
        rest_of_phrase = {}
        beams = zip(live.sentences.tolist(), self._parents(log_probs, live), strict=True)
        for row, (sentence, parents) in enumerate(beams):
            extensions = [
                extension
                for parent in parents.values()
                for extension in self._extensions(sentence, parent)
            ]
            for rank, extension in enumerate(self._select(extensions)):
                table[:, row, rank] = extension.logprob, extension.parent, extension.token
                ids = (*parents[extension.parent].ids, extension.token)
                rest_of_phrase[sentence, ids] = extension.rest_of_phrase
        self._rest_of_phrase = rest_of_phrase
        logprobs, parent_slots, tokens = self._backend.send(torch.from_numpy(table))
        return Candidates(logprobs, parent_slots.long(), tokens.long())

    def _parents(self, log_probs: Tensor, live: Live) -> Iterator[dict[int, _Parent]]:
        """Fetch the live hypotheses of each sentence to the host, by their slots."""
        allowed = log_probs.cpu().numpy()  # (sentences, width, vocabulary)
        _, top_tokens = self._backend.top_k(log_probs.flatten(0, 1), TOKENS_TRIED)
        likeliest = top_tokens.reshape(*log_probs.shape[:2], -1).tolist()
        histories = live.tokens.tolist()
        for row, logprobs in enumerate(live.logprobs.tolist()):
            yield {
                slot: _Parent(
                    slot=slot,
                    ids=tuple(histories[row][slot]),
                    logprob=logprob,
                    raw_log_probs=self._raw_log_probs[row, slot],
                    allowed_log_probs=allowed[row, slot],
                    likeliest_tokens=[
                        token
                        for token in likeliest[row][slot]
                        if allowed[row, slot, token] > -np.inf
                    ],
                )
                for slot, logprob in enumerate(logprobs)
                if logprob > -np.inf
            }

    def _extensions(self, sentence: int, parent: _Parent) -> Iterator[_Extension]:
        """Yield the ways in which a hypothesis may go on."""
        request = self._requests[sentence]
        assert request.constraints
        allowed = parent.allowed_log_probs
        if len(parent.ids) < len(request.prefix):  # a rule dictates the token
            for token in parent.likeliest_tokens:
                yield _Extension(parent.logprob + allowed[token], 0, parent.slot, token)
            return

        begun = self._rest_of_phrase.get((sentence, parent.ids))
        if begun:
            yield from _extend(request, parent, [begun], parent.raw_log_probs)
            return
        unmet = request.constraints.unmet(parent.ids)
        if unmet is None:
            return
        yield from _extend(request, parent, unmet.next_phrases, parent.raw_log_probs)
        free_tokens = [(token,) for token in parent.likeliest_tokens if token != self._end]
        yield from islice(_extend(request, parent, free_tokens, allowed), TOKENS_KEPT)
        if unmet.tokens == 0 and allowed[self._end] > -np.inf:
            yield _Extension(parent.logprob + allowed[self._end], 0, parent.slot, self._end)

    def _select(self, extensions: list[_Extension]) -> list[_Extension]:
        """Return the extensions that end, and then `width` that go on.

        An extension ranks by how many others are likelier without lacking more.
        """
        # Of two ways to the same token, keep the one that leaves the model most freedom.
        extensions.sort(key=lambda extension: (-extension.logprob, len(extension.rest_of_phrase)))
        by_token = {
            (extension.parent, extension.token): extension for extension in extensions[::-1]
        }
        extensions = sorted(by_token.values(), key=lambda extension: -extension.logprob)

        unmet_tokens = np.array([extension.unmet_tokens for extension in extensions])
        better_ones = np.tril(unmet_tokens[None] <= unmet_tokens[:, None], -1).sum(1)
        ranked = [extensions[index] for index in np.argsort(better_ones, kind="stable")]
        ending = [extension for extension in ranked[: self.width] if extension.token == self._end]
        going_on = [extension for extension in ranked if extension.token != self._end]
        return ending + going_on[: self.width]


def _extend(
    request: Request, parent: _Parent, phrases: Sequence[Ids], log_probs: np.ndarray
) -> Iterator[_Extension]:
    """Begin each of the phrases after which all constraints can still be met within the limit."""
    assert request.constraints
    for phrase in phrases:
        ids = parent.ids + phrase
        unmet = request.constraints.unmet(ids)
        if unmet is not None and len(ids) + unmet.tokens <= request.limit:
            yield _Extension(
                logprob=parent.logprob + log_probs[phrase[0]],
                unmet_tokens=unmet.tokens + len(phrase) - 1,
                parent=parent.slot,
                token=phrase[0],
                rest_of_phrase=phrase[1:],
            )
