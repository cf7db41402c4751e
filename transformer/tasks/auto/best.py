"""What the preset `best` adds to `auto` for a new model that writes text. See docs/best.md."""

import math

from ...config import Config, ModelConfig
from ..networks import can_point
from . import Choice
from .facts import MODEST
from .from_scratch import epochs_for

CONSISTENCY = 1.0
FEWEST_EPOCHS = 30
HEAVY_DROPOUT = 0.2  # `auto` chooses it where it expects the model to overfit
WIDENING = 2  # of the feed-forward layers
WIDER_DROPOUT = 1.5  # times that of `auto`
SHORTEST_RUN = 2 / 3  # of the usual epochs; in a run cut shorter, regularisation only slows


def choices(auto: Config, target_tokens: int) -> list[Choice]:
    """Choose the methods that can help.

    Args:
        auto: The settings that `auto` would run with.
        target_tokens: Those of the training pairs.
    """
    train = auto.train
    if train.init_from:
        return []
    chosen = []
    if can_point(auto.model):
        reason = "they help to follow the source's order, but CTranslate2 cannot run them"
        chosen.append(Choice({"model.cross_positions": True}, reason))
    needed_epochs = math.ceil(SHORTEST_RUN * epochs_for(target_tokens))
    if _planned_epochs(auto, target_tokens) < needed_epochs:
        reason = f"best regularises more only in a run that is set to last {needed_epochs} epochs"
        return [*chosen, Choice({"train.consistency": 0.0}, reason)]
    chosen += _fuller_use_of_data(auto, target_tokens)
    has_limit = train.max_epochs or train.max_updates or train.max_minutes
    if not has_limit and train.default_epochs < FEWEST_EPOCHS:
        reason = "a regularised model learns longer"
        chosen.append(Choice({"train.default_epochs": FEWEST_EPOCHS}, reason))
    return chosen


def _planned_epochs(auto: Config, target_tokens: int) -> float:
    """Estimate the run's length. It is 0 if only the clock ends it, as the speed is not known."""
    train = auto.train
    if not train.max_updates:
        return train.epoch_limit or 0
    update_tokens = min(train.update_tokens, auto.gate.reference_tokens or math.inf)
    return min(train.max_updates * update_tokens / target_tokens, train.max_epochs or math.inf)


def _fuller_use_of_data(auto: Config, target_tokens: int) -> list[Choice]:
    """Regularise a model that overfits, and widen one that does not."""
    model = auto.model
    if not isinstance(model, ModelConfig):
        return []
    if target_tokens >= MODEST and model.dropout < HEAVY_DROPOUT:
        settings = {
            "model.ffn_dim": WIDENING * model.ffn_dim,
            "model.dropout": round(WIDER_DROPOUT * model.dropout, 3),
        }
        return [Choice(settings, "a corpus of this size can fill a larger model")]
    if auto.train.loss != "cross_entropy" or not any(model.dropout_rates().values()):
        return []
    reason = "two passes that must agree make better use of dropout"
    return [Choice({"train.consistency": CONSISTENCY}, reason)]
