"""Which of `auto`'s choices act in a run. It prints only those."""

import torch

from ...config import Config


def idle_settings(config: Config, has_dev: bool) -> set[str]:
    """Name the settings that `auto` may choose, but that the rest of this run makes irrelevant.

    They are still set, so that a command means the same run on any machine.
    """
    train = config.train
    on_gpu = config.device != "cpu" and torch.cuda.is_available()
    is_idle = {
        "train.default_epochs": bool(train.max_epochs or train.max_updates or train.max_minutes),
        "train.label_smoothing": train.loss != "cross_entropy",
        "train.compile": not on_gpu,  # only there is it on by default
        "train.validate_every": not has_dev,
        "validation.metric": not has_dev,
        "gate.reference_tokens": config.gate.rule != "noise",
        "optim.decay_share": config.optim.schedule != "linear",
        "decode.max_length_ratio": config.decode.max_length is not None,
        "decode.length_penalty": config.decode.beam == 1 and config.validation.beam == 1,
    }
    return {key for key, idle in is_idle.items() if idle}
