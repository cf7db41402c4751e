"""What the preset `best` adds to `auto` for a new model that writes text. See docs/best.md."""

from ...config import Config
from ..networks import can_point
from . import Choice

CONSISTENCY = 1.0
LENGTHENING = 1.8  # of the run; with two passes a batch, it takes about four times as long


def choices(auto: Config) -> list[Choice]:
    """Choose the methods that can work, given the settings that `auto` would run with."""
    train = auto.train
    if train.init_from:
        return []
    chosen = []
    if can_point(auto.model):
        reason = "they help to follow the source's order, but CTranslate2 cannot run them"
        chosen.append(Choice({"model.cross_positions": True}, reason))
    if train.loss == "cross_entropy" and any(auto.model.dropout_rates().values()):
        reason = "two passes that must agree make better use of dropout"
        chosen.append(Choice({"train.consistency": CONSISTENCY}, reason))
    if not (train.max_epochs or train.max_updates or train.max_minutes):
        epochs = round(LENGTHENING * train.default_epochs)
        chosen.append(Choice({"train.default_epochs": epochs}, "a regularised model learns longer"))
    return chosen
