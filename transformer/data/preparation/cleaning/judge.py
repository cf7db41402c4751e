"""Judging the pairs of one corpus by what a sample of it is like."""

import numpy as np
from rapidfuzz.distance import Indel

from ..filters import Reason
from .features import Pairs
from .junk import is_junk, is_unlike_prose
from .languages import NO_MINORITY, Languages
from .lexicon import Lexicon
from .minorities import MinorityJudge
from .pairing import PairingJudge

MIN_PAIRS = 100  # from fewer, nothing is learned
LANGUAGE_PAIRS = 15_000
DETECTOR_PAIRS = 6_000
LEXICON_CELLS = 16_000_000  # source stems times target stems, which bounds its memory
MIN_COPY_SIMILARITY = 0.8


class Judge:
    """Learns from a sample of a corpus, and then finds the noisy pairs in any part of it.

    Each stage learns from the pairs that those before it have let pass. A stage is left out, with
    those after it, if too few have.

    Args:
        sample: Pairs in the corpus's order.
        seed: Of the smaller samples, and of the pairs that are spoiled on purpose.
    """

    def __init__(self, sample: Pairs, seed: int) -> None:
        self._languages: Languages | None = None
        self._minorities: MinorityJudge | None = None
        self._pairing: PairingJudge | None = None
        random = np.random.default_rng(seed)

        sample = sample.where(~is_junk(sample))
        if len(sample) < MIN_PAIRS:
            return
        self._languages = Languages(sample.thinned(LANGUAGE_PAIRS, random))
        is_crossed, groups = self._languages.examine(sample)
        is_native = ~is_crossed & (groups == NO_MINORITY)
        is_member = ~is_crossed & ~is_native
        natives = sample.where(is_native)
        if len(natives) < MIN_PAIRS:
            return

        cells = natives.stems[0].counts @ natives.stems[1].counts
        lexicon = Lexicon(natives.thinned(len(natives) * LEXICON_CELLS / cells, random))
        members = sample.where(is_member)
        self._minorities = MinorityJudge(
            self._languages.minorities,
            lexicon,
            natives=natives.thinned(DETECTOR_PAIRS, random),
            members=members,
            groups=groups[is_member],
        )
        is_native[is_member] = ~self._minorities.is_foreign(members, groups[is_member])
        natives = sample.where(is_native).thinned(DETECTOR_PAIRS, random)
        self._pairing = PairingJudge(natives, lexicon, random)

    @property
    def finds_misaligned(self) -> bool:
        """Whether the sample has taught enough to tell a translation from its neighbour."""
        return self._pairing is not None and self._pairing.finds_misaligned

    def judge(self, pairs: Pairs) -> np.ndarray:
        """Return the `Reason` of each pair."""
        reasons = np.where(is_junk(pairs), Reason.JUNK, Reason.KEPT).astype(np.uint8)
        if not self._languages or not len(pairs):
            return reasons
        is_foreign, groups = self._languages.examine(pairs)
        # A lexicon that cannot tell a translation from its neighbour cannot tell a language either.
        if self._minorities and self.finds_misaligned:
            is_member = (groups != NO_MINORITY) & ~is_foreign
            members = pairs.where(is_member)
            is_foreign[is_member] = self._minorities.is_foreign(members, groups[is_member])
        found = self._pairing.judge(pairs) if self._pairing else np.zeros_like(reasons)
        found[is_foreign] = Reason.WRONG_LANGUAGE
        for row in np.flatnonzero((found != Reason.KEPT) & (reasons == Reason.KEPT)):
            reasons[row] = _best_name(Reason(found[row]), pairs.sources[row], pairs.targets[row])
        return reasons


def _best_name(reason: Reason, source: str, target: str) -> Reason:
    """Several tests may catch a copy or junk. Name it for what it is."""
    if reason == Reason.CUT_SHORT:
        return reason
    if Indel.normalized_similarity(source[:1000], target[:1000]) >= MIN_COPY_SIMILARITY:
        return Reason.COPY
    return Reason.JUNK if is_unlike_prose(source) or is_unlike_prose(target) else reason
