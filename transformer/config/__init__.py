"""Settings: what there is (`sections`), and where the values come from (`loading`)."""

from .inheritance import Inheritance, as_when_started
from .loading import UNNAMED, Given, load_config, parse_assignments, presets, read_settings
from .sections import (
    Config,
    Count,
    DecodeConfig,
    GateConfig,
    ModelConfig,
    ModelSettings,
    OptimConfig,
    Positive,
    Section,
    Seed,
    TrainConfig,
    checked,
)

__all__ = [
    "UNNAMED",
    "Config",
    "Count",
    "DecodeConfig",
    "GateConfig",
    "Given",
    "Inheritance",
    "ModelConfig",
    "ModelSettings",
    "OptimConfig",
    "Positive",
    "Section",
    "Seed",
    "TrainConfig",
    "as_when_started",
    "checked",
    "load_config",
    "parse_assignments",
    "presets",
    "read_settings",
]
