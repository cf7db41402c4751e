"""Applying the preset `auto`, whose rules belong to the tasks (`tasks/auto/`)."""

from dataclasses import replace
from pathlib import Path

from ..config import GivenSettings
from ..data.dataset import DataSet
from ..tasks.auto.effects import idle_settings
from ..tasks.choosing import task_class


def fitted(given: GivenSettings, folder: Path) -> GivenSettings:
    """Add the task's choices for the data in `folder`, if the command asks for `auto`.

    What the user has set stays. Each choice that has an effect gets a line with its reason.
    """
    if not given.is_auto:
        return given
    config = given.resolve()
    values = config.flat()
    user_settings = {key: values[key] for key in given.explicit}
    with DataSet(folder) as data:
        choices = task_class(config, data).auto_choices(data, user_settings)
        has_dev = bool(data.held_out("dev"))
    free_keys = values.keys() - user_settings.keys()
    inherited = dict(given.inherited)
    for settings, _ in choices:
        inherited |= {key: value for key, value in settings.items() if key in free_keys}
    given = replace(given, inherited=inherited)

    shown_keys = free_keys - idle_settings(given.resolve(), has_dev)
    reasons = []
    for settings, reason in choices:
        assignments = [f"{key}={value}" for key, value in settings.items() if key in shown_keys]
        if assignments:
            reasons.append(f"{' '.join(assignments)}: {reason}")
    return replace(given, reasons=tuple(reasons))
