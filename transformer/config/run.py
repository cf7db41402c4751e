"""All the settings of a run, as a tree of sections or as flat keys such as `optim.lr`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, SerializeAsAny, field_validator, model_validator

from ..errors import InputError
from .base import Count, Section, Seed
from .decode import DecodeConfig
from .gate import GateConfig
from .lora import LoraConfig
from .memory import MemoryConfig
from .model import ModelConfig, ModelSettings, settings_of_kind
from .optim import OptimConfig
from .train import TrainConfig
from .validation import ValidationConfig


class Config(Section):
    """The settings of a run. docs/settings.md explains each key."""

    seed: Seed = 1
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    precision: Literal["auto", "fastest", "fp32", "tf32", "bf16", "fp16"] = "auto"
    threads: Count | None = None
    deterministic: bool = False
    model: SerializeAsAny[ModelSettings] = ModelConfig()
    optim: OptimConfig = OptimConfig()
    train: TrainConfig = TrainConfig()
    gate: GateConfig = GateConfig()
    memory: MemoryConfig = MemoryConfig()
    lora: LoraConfig = LoraConfig()
    validation: ValidationConfig = ValidationConfig()
    decode: DecodeConfig = DecodeConfig()

    @field_validator("model", mode="before")
    @classmethod
    def _validate_model_by_kind(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        settings_class = settings_of_kind(values.get("kind", "transformer"))
        return settings_class.model_validate(values)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gate.enabled and self.train.policy != "threshold":
            raise ValueError("the gate is a policy too; set gate.enabled or train.policy, not both")
        return self

    def flat(self) -> dict[str, Any]:
        """Return every setting under its flat key, with values that JSON can hold."""
        return flatten(self.model_dump(mode="json"))

    def to_yaml(self) -> str:
        """Return every setting as the text of a file that `--config` takes."""
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


SECTIONS = [name for name, value in Config() if isinstance(value, Section)]


def flatten(tree: Mapping[str, Any]) -> dict[str, Any]:
    """Turn `{"optim": {"lr": 1}}` into `{"optim.lr": 1}`. Keys that are flat already stay.

    Only sections are opened: a mapping below one, such as `optim.lr_multipliers`, is a value.
    """
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and "." not in str(key):
            entries = {f"{key}.{name}": setting for name, setting in value.items()}
        elif key in SECTIONS and value is None:  # a heading with nothing under it
            entries = {}
        else:
            entries = {str(key): value}
        repeated = entries.keys() & flat.keys()
        if repeated:
            raise InputError(f"'{min(repeated)}' is given twice; keep one")
        flat |= entries
    return flat
