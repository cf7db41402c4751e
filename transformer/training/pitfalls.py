"""What is allowed, but unlikely to be meant. Each finding is a warning at the start of a run."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..config import Config, LoraConfig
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
    "gate.alpha": ("gate.enabled", (True,)),
    "gate.patience": ("gate.enabled", (True,)),
    "gate.max_angle": ("gate.enabled", (True,)),
    "gate.half_life": ("gate.enabled", (True,)),
}


def ignored(config: Config, own: Mapping[str, Any]) -> Iterator[str]:
    """A value at its default passes, as a run's `config.yaml` spells out every setting."""
    values, defaults = config.flat(), Config().flat()
    for key, (switch, acting) in NEEDS.items():
        if key in own and values[key] != defaults[key] and values[switch] not in acting:
            yield f"{key} has no effect with {switch}={str(values[switch]).lower()}"
    if not config.lora.rank and config.lora != LoraConfig():
        yield "the settings under lora have no effect with lora.rank=0"
    review = "train.review_batches"
    if values[review] != defaults[review] and config.train.select_batches == 1:
        yield f"{review} has no effect with train.select_batches=1"


def check_shape(
    config: Config, network: Network, own: Mapping[str, Any], overrides: Mapping[str, Any]
) -> list[str]:
    """A fine-tuned model keeps its shape. To ask for another in a flat override is an error.

    A file or a nested override may well be shared with runs that start from scratch.
    """
    if not config.train.init_from:
        return []
    shape, defaults = network.settings.shape(), Config().model.shape()
    pretrained = network.settings.pretrained
    reason, unused = f"the shape comes from {config.train.init_from}", []
    for name, value in config.model.shape().items():
        key = f"model.{name}"
        if key in own and (pretrained or value != shape.get(name)):
            if key in overrides:
                raise InputError(f"{key} cannot be set: {reason}")
            if not pretrained or value != defaults.get(name):
                unused.append(key)
    return [f"{', '.join(unused)} can have no effect: {reason}"] if unused else []


def pitfalls(trainer: Trainer) -> Iterator[str]:
    config = trainer.config
    if not trainer.data.held_out("dev"):
        yield "the data has no dev set, so the last model counts as the best"
        if config.validation.patience:
            yield "validation.patience has no effect without a dev set"
    yield from trainer.validator.task.warnings(trainer.model())
    train = trainer.data.train
    mean = trainer.validator.task.count(train.tokens.mean(axis=1), int(train.examples.mean()))
    round_tokens = trainer.ranks.size * mean
    if config.train.subword_dropout and not any(any(v.cuts()) for v in train.vocabularies.distinct):
        yield "train.subword_dropout has no effect: the vocabulary has no subwords to cut"
    if config.gate.enabled and config.train.update_tokens <= 3 * round_tokens:
        yield (
            f"the gate cannot end an update early, which takes three rounds of {round_tokens:,.0f} "
            "tokens; start a run with a higher train.update_tokens or a lower train.batch_tokens"
        )
