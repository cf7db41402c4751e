"""Which entity tags may follow each other, in the schemes BIO, BIOES and BILOU."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

ENTITY_TAG = re.compile("O|[BIESUL]-.+")
_FORBIDDEN = -1e9  # finite, so that there is a best path even if none is allowed


def _may_follow(previous: str, tag: str, marks_ends: bool) -> bool:
    """Whether `tag` may come next. If the scheme `marks_ends`, an open entity must be closed."""
    is_open = previous[0] in "BI"
    if tag[0] in "IEL":
        return is_open and previous[1:] == tag[1:]
    return not (is_open and marks_ends)


class TagGrammar:
    """The sequences of some tags that are well formed. A line's two edges count as O."""

    def __init__(self, tags: Sequence[str]) -> None:
        self.tags = [*tags, "O"]  # the last stands for the edges

    @cached_property
    def _transitions(self) -> np.ndarray:
        """(previous, next): 0 where allowed, else `_FORBIDDEN`."""
        marks_ends = any(tag[0] in "EL" for tag in self.tags)
        allowed = [
            [_may_follow(previous, tag, marks_ends) for tag in self.tags] for previous in self.tags
        ]
        return np.where(allowed, 0.0, _FORBIDDEN)

    def holds_for(self, lines: Iterable[str]) -> bool:
        """Whether these lines of tags are all well formed.

        They are not in the older IOB, where I- may begin an entity, nor with other kinds of tag.
        """
        if not all(map(ENTITY_TAG.fullmatch, self.tags)):
            return False
        pairs = {pair for line in lines for pair in pairwise(["O", *line.split(), "O"])}
        index = self.tags.index
        return not any(self._transitions[index(previous), index(tag)] for previous, tag in pairs)

    def best_path(self, logits: np.ndarray) -> list[int]:
        """Find the likeliest well-formed tags by Viterbi's algorithm, from logits (words, tags)."""
        from_edge = self._transitions[-1, :-1]
        to_edge = self._transitions[:-1, -1]
        between = self._transitions[:-1, :-1]
        scores = from_edge + logits[0]  # (tags,): of the best path that ends in each
        back_pointers = []
        for word_logits in logits[1:]:
            extended = scores[:, None] + between  # (previous, next)
            scores = extended.max(0) + word_logits
            back_pointers.append(extended.argmax(0))
        path = [int((scores + to_edge).argmax())]
        for best_previous in reversed(back_pointers):
            path.append(int(best_previous[path[-1]]))
        return path[::-1]
