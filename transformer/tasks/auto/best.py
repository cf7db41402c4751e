"""What the preset `best` adds to `auto` for a new model that writes text. See docs/best.md."""

from ...config import Config
from ...data.dataset import DataSet
from ...data.reversal import reversal_problem
from ..networks import can_point
from . import Choice, Settings

CONSISTENCY = 1.0
LENGTHENING = 1.8  # of the run; with two passes a batch, it takes about four times as long
REVERSED_SHARE = 0.4  # of the epochs, so that the wanted direction gets more than under `auto`


def choices(data: DataSet, auto: Config, user_settings: Settings) -> list[Choice]:
    """Choose the methods that suit the data, given the settings that `auto` would run with."""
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
    if train.max_updates or train.max_minutes:  # the number of epochs is then not known
        return chosen
    longer = round(LENGTHENING * train.default_epochs)
    epochs = train.max_epochs or user_settings.get("train.default_epochs", longer)
    chosen.append(Choice({"train.default_epochs": epochs}, "a longer run, for all that it learns"))
    if not reversal_problem(data.train):
        reason = "learning both directions first gets more out of each pair"
        chosen.append(Choice({"train.reverse_epochs": int(REVERSED_SHARE * epochs)}, reason))
    return chosen
