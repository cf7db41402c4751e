"""Learning to find one kind of fault, from pairs that were given that fault on purpose.

A logistic regression tells the corpus's pairs from the spoiled ones. The threshold then follows
from the corpus: the share of its pairs that score like the worst of the spoiled ones estimates how
many have the fault. So a clean corpus loses next to nothing, and a dirty one is cut deeper.
"""

import numpy as np

KNOTS = (
    0.03,
    0.15,
    0.35,
    0.5,
    0.65,
    0.85,
    0.97,
)  # the quantiles at which a feature's line may bend
RIDGE = 20.0  # with less, a small sample's real faults are learned by heart as good
NEWTON_STEPS = 8
# The fault's rate is estimated from scores so bad that hardly a good pair has them: those above
# these log odds, but from within this range of the spoiled pairs' quantiles.
SURE_SCORE = 3.0
SURE_QUANTILES = (0.2, 0.75)
COST_OF_KEEPING = 3.0  # a bad pair, where dropping a good one costs 1
TYPICAL_QUANTILE = 0.35  # of the real scores, best first; it is a good pair if most are


class Detector:
    """Finds the pairs that are like the spoiled ones.

    Args:
        real: (pairs, features), of a sample of the corpus.
        spoiled: Likewise, of pairs that have the fault.
        max_confused: The share of those that may score better than a typical real pair.

    Attributes:
        can_tell: Whether the two differ enough. If not, nothing is found.
    """

    def __init__(self, real: np.ndarray, spoiled: np.ndarray, max_confused: float) -> None:
        features = np.concatenate([real, spoiled])
        self._mean = features.mean(0)
        self._spread = features.std(0) + 1e-6
        self._knots = np.quantile((features - self._mean) / self._spread, KNOTS, axis=0)
        labels = np.arange(len(features)) >= len(real)
        self._weights = _logistic_regression(self._expand(features), labels)

        real_scores = np.sort(self._score(real))
        spoiled_scores = np.sort(self._score(spoiled))
        typical = np.quantile(real_scores, TYPICAL_QUANTILE)
        self.can_tell = bool(1 - _share_from(spoiled_scores, typical) <= max_confused)
        sure = np.clip(SURE_SCORE, *np.quantile(spoiled_scores, SURE_QUANTILES))
        self._rate = _share_from(real_scores, sure) / _share_from(spoiled_scores, sure)
        # For each threshold, the shares of the corpus that it would drop rightly and wrongly.
        rightly = self._rate * _share_from(spoiled_scores, real_scores)
        wrongly = _share_from(real_scores, real_scores) - rightly
        gains = COST_OF_KEEPING * rightly - wrongly
        is_worthwhile = self.can_tell and gains.max() > 0
        self._threshold = real_scores[gains.argmax()] if is_worthwhile else np.inf

    def suspicion(self, features: np.ndarray) -> np.ndarray:
        """Return 0 for a pair to keep, and else roughly the chance that it has the fault."""
        scores = self._score(features)
        return np.where(scores >= self._threshold, self._rate * np.exp(np.minimum(scores, 50)), 0)

    def _score(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self._expand(features) @ self._weights)

    def _expand(self, features: np.ndarray) -> np.ndarray:
        """Return the inputs of the regression, in which each feature has a bent line."""
        standard = (features - self._mean) / self._spread
        hinges = [np.maximum(standard - knots, 0) for knots in self._knots]
        return np.column_stack([np.ones(len(features)), standard, *hinges])


def _share_from(sorted_scores: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
    """Return the share of the scores that are at least each threshold."""
    return 1 - np.searchsorted(sorted_scores, thresholds) / len(sorted_scores)


def _logistic_regression(inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Fit the weights by Newton's method."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(NEWTON_STEPS):
        chances = 0.5 + 0.5 * np.tanh(inputs @ weights / 2)
        gradient = inputs.T @ (chances - labels) + RIDGE * weights
        scaled = inputs * np.sqrt(chances * (1 - chances))[:, None]
        weights -= np.linalg.solve(scaled.T @ scaled + RIDGE * np.eye(len(weights)), gradient)
    return weights
