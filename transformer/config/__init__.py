"""Settings: what there is (`sections`), and where the values come from (`loading`)."""

from .loading import load_config, parse_assignments, presets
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
    "Config",
    "Count",
    "DecodeConfig",
    "GateConfig",
    "ModelConfig",
    "ModelSettings",
    "OptimConfig",
    "Positive",
    "Section",
    "Seed",
    "TrainConfig",
    "checked",
    "load_config",
    "parse_assignments",
    "presets",
]
