"""The settings of a run.

Each section has a module of its name, and `run` joins them into `Config`. `loading` combines
presets, files and overrides, and `inheritance` keeps a resumed run on the values it began with.
"""

from .base import Count, Positive, Section, Seed, checked
from .decode import DecodeConfig
from .gate import GateConfig
from .inheritance import Inheritance, as_when_started, recorded_settings
from .loading import GivenSettings, load_config, parse_assignments, presets, read_settings
from .lora import LoraConfig
from .memory import MOST_MATCHES, MemoryConfig
from .model import ModelConfig, ModelSettings, RetrieverSettings
from .optim import OptimConfig
from .run import Config, flatten
from .train import TrainConfig

__all__ = [
    "MOST_MATCHES",
    "Config",
    "Count",
    "DecodeConfig",
    "GateConfig",
    "GivenSettings",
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
    "flatten",
    "load_config",
    "parse_assignments",
    "presets",
    "read_settings",
    "recorded_settings",
]
