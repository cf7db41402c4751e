"""Settings: what there is (`sections`), and where the values come from (`loading`)."""

from .inheritance import Inheritance, as_when_started
from .loading import UNNAMED, Given, load_config, parse_assignments, presets, read_settings
from .sections import (
    MOST_MATCHES,
    Config,
    Count,
    DecodeConfig,
    GateConfig,
    LoraConfig,
    MemoryConfig,
    ModelConfig,
    ModelSettings,
    OptimConfig,
    Positive,
    RetrieverSettings,
    Section,
    Seed,
    TrainConfig,
    checked,
)

__all__ = [
    "MOST_MATCHES",
    "UNNAMED",
    "Config",
    "Count",
    "DecodeConfig",
    "GateConfig",
    "Given",
    "Inheritance",
    "LoraConfig",
    "MemoryConfig",
    "ModelConfig",
    "ModelSettings",
    "OptimConfig",
    "Positive",
    "RetrieverSettings",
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
