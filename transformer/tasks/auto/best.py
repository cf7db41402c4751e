"""What the preset `best` adds to `auto` for a new model that writes text. See docs/best.md."""

import math

from ...config import Config, ModelConfig
from ..networks import can_point
from . import Choice
from .facts import SMALL
from .from_scratch import WIDE_DECAY_FACTOR, WIDE_SHAPE, epochs_for

CONSISTENCY = 1.0
WIDTH_KEYS = ("model.dim", "model.ffn_dim", "model.heads")
GROWTH = 1.5  # of the dropout and the epochs, over those of `auto`
FFN_RATIO = 4  # to the width
FEWEST_DECODER_LAYERS = 4
SHORTEST_RUN = 2 / 3  # of the usual epochs; in a run cut shorter, regularisation only slows


def choices(auto: Config, target_tokens: int, keeps_width: bool) -> list[Choice]:
    """Choose the methods that can help.

    Args:
        auto: The settings that `auto` would run with.
        target_tokens: Those of the training pairs.
        keeps_width: Whether the width is settled, by the user or by a teacher.
    """
    train = auto.train
    model = auto.model
    if train.init_from:
        return []
    chosen = []
    if can_point(model):
        reason = "it helps to follow the source's order, but CTranslate2 cannot run the model"
        chosen.append(Choice({"model.cross_positions": True}, reason))
    is_small = target_tokens < SMALL
    slow_starters = []
    if isinstance(model, ModelConfig):
        if is_small:
            slow_starters = _consistency(model, train.loss)
        elif not keeps_width:
            slow_starters = _larger_model(model, auto.optim.weight_decay)
    needed_epochs = math.ceil(SHORTEST_RUN * epochs_for(target_tokens))
    if _planned_epochs(auto, target_tokens) < needed_epochs:
        return chosen + [_withheld(choice, auto, needed_epochs) for choice in slow_starters]
    chosen += slow_starters
    if not (is_small or train.max_epochs or train.max_updates or train.max_minutes):
        epochs = int(GROWTH * train.default_epochs)
        chosen.append(Choice({"train.default_epochs": epochs}, "a longer run learns more"))
    return chosen


def _withheld(choice: Choice, auto: Config, needed_epochs: int) -> Choice:
    """Keep `auto`'s values in place of a choice that needs a longer run, and say so."""
    values = auto.flat()
    reason = f"best goes higher only if the limits allow at least {needed_epochs} epochs"
    if not (auto.train.epoch_limit or auto.train.max_updates):
        reason += "; give train.max_epochs beside the minutes"
    return Choice({key: values[key] for key in choice.settings}, reason)


def _planned_epochs(auto: Config, target_tokens: int) -> float:
    """Estimate the run's length. It is 0 if only the clock ends it, as the speed is not known."""
    train = auto.train
    if not train.max_updates:
        return train.epoch_limit or 0
    update_tokens = min(train.update_tokens, auto.gate.reference_tokens or math.inf)
    return min(train.max_updates * update_tokens / target_tokens, train.max_epochs or math.inf)


def _consistency(model: ModelConfig, loss: str) -> list[Choice]:
    """Add consistency training, if the model and its loss allow it."""
    if loss != "cross_entropy" or not any(model.dropout_rates().values()):
        return []
    reason = "two passes that must agree make better use of dropout"
    return [Choice({"train.consistency": CONSISTENCY}, reason)]


def _larger_model(model: ModelConfig, weight_decay: float) -> list[Choice]:
    """Enlarge the model where it is small, and regularise it more."""
    dim = max(model.dim, WIDE_SHAPE["model.dim"])
    if dim > model.dim:
        weight_decay *= WIDE_DECAY_FACTOR
    settings = {
        "model.dim": dim,
        "model.ffn_dim": FFN_RATIO * dim,
        "model.decoder_layers": max(model.decoder_layers, FEWEST_DECODER_LAYERS),
        "model.dropout": round(GROWTH * model.dropout, 3),
        "optim.weight_decay": weight_decay,
    }
    return [Choice(settings, "a long run can fill a large, well regularised model")]
