"""Finding the pairs whose sides do not say the same: they are misaligned, or one is cut short."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ..filters import Reason
from .detector import Detector
from .features import FOLDS, Pairs
from .lexicon import Lexicon

KEPT_SHARES = (0.2, 0.8)  # the range of what is left of a side that is cut on purpose
# Where translations are free, many look cut short, so that test must be the surer one.
MAX_CONFUSED = {Reason.MISALIGNED: 0.05, Reason.CUT_SHORT: 0.01}
TAIL = 0.6  # where the last part of a text starts


class PairingJudge:
    """Learns from a sample what a pair is like whose sides belong together.

    Args:
        sample: Pairs in the right languages, in the corpus's order.
        lexicon: That of the corpus.
        random: Draws the cuts of the pairs that are spoiled on purpose.
    """

    def __init__(self, sample: Pairs, lexicon: Lexicon, random: np.random.Generator) -> None:
        self._lexicon = lexicon
        self._endings = Counter(_endings(sample))
        self._side_endings = [Counter(map(_ending, texts)) for texts in sample.sides]
        self._usual_ratio = np.median(sample.lengths[1] / sample.lengths[0])
        real_features = self._features(sample)
        self._detectors = [
            (reason, Detector(real_features, self._features(spoiled), MAX_CONFUSED[reason]))
            for reason, spoiled in _spoil(sample, random)
        ]

    @property
    def finds_misaligned(self) -> bool:
        """Whether the sample has taught enough to tell a translation from its neighbour."""
        return all(found.can_tell for why, found in self._detectors if why == Reason.MISALIGNED)

    def judge(self, pairs: Pairs) -> np.ndarray:
        """Return the `Reason` of each pair."""
        features = self._features(pairs)
        suspicions = np.array([detector.suspicion(features) for _, detector in self._detectors])
        reasons = np.array([reason for reason, _ in self._detectors], np.uint8)
        return np.where(suspicions.any(0), reasons[suspicions.argmax(0)], np.uint8(Reason.KEPT))

    def _features(self, pairs: Pairs) -> np.ndarray:
        """Describe how well the words, lengths and endings of each pair agree."""
        columns = []
        for stems, evidence in zip(pairs.stems, self._lexicon.evidence(pairs), strict=True):
            for wanted in (stems.places >= 0, stems.places >= TAIL):
                rows = stems.rows[wanted]
                total = np.bincount(rows, evidence[wanted], len(pairs))
                columns.append(total / np.sqrt(np.bincount(rows, minlength=len(pairs)) + 1))
        expected_lengths = pairs.lengths[0] * self._usual_ratio
        total_lengths = expected_lengths + pairs.lengths[1]
        # A long pair's lengths agree better than a short one's, but not by a square root's worth.
        columns.append((pairs.lengths[1] - expected_lengths) / total_lengths**0.75)
        columns.append(np.log(total_lengths))
        endings = _endings(pairs)
        together = np.array([self._endings[both] for both in endings]) + 1
        for side, counts in enumerate(self._side_endings):
            columns.append(np.log(together / [counts[both[side]] + 2 for both in endings]))
        return np.column_stack(columns)


def _ending(text: str) -> str:
    """Return the sign with which a text ends, or "" if that is a letter or digit."""
    return "" if text[-1].isalnum() else text[-1]


def _endings(pairs: Pairs) -> list[tuple[str, str]]:
    return list(zip(map(_ending, pairs.sources), map(_ending, pairs.targets), strict=True))


def _spoil(pairs: Pairs, random: np.random.Generator) -> Iterator[tuple[Reason, Pairs]]:
    """Yield the pairs with each fault in turn."""
    neighbours = np.arange(len(pairs))
    for fold in range(FOLDS):  # within a fold, so that the lexicon knows neither text
        rows = np.flatnonzero(pairs.folds == fold)
        neighbours[rows] = np.roll(rows, 1)
    targets = [pairs.targets[row] for row in neighbours]
    misaligned = Pairs(pairs.sources, targets, pairs.folds)
    # Another target of the same source is no fault.
    own_sources = np.array(pairs.sources, object)
    is_fault = own_sources[neighbours] != own_sources
    yield Reason.MISALIGNED, misaligned.where(is_fault) if is_fault.any() else misaligned
    for keeps_ending in (False, True):
        sources = _cut(pairs.sources, keeps_ending, random)
        yield Reason.CUT_SHORT, Pairs(sources, pairs.targets, pairs.folds)
        targets = _cut(pairs.targets, keeps_ending, random)
        yield Reason.CUT_SHORT, Pairs(pairs.sources, targets, pairs.folds)


def _cut(texts: Sequence[str], keeps_ending: bool, random: np.random.Generator) -> list[str]:
    """Cut each text short, every other one at a space if there is one."""
    cut_texts: list[str] = []
    for text, share in zip(texts, random.uniform(*KEPT_SHARES, len(texts)).tolist(), strict=True):
        start = text[: int(len(text) * share) + 1]
        if len(cut_texts) % 2 or start.endswith(" "):
            start = start.rpartition(" ")[0] or start
        cut_texts.append(start + _ending(text) if keeps_ending else start)
    return cut_texts
