"""The engine that runs torch networks: in batches of like length, within the device's memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch

from .. import registry
from ..backends import Backend
from ..backends.memory import within_memory
from ..data.buckets import batches_by_length
from ..data.sequences import Sequences
from ..errors import InputError
from ..model.batch import Batch, Side
from ..model.interface import Network, Predictor, label_scores, most_positions
from .choosers import Beam, Sampler
from .completion import CompleteWord, Spellings
from .constrained_beam import ConstrainedBeam
from .engine import ALL_FEATURES, Hypothesis, Request
from .ensemble import Ensemble
from .rules import ForceTokens, LengthLimits, MinLength, NoRepeatNgram, NotBlank, UserRule
from .search import Chooser, Rule, search
from .settings import SearchSettings
from .valid_text import Transitions, ValidText

SCORE_BATCH_TOKENS = 2_048
# A whole input of up to so many batches, such as a server's, is faster in one than in several.
MAX_MERGED_BATCHES = 3


class TorchEngine:
    """An `Engine` with all features.

    Args:
        networks: One network, or those of an ensemble. They are moved to the device, and put
            into evaluation mode.
        backend: The device.
        check_stop: Called at each step of each search, in any thread. It raises to end the search.
    """

    name = "torch"
    features = ALL_FEATURES

    def __init__(
        self,
        networks: Sequence[Network],
        backend: Backend,
        check_stop: Callable[[], None] | None = None,
    ) -> None:
        self._networks = [network.to(backend.device).eval() for network in networks]
        members = [backend.predictor(network) for network in networks]
        self._predictor: Predictor = members[0] if len(members) == 1 else Ensemble(members)
        self._backend = backend
        self._check_stop = check_stop
        self._target = target = networks[0].vocabularies.target
        is_blank = np.isin(range(len(target)), target.blank_ids)
        self._is_blank = backend.send(torch.from_numpy(is_blank))
        self._transitions = Transitions.of(target.spellings(), target.unwritable, backend)

    @property
    def max_positions(self) -> int | None:
        return self._predictor.max_positions

    def positions_before_target(self, source_lengths: Sequence[int]) -> int:
        return int(self._predictor.positions_before_target(source_lengths))

    def search(
        self,
        requests: Sequence[Request],
        settings: SearchSettings,
        between_steps: Callable[[], None] | None = None,
    ) -> list[list[Hypothesis]]:
        results: list[list[Hypothesis]] = [[] for _ in requests]
        callbacks = [callback for callback in (self._check_stop, between_steps) if callback]

        def search_batch(indices: np.ndarray) -> None:
            batch = [requests[index] for index in indices]
            hypotheses = self._search_batch(batch, settings, callbacks)
            for index, ranked in zip(indices, hypotheses, strict=True):
                results[index] = ranked

        batches = self._search_batches(requests, settings)
        self._run(search_batch, batches, in_this_thread=between_steps is not None)
        return results

    def score(
        self, examples: Sequence[Sequence[list[int]]], batch_tokens: int | None = None
    ) -> list[np.ndarray]:
        if not examples:
            return []
        sides = [Sequences.from_lists(side) for side in zip(*examples, strict=True)]
        lengths = [side.lengths for side in sides]
        longest = most_positions(self._predictor, lengths)
        if self.max_positions and longest > self.max_positions:
            raise InputError(
                f"a line has {longest:,} tokens, but this model takes only {self.max_positions:,}"
            )
        results = [np.zeros(0)] * len(examples)

        @torch.inference_mode()
        def score_batch(indices: np.ndarray) -> None:
            batch = self._backend.send(Batch.pad([side.take(indices) for side in sides]))
            with self._backend.autocast():
                logprobs, _ = label_scores(self._predictor, batch)  # (target tokens,)
            target_ends = lengths[-1][indices].cumsum()
            by_example = np.split(logprobs.cpu().double().numpy(), target_ends[:-1])
            for index, token_logprobs in zip(indices, by_example, strict=True):
                results[index] = token_logprobs

        self._run(score_batch, batches_by_length(lengths, batch_tokens or SCORE_BATCH_TOKENS))
        return results

    def _search_batches(
        self, requests: Sequence[Request], settings: SearchSettings
    ) -> list[np.ndarray]:
        """Group the indices of the requests by the length of their sources."""
        lengths = np.array([max(map(len, request.sources)) for request in requests])
        budget = max(1, (settings.batch_tokens or self._backend.search_tokens) // settings.width)
        padded_tokens = len(lengths) * lengths.max(initial=0)
        if not settings.batch_tokens and padded_tokens <= budget * MAX_MERGED_BATCHES:
            budget *= MAX_MERGED_BATCHES
        return batches_by_length([lengths], budget)

    def _run(
        self,
        work: Callable[[np.ndarray], None],
        batches: list[np.ndarray],
        in_this_thread: bool = False,
    ) -> None:
        """Do `work` on each batch, or on its parts if it does not fit into memory."""
        if not batches:
            return
        with self._backend.working():
            if in_this_thread:
                for batch in batches:
                    within_memory(work, batch)
            else:
                # The longest first, so that no lane is left alone with a slow batch at the end.
                self._backend.run_each(partial(within_memory, work), batches[::-1], self._networks)

    @torch.inference_mode()
    def _search_batch(
        self,
        requests: list[Request],
        settings: SearchSettings,
        callbacks: Sequence[Callable[[], None]],
    ) -> list[list[Hypothesis]]:
        backend = self._backend
        rules = [_as_rule(callback) for callback in callbacks]
        chooser: Chooser
        if requests[0].constraints:
            # Constraints are checked on whole prefixes, so the last word keeps its usual pieces.
            requests = [
                replace(request, prefix=request.prefix + request.last_word, last_word=[])
                for request in requests
            ]
            chooser = ConstrainedBeam(backend, settings.beam, requests, self._target.end)
            rules.append(chooser.remember_raw)
        elif settings.sample:
            chooser = Sampler(backend, settings, [request.sampling_key for request in requests])
        else:
            chooser = Beam(backend, settings.beam)
        rules.append(self._rule_for(requests, settings))

        sides = zip(*(request.sources for request in requests), strict=True)
        sources = backend.send(tuple(Side.pad(Sequences.from_lists(side)) for side in sides))
        with backend.autocast():
            return search(
                self._predictor,
                sources,
                backend,
                chooser=chooser,
                rules=rules,
                start=self._target.start,
                end=self._target.end,
                length_penalty=settings.length_penalty,
                limit=max(request.limit for request in requests),
            )

    def _rule_for(self, requests: Sequence[Request], settings: SearchSettings) -> Rule:
        """Combine the rules of a batch. Prefixes and length limits override all the others."""
        backend = self._backend
        target = self._target
        limits = LengthLimits([request.limit for request in requests], backend)
        host_can_read = not backend.runs_ahead
        rules: list[Rule] = [
            ValidText(self._transitions, limits, host_can_read),
            MinLength(settings.min_length, target.end),
            NoRepeatNgram(settings.no_repeat_ngram),
            NotBlank(self._is_blank, limits, target.end, host_can_read),
        ]
        rules += [UserRule(registry.lookup("rule", name), target.pieces) for name in settings.rules]
        if any(request.last_word for request in requests):
            rules = [CompleteWord(requests, self._spellings, rules, backend)]
        prefixes = [request.prefix for request in requests]
        return ForceTokens(prefixes, limits, target.end, rules, backend)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._target, self._backend)


def _as_rule(callback: Callable[[], None]) -> Rule:
    return lambda log_probs, live: callback()
