"""Settings that a run takes over without being told.

It keeps the defaults and preset values that it started with, whatever they are today, and its
model files pass a few settings on to the runs that fine-tune them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import yaml

from .loading import UNNAMED, GivenSettings
from .run import Config, flatten

# What a model file records for its children, besides its `model` section and its info.
RECORDED_KEYS = (
    "validation.metric",
    "validation.beam",
    "memory.matches",
    "memory.dropout",
    "memory.retriever_lr",
    "memory.reindex_every",
)


def recorded_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Pick from flat settings those that pass from a model file to its children."""
    return {key: values[key] for key in RECORDED_KEYS if key in values}


@dataclass(frozen=True)
class Inheritance:
    """The settings of a run that its user did not choose. Each state holds them.

    Attributes:
        preset: That of the command that started the run, as in `GivenSettings`.
        values: Every setting that this command did not give explicitly, by its flat key.
        reasons: For the values that `auto` chose, a line each.
    """

    preset: str | None
    values: dict[str, Any]
    reasons: Sequence[str] = ()

    def completed(self, given: GivenSettings, config: Config) -> "Inheritance":
        """Add what else the command inherits, such as settings that are newer than the run."""
        if not given.has_preset(self.preset):
            return self
        values = config.flat()
        inherited = {key: value for key, value in values.items() if key not in given.explicit}
        return replace(self, values=inherited | self.values)


def as_when_started(
    given: GivenSettings, state_meta: dict[str, Any]
) -> tuple[GivenSettings, Inheritance]:
    """Read a command as the h5nmt that started the run did.

    Args:
        given: The command that resumes the run.
        state_meta: The header of the run's newest state.

    Returns:
        The command over what the run inherited, and that inheritance. A command with another
        preset than the run's comes back as it was, and must match the run by itself.
    """
    saved = flatten(state_meta["config"])
    if "inheritance" in state_meta:
        inheritance = Inheritance(**state_meta["inheritance"])
    else:
        inheritance = _inheritance_in_first_release(given.preset, saved)
    if not given.has_preset(inheritance.preset):
        return given, inheritance
    # A setting newer than the run takes its default, which is what the run has done so far.
    known = {key: value for key, value in given.inherited.items() if key in saved}
    return replace(given, inherited=known | inheritance.values), inheritance


def _inheritance_in_first_release(preset: str | None, saved: dict[str, Any]) -> Inheritance:
    """Infer the inheritance of a state that records none: all that equals its preset's values."""
    table = yaml.safe_load(files(__package__).joinpath("version1.yaml").read_bytes())
    preset_values = table["defaults"] | table.get("tiny" if preset == UNNAMED else preset, {})
    inherited = {key: saved[key] for key, value in preset_values.items() if value == saved[key]}
    return Inheritance(preset, inherited)
