"""Searching and scoring many sentences: in batches of like length, within the device's memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from ..backends import Backend
from ..backends.memory import within_memory
from ..data.buckets import batches_by_length
from ..data.sequences import Sequences
from ..errors import InputError
from ..model.batch import Batch, Side
from ..model.interface import Network, Predictor, label_scores, most_positions
from ..vocabulary.base import Vocabulary
from .constraints import LEAST_WIDTH, ConstrainedBeam
from .ensemble import Ensemble
from .finished import Hypothesis
from .search import Chooser, Rule, search
from .settings import Alphabet, Request, SearchSettings

SCORE_BATCH_TOKENS = 2_048
UNDIVIDED = 3  # batches' worth of a whole input, as a server's, is faster in one than in parts


class TorchEngine:
    def __init__(
        self, networks: list[Network], target: Vocabulary, backend: Backend, rules: Sequence[Rule]
    ) -> None:
        self.predictor: Predictor = networks[0] if len(networks) == 1 else Ensemble(networks)
        self.networks, self.backend, self.rules = networks, backend, rules
        self.alphabet = Alphabet(target, backend)

    def search(self, requests: list[Request], settings: SearchSettings) -> list[list[Hypothesis]]:
        """Most translations meet their demands unasked. Only the others are searched again."""
        results = self._search(requests, settings, demanding=False)
        wanted, again = 1 if settings.sample else settings.nbest, []
        for at, request in enumerate(requests):
            if not all(map(request.is_met_by, results[at][:wanted])) or not results[at]:
                again += [at] if request.demands else []
        wide = settings.model_copy(
            update={"sample": False, "beam": max(settings.width, LEAST_WIDTH)}
        )
        for at, found in zip(
            again, self._search([requests[at] for at in again], wide, True), strict=True
        ):
            met = {
                tuple(each.ids): each
                for each in found + results[at]
                if requests[at].is_met_by(each)
            }
            results[at] = sorted(met.values(), key=lambda each: -each.score)
        return [found[:wanted] for found in results]

    def _search(
        self, requests: list[Request], settings: SearchSettings, demanding: bool
    ) -> list[list[Hypothesis]]:
        backend, target = self.backend, self.alphabet.target
        budget = max(1, (settings.batch_tokens or backend.search_tokens) // settings.width)
        if demanding:
            requests = [
                replace(each, prefix=each.prefix + each.last_word, last_word=[])
                for each in requests
            ]
        lengths = np.array([max(map(len, request.sources)) for request in requests])
        if (
            not settings.batch_tokens
            and len(lengths) * lengths.max(initial=0) <= budget * UNDIVIDED
        ):
            budget *= UNDIVIDED
        results: list[list[Hypothesis]] = [[] for _ in requests]

        @torch.inference_mode()
        def search_batch(members: np.ndarray) -> None:
            batch = [requests[member] for member in members]
            sides = zip(*(request.sources for request in batch), strict=True)
            sources = backend.send(tuple(Side.pad(Sequences.from_lists(side)) for side in sides))
            rules = [*self.rules, *settings.rules_for(batch, self.alphabet, backend)]
            chooser: Chooser = settings.chooser(batch, backend)
            if demanding:
                chooser = ConstrainedBeam(
                    backend, settings.beam, [r.goal for r in batch], target.end
                )
                rules.insert(0, chooser.keep)
            limit, penalty = max(request.limit for request in batch), settings.length_penalty
            with backend.autocast():
                found = search(
                    self.predictor, sources, chooser, rules, target, penalty, limit, backend
                )
            for member, hypotheses in zip(members, found, strict=True):
                results[member] = hypotheses

        self._each(search_batch, batches_by_length([lengths], budget))
        return results

    def token_logprobs(
        self, rows: Sequence[Sequence[list[int]]], batch_tokens: int | None = None
    ) -> list[np.ndarray]:
        """For each row of ids, sources and then target: the log-probabilities of the target's."""
        if not rows:
            return []
        sides = [Sequences.from_lists(side) for side in zip(*rows, strict=True)]
        lengths, room = [side.lengths for side in sides], self.predictor.max_positions
        if room and (longest := most_positions(self.predictor, lengths)) > room:
            raise InputError(f"a line has {longest:,} tokens, but this model takes only {room:,}")
        results = [np.zeros(0)] * len(rows)

        @torch.inference_mode()
        def score_batch(members: np.ndarray) -> None:
            batch = self.backend.send(Batch.pad([side.take(members) for side in sides]))
            with self.backend.autocast():
                values = label_scores(self.predictor, batch)[0].cpu().double().numpy()
            for member, own in zip(
                members, np.split(values, lengths[-1][members].cumsum()), strict=False
            ):
                results[member] = own

        self._each(score_batch, batches_by_length(lengths, batch_tokens or SCORE_BATCH_TOKENS))
        return results

    def _each(self, work: Callable[[np.ndarray], None], batches: list[np.ndarray]) -> None:
        # The longest first, so that no lane is left alone with a slow batch at the end.
        if batches:
            with self.backend.working():
                self.backend.run_each(partial(within_memory, work), batches[::-1], self.networks)
