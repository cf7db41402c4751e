"""Making a hypothesis meet its constraints, with a search that knows only prefixes.

The draft is mended from left to right. Where it writes what it must not, the search takes a detour
through the likeliest token that is allowed. Where it lacks a phrase, that is tried in the likeliest
places, and the search goes on after it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...vocabulary.base import Vocabulary
from ..engine import Hypothesis, Ids, Request, Unmet
from ..settings import SearchSettings
from .runtime import BetweenSteps, Runtime
from .text_check import TextCheck

MAX_DETOURS = 8  # after so many in a row, a draft is cut off where it goes wrong
TOKENS_TRIED = 12  # for a detour, before the draft is cut off instead
PHRASES_TRIED = 4  # at each place, of those that are missing; each has two spellings
PLACES_TRIED = 4  # for each phrase
_NOTHING_UNMET = Unmet(0, ())


class _Insertion(NamedTuple):
    """A phrase in one place of a draft."""

    log_prob: float  # of its first token
    place: int
    prefix: Ids  # the draft up to there, and the phrase


@dataclass(frozen=True)
class Mender:
    """Judges and mends the hypotheses of one request."""

    request: Request
    settings: SearchSettings
    runtime: Runtime
    target: Vocabulary
    text_check: TextCheck
    between_steps: BetweenSteps

    def accepts(self, ids: Sequence[int]) -> bool:
        """Tell whether an output may end here."""
        unmet = self._unmet(tuple(ids))
        return unmet is not None and unmet.tokens == 0

    def mend(self, ids: Sequence[int]) -> Hypothesis | None:
        """Return an acceptable hypothesis that is like `ids`, or None if none is found."""
        draft = tuple(ids)
        settled = len(self.request.prefix)  # the tokens that stay as they are
        while True:
            draft = self._without_faults(draft, settled)
            if self.accepts(draft):
                pair = (self.request.sources[0], list(draft))
                return self.runtime.scored([pair], self.settings.length_penalty)[0]
            inserted = self._with_next_phrase(draft, settled)
            if inserted is None:
                return None
            draft, settled = inserted

    def _unmet(self, ids: Ids) -> Unmet | None:
        """Return what `ids` lack; None if they cannot be made right within the length limit."""
        missing_text = self._missing_text(ids)
        constraints = self.request.constraints
        unmet = constraints.unmet(ids) if constraints else _NOTHING_UNMET
        if unmet is None or missing_text is None:
            return None
        tokens = max(unmet.tokens, missing_text)
        return (
            Unmet(tokens, unmet.next_phrases) if len(ids) + tokens <= self.request.limit else None
        )

    def _missing_text(self, ids: Ids) -> int | None:
        """Count the tokens that `ids` lack to be text. The user's prefix may hold anything."""
        prefix_length = len(self.request.prefix)
        missing = self.text_check.missing_tokens(ids)
        if missing is None and prefix_length:
            return self.text_check.missing_tokens(ids[prefix_length:]) if ids[prefix_length:] else 0
        return missing

    def _may_follow(self, ids: Ids, token: int, settled: int) -> bool:
        """Tell whether a token is allowed next. The end is, even where phrases are missing."""
        if token == self.target.end:
            return len(ids) >= self.settings.min_length and self._missing_text(ids) == 0
        before = self._unmet(ids)
        after = self._unmet((*ids, token))
        if before is None or after is None:
            return False
        if after.tokens <= before.tokens:
            return True
        if len(ids) == settled > len(self.request.prefix):  # it would run on from a phrase
            return False
        # It begins something, such as a number, and there must be a way to finish that.
        endings = [(*ids, token, *phrase) for phrase in after.next_phrases]
        return not endings or any(map(self._unmet, endings))

    def _without_faults(self, draft: Ids, settled: int) -> Ids:
        """Return a draft in which each token is allowed. It may still lack phrases."""
        end = self.target.end
        place = settled
        detours = 0
        while True:
            token = draft[place] if place < len(draft) else end
            kept = draft[:place]
            if not self._may_follow(kept, token, settled):
                detours += 1
                token = self._detour(kept, settled, prefer_end=detours > MAX_DETOURS)
                if token != end:
                    draft = tuple(self._completed([(*kept, token)])[0].ids)
            if token == end:
                return kept
            place += 1

    def _detour(self, ids: Ids, settled: int, prefer_end: bool) -> int:
        """Choose the token that follows `ids`: the likeliest that is allowed, or else the end."""
        end = self.target.end
        if len(ids) >= self.request.limit:
            return end
        ranked = np.argsort(-self._next_log_probs(ids)[-1]).tolist()
        ranked.insert(0 if prefer_end else TOKENS_TRIED, end)
        return next((token for token in ranked if self._may_follow(ids, token, settled)), end)

    def _with_next_phrase(self, draft: Ids, settled: int) -> tuple[Ids, int] | None:
        """Find each missing phrase's best place, and put in the one that comes first.

        Returns:
            The new draft, and how many of its tokens are settled; None if no phrase fits.
        """
        groups = self._insertions(draft, settled)
        completed = iter(self._completed([tried.prefix for group in groups for tried in group]))
        best = [
            max(zip(group, completed, strict=False), key=lambda pair: pair[1].score)
            for group in groups
        ]
        if not best:
            return None
        insertion, hypothesis = min(best, key=lambda pair: pair[0].place)
        return tuple(hypothesis.ids), len(insertion.prefix)

    def _insertions(self, draft: Ids, settled: int) -> list[list[_Insertion]]:
        """Return the likeliest places of each phrase that may come next."""
        log_probs = self._next_log_probs(draft)
        by_text: dict[str, list[_Insertion]] = defaultdict(list)
        for place in range(settled, len(draft) + 1):
            unmet = self._unmet(draft[:place])
            for phrase in unmet.next_phrases[:PHRASES_TRIED] if unmet else ():
                text = self.target.decode([list(phrase)])[0].strip()
                log_prob = log_probs[place, phrase[0]]
                by_text[text].append(_Insertion(log_prob, place, draft[:place] + phrase))
        groups = [
            list(islice(filter(self._helps, sorted(insertions, reverse=True)), PLACES_TRIED))
            for insertions in by_text.values()
        ]
        return list(filter(None, groups))

    def _helps(self, insertion: _Insertion) -> bool:
        """Tell whether a phrase counts in its place. Joined to a word, it may not."""
        before = self._unmet(insertion.prefix[: insertion.place])
        after = self._unmet(insertion.prefix)
        return before is not None and after is not None and after.tokens < before.tokens

    def _completed(self, prefixes: Sequence[Ids]) -> list[Hypothesis]:
        """Search on greedily from each prefix."""
        requests = [replace(self.request, prefix=list(prefix)) for prefix in prefixes]
        greedy = self.settings.model_copy(update={"beam": 1, "nbest": 1})
        results = self.runtime.search(requests, greedy, self.between_steps, shortlist=False)
        return [
            hypotheses[0] if hypotheses else Hypothesis(request.prefix, -np.inf, -np.inf)
            for request, hypotheses in zip(requests, results, strict=True)
        ]

    def _next_log_probs(self, ids: Ids) -> np.ndarray:
        if self.between_steps:
            self.between_steps()
        return self.runtime.next_log_probs(replace(self.request, prefix=list(ids)), self.settings)
