"""Applying the presets `auto` and `best`, whose rules belong to the tasks (`tasks/auto/`)."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import registry
from ..config import GivenSettings
from ..data.dataset import DataSet
from ..log import log, quietly
from ..model.file import model_path
from ..storage.hdf5 import Reader
from ..tasks.auto import Choice
from ..tasks.auto.effects import idle_settings
from ..tasks.choosing import task_class
from ..vocabulary.base import Vocabularies
from ..vocabulary.parts import keeps_ids

_FROM_PARENT = ("model.", "decode.length_penalty")


def fitted(given: GivenSettings, folder: Path) -> GivenSettings:
    """Add the task's choices for the data in `folder`, if the command asks for `auto` or `best`.

    What the user has set stays. Each choice that has an effect gets a line with its reason.
    """
    if not (given.is_auto or given.is_best):
        return given
    config = given.resolve()
    values = config.flat()
    user_settings = {key: values[key] for key in given.explicit}
    with DataSet(folder) as data:
        if _is_transfer(config.train.init_from, data):
            # It has as much to learn as a new model, but its shape and decoding are its parent's.
            del user_settings["train.init_from"]
            user_settings |= {key: values[key] for key in values if key.startswith(_FROM_PARENT)}
        free_keys = values.keys() - user_settings.keys()
        task = task_class(config, data)
        choices = task.auto_choices(data, user_settings)
        if given.is_best:
            auto = given.inheriting(_merged(choices, free_keys)).resolve()
            further = task.best_choices(data, auto, user_settings)
            if not further:
                log.info("the preset best has nothing to add to auto for this kind of run")
            # The other choices adapt to these, as to the user's.
            settled = _merged(further, free_keys)
            adapted = task.auto_choices(data, settled | user_settings)
            choices = [_without(choice, settled.keys()) for choice in adapted] + further
        has_dev = bool(data.held_out("dev"))
    given = given.inheriting(_merged(choices, free_keys))

    shown_keys = free_keys - idle_settings(given.resolve(), has_dev)
    reasons = []
    for settings, reason in choices:
        assignments = [f"{key}={value}" for key, value in settings.items() if key in shown_keys]
        if assignments:
            reasons.append(f"{' '.join(assignments)}: {reason}")
    return replace(given, reasons=tuple(reasons))


def _merged(choices: list[Choice], keys: Collection[str]) -> dict[str, Any]:
    """Collect the chosen values of those keys. A later choice wins."""
    return {key: value for settings, _ in choices for key, value in settings.items() if key in keys}


def _without(choice: Choice, keys: Collection[str]) -> Choice:
    settings = {key: value for key, value in choice.settings.items() if key not in keys}
    return Choice(settings, choice.reason)


def _is_transfer(parent: str | None, data: DataSet) -> bool:
    """Tell whether the run starts from a model file with another vocabulary than the data's."""
    if not parent or parent.startswith(registry.HUB_PREFIX):
        return False
    with quietly(), Reader(model_path(Path(parent)), "model") as file:
        return not keeps_ids(data.vocabularies, Vocabularies.read(file))
