"""What the preset `auto` chooses for fine-tuning, where a model has much to lose."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..config import read_settings
from ..data.dataset import DataSet
from ..data.preparation.writer import DEFAULT_BATCH_TOKENS
from ..tasks.labelling.metrics import built_in
from ..tasks.labelling.schemes import Tags
from ..tasks.labelling.task import scheme_of

BATCHES_PER_UPDATE = 2  # each has one length, and length often goes with the label


class Choice(NamedTuple):
    settings: dict[str, Any]
    reason: str


def _gentle() -> dict[str, Any]:
    return read_settings("finetune").inherited | {"train.ema_decay": 0.0}


def _rate(whole: float, adapters: float, own: Mapping[str, Any]) -> Choice:
    if own.get("lora.rank"):
        return Choice({"optim.lr": adapters}, "adapters start from nothing, and take larger steps")
    return Choice({"optim.lr": whole}, "a higher rate would undo the pretraining")


def for_writing(decoder_only: bool, own: Mapping[str, Any]) -> list[Choice]:
    gentle = _gentle()
    if not decoder_only and not own.get("lora.rank"):
        return [Choice(gentle, "fine-tuning takes small steps")]
    rate = _rate(1e-4, 1e-3, own)
    rest = {key: value for key, value in gentle.items() if key not in rate.settings}
    if decoder_only:
        rest |= {
            "train.label_smoothing": 0.0,
            "train.update_tokens": 500,
            "train.default_epochs": 2,
        }
    return [Choice(rest, "fine-tuning takes small steps"), rate]


def for_labelling(data: DataSet, own: Mapping[str, Any]) -> list[Choice]:
    train, scheme, rate = data.train, scheme_of(data), _rate(6e-5, 5e-4, own)
    gentle = _gentle() | {"optim.warmup": 0.1, "train.label_smoothing": 0.0}
    if not own.get("lora.rank"):
        gentle["optim.layer_decay"] = 0.9
    examples, by_words = int(train.examples.sum()), isinstance(scheme, Tags)
    in_update = int(np.clip(examples // 100, 8, 32 if examples > 20_000 else 16))
    in_update *= 4 if own.get("gate.enabled") else 1
    counted = in_update * int(train.target_tokens.sum()) // examples if by_words else in_update
    size = {"train.update_tokens": counted}
    if train.meta["batch_tokens"] == DEFAULT_BATCH_TOKENS:  # else the user chose it in `prepare`
        # A batch may have twice as many tokens in its source.
        tokens = in_update * int(train.tokens[0].sum()) / examples / 2
        batches = 8 if own.get("gate.enabled") else BATCHES_PER_UPDATE
        size["train.batch_tokens"] = max(64, int(1.1 * tokens / batches))
    rest = {key: value for key, value in gentle.items() if key not in {*size, *rate.settings}}
    return [
        Choice(rest, "fine-tuning takes small steps"),
        rate,
        Choice(
            size,
            f"about {in_update} examples an update{', counted in words' * by_words}",
        ),
        Choice({"validation.metric": next(iter(built_in(scheme)))}, "the usual one for this task"),
    ]
