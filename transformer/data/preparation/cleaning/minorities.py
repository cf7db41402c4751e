"""Telling a minority that is in another language, or is junk, from one that has another topic.

Whatever a pair's topic, its common words have their usual translations. If one side is in another
language, the common words of the other side lose theirs: nearly all of them, or about half for a
close relative. *Retention* is the lexicon's evidence for those words, over what they usually have.
"""

from collections.abc import Sequence

import numpy as np

from .features import Pairs
from .languages import Minority
from .lexicon import Lexicon

MIN_COMMON_COUNT = 4
LEAST_USUAL_EVIDENCE = 0.05  # for any stem, so that pairs with no common word have no retention
BENEFIT_OF_DOUBT = 30.0  # nats of usual evidence, with which each minority starts
MAX_FOREIGN_RETENTION = 0.55  # of a whole minority
RETENTION_MARGIN = 0.7  # above its minority's, from which a pair is kept all the same


class MinorityJudge:
    """Decides which minorities are foreign.

    Args:
        minorities: The groups that stand apart.
        lexicon: Learned from pairs that are in none of them.
        natives: A sample of such pairs.
        members: A sample of the others.
        groups: For each of those, the index of its minority.
    """

    def __init__(
        self,
        minorities: Sequence[Minority],
        lexicon: Lexicon,
        *,
        natives: Pairs,
        members: Pairs,
        groups: np.ndarray,
    ) -> None:
        self._lexicon = lexicon
        self._other_sides = np.array([1 - minority.side for minority in minorities], int)
        self._common_stems = []  # by side: their hashes in order, and their mean evidence
        for stems, evidence in zip(natives.stems, lexicon.evidence(natives), strict=True):
            hashes, ids, counts = np.unique(stems.hashes, return_inverse=True, return_counts=True)
            means = np.bincount(ids, evidence) / counts
            self._common_stems.append((hashes, np.where(counts >= MIN_COMMON_COUNT, means, 0)))
        self._retentions = np.ones(len(minorities))
        if len(members):
            actual, usual = (
                np.bincount(groups, values, len(minorities)) + BENEFIT_OF_DOUBT
                for values in self._evidence(members, groups)
            )
            self._retentions = actual / usual

    def is_foreign(self, members: Pairs, groups: np.ndarray) -> np.ndarray:
        """Judge some pairs, given the index of the minority of each."""
        if not len(members):
            return np.zeros(0, bool)
        actual, usual = self._evidence(members, groups)
        retentions = self._retentions[groups]
        is_like_its_group = actual < (np.maximum(retentions, 0) + RETENTION_MARGIN) * usual
        return np.asarray((retentions < MAX_FOREIGN_RETENTION) & is_like_its_group)

    def _evidence(self, members: Pairs, groups: np.ndarray) -> np.ndarray:
        """(2, pairs): the actual and the usual evidence for the side that is not in question."""
        totals = []
        sides = zip(members.stems, self._lexicon.evidence(members), self._common_stems, strict=True)
        for stems, evidence, (hashes, means) in sides:
            ids = np.minimum(np.searchsorted(hashes, stems.hashes), len(hashes) - 1)
            usual = np.where(hashes[ids] == stems.hashes, means[ids], 0)
            actual = np.where(usual > 0, evidence, 0)
            usual = np.maximum(usual, LEAST_USUAL_EVIDENCE)
            totals.append([np.bincount(stems.rows, each, len(members)) for each in (actual, usual)])
        return np.where(self._other_sides[groups] == 0, totals[0], totals[1])
