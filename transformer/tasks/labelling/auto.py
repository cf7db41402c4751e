"""What the preset `auto` chooses for fine-tuning a classifier, a tagger or an extractor."""

import numpy as np

from ...data.dataset import Split
from ...data.preparation.writer import DEFAULT_BATCH_TOKENS
from ..auto import Choice, Settings, finetuning
from .metrics import built_in
from .schemes import Scheme, Tags

BATCHES_PER_UPDATE = 2  # each has one length, and length often goes with the label
GATED_BATCHES_PER_UPDATE = 8
MANY_EXAMPLES = 20_000


def choices(train: Split, scheme: Scheme, user_settings: Settings) -> list[Choice]:
    """Choose the schedule, the rate, the update size and the metric."""
    settings = finetuning.preset_settings("optim.lr", "train.update_tokens")
    settings["optim.warmup"] = 0.1
    if scheme.smooths_labels:
        settings["train.label_smoothing"] = 0.0
    if not user_settings.get("lora.rank"):
        settings["optim.layer_decay"] = 0.9
    return [
        Choice(settings, finetuning.REASON),
        finetuning.learning_rate(user_settings, full=6e-5, lora=5e-4),
        _update_size(train, scheme, user_settings),
        Choice({"validation.metric": next(iter(built_in(scheme)))}, "the usual one for this task"),
    ]


def _update_size(train: Split, scheme: Scheme, user_settings: Settings) -> Choice:
    windows = int(train.examples.sum())
    terms = scheme.count(train.tokens.sum(axis=1), windows)
    windows_per_update = int(np.clip(windows // 100, 8, 32 if windows > MANY_EXAMPLES else 16))
    batches = BATCHES_PER_UPDATE
    settings = {}
    if user_settings.get("gate.enabled"):
        settings["gate.reference_tokens"] = windows_per_update * terms // windows
        windows_per_update *= 4
        batches = GATED_BATCHES_PER_UPDATE
    settings["train.update_tokens"] = windows_per_update * terms // windows
    if "train.update_tokens" in user_settings:
        windows_per_update = max(1, user_settings["train.update_tokens"] * windows // terms)
    if train.meta["batch_tokens"] == DEFAULT_BATCH_TOKENS:  # else the user chose it in `prepare`
        # A batch may have twice `batch_tokens` in its source.
        tokens = windows_per_update * int(train.tokens[0].sum()) / windows / 2
        settings["train.batch_tokens"] = max(64, int(1.1 * tokens / batches))
    if isinstance(scheme, Tags):
        return Choice(settings, f"about {windows_per_update} sentences an update, counted in words")
    return Choice(settings, f"about {windows_per_update} {scheme.unit} an update")
