"""How presets, files and overrides combine into the settings of a run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..errors import InputError
from .base import checked, unknown_setting
from .model import settings_of_kind
from .parsing import MAX_BYTES, parse_yaml
from .run import Config, flatten

DEFAULT_PRESET = "auto"
BEST_PRESET = "best"
UNNAMED = "(default)"  # stands for the preset of a command that names none


@dataclass(frozen=True)
class GivenSettings:
    """What a command says about the settings, in two layers. Keys are flat, as in `optim.lr`.

    Attributes:
        preset: The preset that the command names or extends, `UNNAMED`, or None for a file that
            extends nothing.
        inherited: The values that the user did not write: the preset's, to begin with.
        explicit: The values in the user's files and overrides. They win.
        reasons: For the inherited values that `auto` chose, a line each.
    """

    preset: str | None
    inherited: dict[str, Any]
    explicit: dict[str, Any]
    reasons: tuple[str, ...] = ()

    @property
    def is_auto(self) -> bool:
        """Whether the command asks for the default preset, which is fitted to the data."""
        return self.preset in (DEFAULT_PRESET, UNNAMED)

    @property
    def is_best(self) -> bool:
        """Whether it asks for the slower and better settings that are fitted to the data."""
        return self.preset == BEST_PRESET

    @property
    def stands_alone(self) -> bool:
        """Whether it can be resolved with no look at another run or model."""
        return not (self.explicit.get("train.init_from") or self.explicit.get("train.fork_from"))

    def has_preset(self, preset: str | None) -> bool:
        """Return whether the command's preset is `preset`. Naming none is naming `auto`."""
        return self.preset == preset or (self.is_auto and preset in (DEFAULT_PRESET, UNNAMED))

    def inheriting(self, values: Mapping[str, Any]) -> "GivenSettings":
        """Return a copy with `values` over the inherited layer, but still under the user's."""
        return replace(self, inherited=self.inherited | dict(values))

    def resolve(self) -> Config:
        """Combine the layers over the defaults, and refuse unknown keys and impossible values."""
        values = self.inherited | self.explicit
        known_keys = _known_keys(values.get("model.kind", "transformer"))
        tree: dict[str, Any] = {}
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            if key not in known_keys:
                if section == "model" and key not in self.explicit:
                    continue  # a preset describes the Transformer, and this is another kind
                raise InputError(unknown_setting(key, known_keys))
            if isinstance(value, os.PathLike):
                value = os.fspath(value)
            branch = tree.setdefault(section, {}) if section else tree
            branch[name] = value
        return checked(Config, tree)


def _known_keys(model_kind: object) -> list[str]:
    keys = [key for key in Config().flat() if not key.startswith("model.")]
    return keys + [f"model.{name}" for name in settings_of_kind(model_kind).model_fields]


def read_settings(
    source: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> GivenSettings:
    """Read a command's settings, without checking their keys and values yet.

    Args:
        source: The name of a preset, or a YAML file. By default, the preset `auto`.
        overrides: Values that win over both, such as `{"optim.lr": 0.001}`.
    """
    name = DEFAULT_PRESET if source is None else os.fspath(source)
    given = _read_with_parents(name, folder=Path(), extended_by=())
    preset = UNNAMED if source is None else given.preset
    return GivenSettings(preset, given.inherited, given.explicit | flatten(overrides or {}))


def load_config(
    source: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    """Read and check settings, as `read_settings` takes them. `auto` is not fitted to any data."""
    return read_settings(source, overrides).resolve()


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """Turn `KEY=VALUE` words into overrides. The last value of a key wins."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        # Only lists, mappings, quotes and null need YAML; a path may hold any character.
        is_yaml = value in ("", "null") or value.startswith(("[", "{", "'", '"'))
        overrides[key] = parse_yaml(value, f"--set {key}") if is_yaml else value
    return overrides


def presets() -> dict[str, Path]:
    """Return the file of each preset, by name."""
    folder = Path(str(files("transformer.cnfg")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _read_with_parents(name: str, folder: Path, extended_by: tuple[Path, ...]) -> GivenSettings:
    """Read a preset, or a file relative to `folder`, over whatever it extends."""
    path = presets().get(name, folder / name)
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself; remove one 'extends' from the circle")
    tree = _read_tree(name, path)
    parent_name = tree.pop("extends", None)
    parent = GivenSettings(None, {}, {})
    if parent_name:
        parent = _read_with_parents(str(parent_name), path.parent, (*extended_by, path.resolve()))
    if name in presets():
        return GivenSettings(name, parent.inherited | flatten(tree), {})
    return replace(parent, explicit=parent.explicit | flatten(tree))


def _read_tree(name: str, path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"'{name}' is neither a preset ({', '.join(presets())}) "
            f"nor a readable file ({error.strerror})"
        ) from None
    tree = parse_yaml(text, str(path)) or {}
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold 'key: value' settings, such as 'seed: 1'")
    return tree
