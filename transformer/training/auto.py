"""Applying the preset `auto`, whose rules belong to the tasks (`tasks/auto/`)."""

from dataclasses import replace
from pathlib import Path

from ..config import GivenSettings
from ..data.dataset import DataSet
from ..tasks.choosing import task_class


def fitted(given: GivenSettings, folder: Path) -> GivenSettings:
    """Add the task's choices for the data in `folder`, if the command asks for `auto`.

    What the user has set stays. Each choice that is taken gets a line with its reason.
    """
    if not given.is_auto:
        return given
    config = given.resolve()
    values = config.flat()
    user_settings = {key: values[key] for key in given.explicit}
    with DataSet(folder) as data:
        choices = task_class(config, data).auto_choices(data, user_settings)
    free_keys = values.keys() - user_settings.keys()
    inherited = dict(given.inherited)
    reasons = []
    for settings, reason in choices:
        taken = {key: value for key, value in settings.items() if key in free_keys}
        if taken:
            inherited |= taken
            assignments = " ".join(f"{key}={value}" for key, value in taken.items())
            reasons.append(f"{assignments}: {reason}")
    return replace(given, inherited=inherited, reasons=tuple(reasons))
