"""Which entity tags may follow each other, in BIO, BIOES and BILOU."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

ENTITY_TAG = re.compile("O|[BIESUL]-.+")
_PENALTY = -1e9  # finite, so that there is a best path even if none is allowed


def _may_follow(before: str, tag: str, marks_ends: bool) -> bool:
    is_open = before[0] in "BI"
    if tag[0] in "IEL":
        return is_open and before[1:] == tag[1:]
    return not (is_open and marks_ends)


class TagGrammar:
    """A line's two edges count as O."""

    def __init__(self, tags: Sequence[str]) -> None:
        self.tags = [*tags, "O"]

    @cached_property
    def _costs(self) -> np.ndarray:
        """(before, after)"""
        marks_ends = any(tag[0] in "EL" for tag in self.tags)
        allowed = [[_may_follow(a, b, marks_ends) for b in self.tags] for a in self.tags]
        return np.where(allowed, 0.0, _PENALTY)

    def holds_for(self, lines: Iterable[str]) -> bool:
        """Not so in the older IOB, where I- may begin an entity, or for other kinds of tag."""
        pairs = {pair for line in lines for pair in pairwise(["O", *line.split(), "O"])}
        at = self.tags.index
        are_entities = all(map(ENTITY_TAG.fullmatch, self.tags))
        return are_entities and not any(self._costs[at(a), at(b)] for a, b in pairs)

    def best_path(self, logits: np.ndarray) -> list[int]:
        """Viterbi's search: the likeliest allowed tags, from (words, tags)."""
        totals, parents = self._costs[-1, :-1] + logits[0], []
        for own in logits[1:]:
            reached = totals[:, None] + self._costs[:-1, :-1]
            totals = reached.max(0) + own
            parents.append(reached.argmax(0))
        path = [int((totals + self._costs[:-1, -1]).argmax())]
        for best in reversed(parents):
            path.append(int(best[path[-1]]))
        return path[::-1]
