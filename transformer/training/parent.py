"""What a fine-tuning run takes over from its parent, the model in `train.init_from`.

The parent's settings win over those of presets, and lose to the user's. How to train (the
optimizer, the schedule, the sizes) is not inherited: fine-tuning needs other values.

It takes two steps. The kind of model decides which settings exist and what `auto` chooses, so it
is read from the file's header first. The rest follows once the parent is loaded, which is also
when a Hugging Face model's becomes known.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import registry
from ..config import Config, GivenSettings, Inheritance, flatten, recorded_settings
from ..data.dataset import Split
from ..data.preparation.text_habits import TextHabits
from ..log import quietly
from ..model.file import Model, model_path
from ..model.info import ModelInfo
from ..search.settings import LENGTH_ALLOWANCE
from ..storage.hdf5 import Reader, interpreting

_RATIO = "decode.max_length_ratio"
TOLERATED_CUT_SHARE = 0.001  # of the training targets, by the parent's length limit
MIN_PAIRS_FOR_NEW_HABITS = 100


def with_parent_header(given: GivenSettings) -> GivenSettings:
    """Inherit the parent's `model` section, and the settings that its file records."""
    name = given.explicit.get("train.init_from")
    if not name or str(name).startswith(registry.HUB_PREFIX):
        return given
    with quietly(), Reader(model_path(Path(str(name))), "model") as file, interpreting(file.path):
        values = recorded_settings(file.meta.get("settings", {}))
        network = file.meta["network"]
        if not registry.lookup("model", network["kind"]).Settings.pretrained:
            values |= flatten({"model": network["settings"] | {"kind": network["kind"]}})
    return given.inheriting(values)


def with_parent_model(
    config: Config, inheritance: Inheritance, parent: Model, train: Split
) -> tuple[Config, Inheritance]:
    """Inherit the loaded parent's dropout rates, decoding settings and BLEU tokenizer.

    With adapters, a preset's moving average is turned off too.

    Args:
        config: The new run's settings so far.
        inheritance: Those of them that the user did not set, which alone may change here.
        parent: The model to fine-tune.
        train: The new training data.
    """
    rates = parent.network.settings.dropout_settings()
    values: dict[str, Any] = flatten(
        {
            "model": dict.fromkeys(config.model.dropout_rates(), 0.0) | rates,
            "decode": parent.info.decode.model_dump(mode="json"),
            "validation.tokenize": None,  # the task then takes it from the parent's info
        }
    )
    if _RATIO not in inheritance.values:  # the user set it, and a fixed limit would override it
        values["decode.max_length"] = None
    if config.lora.rank:  # the mean of the factors is not the mean of the models
        values["train.ema_decay"] = 0.0

    # `auto` may have raised the ratio for this data. That stands only if it saves translations.
    other_reasons = [reason for reason in inheritance.reasons if not reason.startswith(_RATIO)]
    auto_chose_ratio = len(other_reasons) < len(inheritance.reasons)
    if auto_chose_ratio and _ratio_cuts_targets(parent, train):
        del values[_RATIO]
    else:
        inheritance = replace(inheritance, reasons=other_reasons)

    inherited = {key: value for key, value in values.items() if key in inheritance.values}
    config = GivenSettings(None, config.flat() | inherited, explicit={}).resolve()
    return config, replace(inheritance, values=inheritance.values | inherited)


def with_parent_habits(info: ModelInfo, parent: ModelInfo, train: Split) -> ModelInfo:
    """Split and protect text as the parent does, unless the new pairs have shown otherwise.

    A few pairs can show that the new task is not translation, but no more than that.
    """
    is_measured = parent.single_sentences or parent.keeps_placeholders is not None
    looks_like_translation = any(train.meta.get(key) for key in TextHabits._fields)
    if is_measured and looks_like_translation and train.meta["examples"] < MIN_PAIRS_FOR_NEW_HABITS:
        return info.model_copy(update={key: getattr(parent, key) for key in TextHabits._fields})
    return info


def _ratio_cuts_targets(parent: Model, train: Split) -> bool:
    """Return whether the parent's `decode.max_length_ratio` is too low for the training pairs."""
    decode = parent.info.decode
    if decode.max_length:
        return False
    *source_lengths, target_lengths = map(train.lengths, range(len(train.tokens)))
    limits = decode.max_length_ratio * np.max(source_lengths, axis=0) + LENGTH_ALLOWANCE
    return bool(np.mean(target_lengths > limits) > TOLERATED_CUT_SHARE)
