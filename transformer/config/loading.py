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
UNNAMED = "(default)"  # stands for the preset of a command that names none


@dataclass(frozen=True)
class Given:
    """What a command says about the settings. Keys are flat, as in `optim.lr`."""

    preset: str | None  # the one that it names or extends
    inherited: dict[str, Any]  # from that preset
    own: dict[str, Any]  # from the user's files and overrides
    reasons: tuple[str, ...] = ()  # for those inherited values that were chosen from the data

    def resolve(self) -> Config:
        values = self.inherited | self.own
        kind = settings_of_kind(values.get("model.kind", "transformer"))
        known = [key for key in Config().flat() if not key.startswith("model.")]
        known += [f"model.{name}" for name in kind.model_fields]
        nested: dict[str, Any] = {}
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            if key in known:
                value = os.fspath(value) if isinstance(value, os.PathLike) else value
                (nested.setdefault(section, {}) if section else nested)[name] = value
            elif key in self.own or section != "model":  # a preset describes the Transformer
                raise InputError(unknown_setting(key, known))
        return checked(Config, nested)


def read_settings(
    source: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> Given:
    """Read a preset or a YAML file, then apply overrides such as `{"optim.lr": 0.001}`."""
    given = _read(DEFAULT_PRESET if source is None else os.fspath(source), Path(), ())
    preset = UNNAMED if source is None else given.preset
    return Given(preset, given.inherited, given.own | flatten(overrides or {}))


def load_config(
    source: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> Config:
    return read_settings(source, overrides).resolve()


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    """Turn `KEY=VALUE` words into overrides. The last value of a key wins."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        # Only lists, mappings, quotes and null need YAML; a path may hold any character.
        plain = value[:1] not in "[{'\"" and value != "null"
        overrides[key] = value if plain else parse_yaml(value, f"--set {key}")
    return overrides


def presets() -> dict[str, Path]:
    folder = Path(str(files("transformer.cnfg")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _read(name: str, folder: Path, chain: tuple[Path, ...]) -> Given:
    path = presets().get(name, folder / name)
    if path.resolve() in chain:
        raise InputError(f"{path} extends itself; remove one 'extends' from the circle")
    try:
        with path.open("rb") as file:
            tree = parse_yaml(file.read(MAX_BYTES + 1), str(path)) or {}
    except OSError as error:
        raise InputError(
            f"'{name}' is neither a preset ({', '.join(presets())}) "
            f"nor a readable file ({error.strerror})"
        ) from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold 'key: value' settings, such as 'seed: 1'")
    parent = tree.pop("extends", None)
    base = Given(None, {}, {})
    if parent:
        base = _read(str(parent), path.parent, (*chain, path.resolve()))
    if name in presets():
        return Given(name, base.inherited | flatten(tree), {})
    return replace(base, own=base.own | flatten(tree))
