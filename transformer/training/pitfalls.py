"""What is allowed, but unlikely to be meant. Each finding is a warning at the start of a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..config import Config, GivenSettings, LoraConfig
from ..errors import InputError
from ..model.interface import Network
from .trainer import Trainer

# Each of these settings acts only while another setting has one of these values.
NEEDS: dict[str, tuple[str, tuple[Any, ...]]] = {
    "optim.momentum": ("optim.name", ("muon", "sgd", "rmsprop")),
    "optim.betas": ("optim.name", ("muon", "adamw", "adam", "rmsprop")),
    "optim.eps": ("optim.name", ("muon", "adamw", "adam", "rmsprop", "adagrad")),
    "optim.decay_share": ("optim.schedule", ("linear",)),
    "train.label_smoothing": ("train.loss", ("cross_entropy",)),
    "gate.noise_share": ("gate.rule", ("noise",)),
    "gate.reference_tokens": ("gate.rule", ("noise",)),
    "gate.alpha": ("gate.rule", ("published",)),
    "gate.patience": ("gate.rule", ("published",)),
    "gate.max_angle": ("gate.rule", ("published",)),
    "gate.half_life": ("gate.enabled", (True,)),
    "gate.rule": ("gate.enabled", (True,)),
}


def ineffective_settings(trainer: Trainer, given: GivenSettings) -> Iterator[str]:
    """Name the user's settings that another setting switches off.

    A value at its default passes, as a run's `config.yaml` spells out every setting.
    """
    config = trainer.config
    values = config.flat()
    defaults = Config().flat()
    changed = {key for key in given.explicit if values.get(key) != defaults.get(key)}
    for key, (switch, enabling_values) in NEEDS.items():
        if switch == "gate.rule" and not config.gate.enabled:
            switch, enabling_values = NEEDS[switch]
        if key in changed and values[switch] not in enabling_values:
            yield f"{key} has no effect with {switch}={str(values[switch]).lower()}"
    model_rates = trainer.learner.network.settings.dropout_settings()
    for name, rate in config.model.dropout_rates().items():
        if rate and f"model.{name}" in changed and name not in model_rates:
            yield f"model.{name} has no effect: {config.train.init_from} has no such dropout"
    if not config.lora.rank and config.lora != LoraConfig():
        yield "the settings under lora have no effect with lora.rank=0"
    if "train.review_batches" in changed and config.train.select_batches == 1:
        yield "train.review_batches has no effect with train.select_batches=1"


def outlived_settings(trainer: Trainer, given: GivenSettings) -> Iterator[str]:
    """Name the user's settings that concern only the time before a fork begins."""
    epochs = trainer.config.train.reverse_epochs
    is_over = trainer.progress.position >= epochs * trainer.limits.epoch_batches
    if "train.reverse_epochs" in given.explicit and epochs and is_over:
        yield f"train.reverse_epochs has no effect: the fork begins after epoch {epochs}"


def check_shape(
    config: Config, network: Network, given: GivenSettings, overrides: Mapping[str, Any]
) -> list[str]:
    """Refuse overrides of a fine-tuned model's shape, and return a warning if a file has any.

    A file or a nested override may well be shared with runs that start from scratch.
    """
    if not config.train.init_from:
        return []
    reason = f"the shape comes from {config.train.init_from}"
    # A pretrained model names its sizes otherwise, so none of ours can agree with it.
    pretrained = network.settings.pretrained
    unremarkable = Config().model.shape() if pretrained else network.settings.shape()
    unused = []
    for name, value in config.model.shape().items():
        key = f"model.{name}"
        if key not in given.explicit:
            continue
        differs = value != unremarkable.get(name)
        if key in overrides and (differs or pretrained):
            raise InputError(f"{key} cannot be set: {reason}")
        if differs:
            unused.append(key)
    return [f"{', '.join(unused)} can have no effect: {reason}"] if unused else []


def pitfalls(trainer: Trainer) -> Iterator[str]:
    """Name what does not go well with this data, or this model."""
    config = trainer.config
    if not trainer.data.held_out("dev"):
        yield "the data has no dev set, so the last model counts as the best"
        if config.validation.patience:
            yield "validation.patience has no effect without a dev set"
    yield from trainer.task.warnings(trainer.model())
    vocabularies = trainer.data.train.vocabularies.distinct
    if config.train.subword_dropout and not any(any(side.cuts()) for side in vocabularies):
        yield "train.subword_dropout has no effect: the vocabulary has no subwords to cut"
    if config.lora.rank and config.train.ema_decay:
        yield (
            "train.ema_decay averages each factor of an adapter on its own, which is not the mean "
            "of the models; for that, set train.keep_last and use 'h5nmt average'"
        )
    if config.gate.enabled:
        yield from _gate_pitfalls(trainer)


def _gate_pitfalls(trainer: Trainer) -> Iterator[str]:
    split = trainer.data.train
    batch_tokens = trainer.task.count(split.loss_tokens.mean(axis=1), int(split.examples.mean()))
    round_tokens = trainer.ranks.size * batch_tokens
    # The second round gives the first angle. The published rule needs another to compare it with.
    rounds = 3 if trainer.config.gate.rule == "published" else 2
    if trainer.config.train.update_tokens <= rounds * round_tokens:
        yield (
            f"the gate cannot end an update early, which takes {rounds} rounds of "
            f"{round_tokens:,.0f} {trainer.task.unit}; start a run with a higher "
            "train.update_tokens or a lower train.batch_tokens"
        )
