"""The rules of the preset `auto`, which choose settings from the data. See docs/auto.md.

A task puts together the rules that suit it in `Task.auto_choices`, and `training/auto.py` applies
them. They never look at the machine, so a command gives the same run everywhere.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

Settings = Mapping[str, Any]  # by flat keys, such as "optim.lr"


class Choice(NamedTuple):
    """Some settings that `auto` chooses, and the reason that it prints for them."""

    settings: dict[str, Any]
    reason: str
