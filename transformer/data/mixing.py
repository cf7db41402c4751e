"""How many batches each training corpus gives to an epoch."""

import numpy as np

from ..config import TrainConfig
from ..errors import InputError
from .dataset import Split


def corpus_quotas(split: Split, config: TrainConfig) -> list[int]:
    """Share an epoch's batches among the corpora. One with any weight gets at least one batch.

    An epoch has as many batches of pairs as are stored. Monolingual text comes on top of those.
    """
    batches = np.diff(split.corpus_bounds)
    tokens = np.add.reduceat(split.target_tokens, split.corpus_bounds[:-1])
    is_parallel = np.array([not corpus.monolingual for corpus in split.corpora])
    if config.corpus_weights is not None:
        weights = _given_weights(split, config.corpus_weights)
    elif split.corpora[0].languages:
        weights = _weights_by_direction(split, tokens, config)
        weights[~is_parallel] *= _monolingual_scale(weights, is_parallel, config.mono_share)
    else:
        weights = _tempered(tokens, config.corpus_temperature)
    batch_weights = weights * batches / tokens  # the weights are of target tokens, not of batches
    counted = is_parallel if weights[is_parallel].any() else ~is_parallel
    quotas = np.rint(batch_weights / batch_weights[counted].sum() * batches[counted].sum())
    return [int(quota) for quota in np.maximum(quotas, weights > 0)]


def _tempered(sizes: np.ndarray, temperature: float | None) -> np.ndarray:
    """Weigh sizes: in proportion at a temperature of 1, and more evenly the higher it is."""
    return np.asarray((sizes / sizes.max()) ** (1 / (temperature or 1)))


def _given_weights(split: Split, weights: list[float]) -> np.ndarray:
    if len(weights) == len(split.corpora):
        return np.array(weights)
    advice = "give one weight for each --train"
    if split.corpora[0].languages:
        advice = f"give one weight for each of {', '.join(map(str, split.corpora))}"
    raise InputError(
        f"train.corpus_weights has {len(weights)} weights, but the data has "
        f"{len(split.corpora)} training corpora; {advice}"
    )


def _weights_by_direction(split: Split, tokens: np.ndarray, config: TrainConfig) -> np.ndarray:
    """Weigh the directions, and share each one's weight among its corpora.

    The monolingual text of a language counts as a direction.
    """
    members: dict[object, list[int]] = {}
    for index, corpus in enumerate(split.corpora):
        members.setdefault((corpus.languages, corpus.monolingual), []).append(index)
    direction_tokens = np.array([tokens[indices].sum() for indices in members.values()])
    direction_weights = _tempered(direction_tokens, config.direction_temperature)
    weights = np.zeros(len(tokens))
    for indices, direction_weight in zip(members.values(), direction_weights, strict=True):
        within = _tempered(tokens[indices], config.corpus_temperature)
        weights[indices] = direction_weight * within / within.sum()
    return weights


def _monolingual_scale(weights: np.ndarray, is_parallel: np.ndarray, max_share: float) -> float:
    """Return the factor that keeps the weights of monolingual text within their share."""
    allowed = weights[is_parallel].sum() * max_share / (1 - max_share)
    wanted = weights[~is_parallel].sum()
    return float(allowed / wanted) if wanted > allowed else 1.0
