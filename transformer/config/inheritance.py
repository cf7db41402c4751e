"""A run keeps the defaults and preset values that it started with, whatever they are today."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import yaml

from .loading import UNNAMED, Given
from .run import Config, flatten


@dataclass(frozen=True)
class Inheritance:
    """The settings of a run that its user did not choose. Each state holds them."""

    preset: str | None
    values: dict[str, Any]
    reasons: Sequence[str] = ()  # see `Given`

    def completed(self, given: Given, config: Config) -> "Inheritance":
        """With what this command inherits besides, such as settings newer than the run."""
        if given.preset != self.preset:
            return self
        inherited = {key: value for key, value in config.flat().items() if key not in given.own}
        return replace(self, values=inherited | self.values)


def as_when_started(given: Given, state_meta: dict[str, Any]) -> tuple[Given, Inheritance]:
    """Read a command as the h5nmt that started the run did."""
    saved = flatten(state_meta["config"])
    if "inheritance" in state_meta:
        inheritance = Inheritance(**state_meta["inheritance"])
    else:
        inheritance = _of_first_release(given.preset, saved)
    if given.preset != inheritance.preset:  # another command, which must match by itself
        return given, inheritance
    # A setting newer than the run takes its default, which is what the run has done so far.
    known = {key: value for key, value in given.inherited.items() if key in saved}
    return replace(given, inherited=known | inheritance.values), inheritance


def _of_first_release(preset: str | None, saved: dict[str, Any]) -> Inheritance:
    table = yaml.safe_load(files(__package__).joinpath("version1.yaml").read_bytes())
    values = table["defaults"] | table.get("tiny" if preset == UNNAMED else preset, {})
    return Inheritance(preset, {key: saved[key] for key in values if values[key] == saved[key]})
