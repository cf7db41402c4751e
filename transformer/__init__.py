"""h5nmt: train and use sequence-to-sequence models. The names in `__all__` are the public API."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import InputError, RunError, Stopped
from .registry import register

if TYPE_CHECKING:
    from .corpus.named import Corpus
    from .data.preparation.prepare import prepare
    from .distillation.distill import distill
    from .memory.entries import Match
    from .model.interface import Network
    from .tasks.evaluating.evaluate import evaluate
    from .tasks.labelling.labeller import Labeller
    from .training.launch import train
    from .training.update.policy import Policy, Verdict
    from .translation.translator import Translation, Translator

__version__ = "0.2.0"
__all__ = [
    "Corpus",
    "InputError",
    "Labeller",
    "Match",
    "Network",
    "Policy",
    "RunError",
    "Stopped",
    "Translation",
    "Translator",
    "Verdict",
    "distill",
    "evaluate",
    "prepare",
    "register",
    "train",
]

# An installation has `tools` and `cnfg` inside this package. A checkout has them beside it.
if not Path(__file__).with_name("tools").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# Imported on first use, so that `h5nmt --help` and `prepare` do not wait for torch.
_HOMES = {
    "Corpus": ".corpus.named",
    "Labeller": ".tasks.labelling.labeller",
    "Match": ".memory.entries",
    "distill": ".distillation.distill",
    "evaluate": ".tasks.evaluating.evaluate",
    "prepare": ".data.preparation.prepare",
    "train": ".training.launch",
    "Network": ".model.interface",
    "Policy": ".training.update.policy",
    "Verdict": ".training.update.policy",
    "Translation": ".translation.translator",
    "Translator": ".translation.translator",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
