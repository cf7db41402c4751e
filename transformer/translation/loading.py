"""Loading torch models for a `Translator`. It is imported only when one is loaded."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ..backends import Backend, choose_backend
from ..errors import InputError
from ..log import log
from ..memory.entries import Entries
from ..model.file import Model, load_model
from ..registry import HUB_PREFIX
from ..text.directions import shared_directions
from .adapting import Adaptation

PRECISIONS = ("fp32", "tf32", "bf16", "fp16", "auto", "fastest")
ModelName = str | os.PathLike[str]


def checked_backend(device: str, precision: str, threads: int | None) -> Backend:
    """Choose a backend by a user's arguments, which may be of any type."""
    if precision not in PRECISIONS:
        log.warning(f"unknown precision {precision!r}; using fp32, not tf32, bf16 or fp16")
        precision = "fp32"
    return choose_backend(device, precision, threads)


def load_ensemble(names: Sequence[ModelName], keep_memory: bool) -> list[Model]:
    """Load one model that writes text, or several that can work together."""
    if not names:
        raise InputError("name a model to load")
    models = [load_model(name, "generation") for name in names]
    if not keep_memory:
        models = [
            model if model.memory is None else replace(model, memory=Entries()) for model in models
        ]
    for name, model in zip(names, models, strict=True):
        if model.network.task != "generation":
            raise InputError(
                f"{name} is a model for {model.network.task}, and writes no text; "
                "'h5nmt predict' runs the models that classify, tag or extract"
            )
        if _memory_input(model) != _memory_input(models[0]):
            raise InputError(
                f"{names[0]} and {name} differ in their memories or in memory.matches, "
                "but the models of an ensemble must read the same input"
            )
        if model.network.vocabularies.fingerprint != models[0].network.vocabularies.fingerprint:
            raise InputError(
                f"{names[0]} and {name} have different vocabularies or sources; "
                "an ensemble needs models prepared with --vocab-from"
            )
    return [_in_shared_directions(models, names), *models[1:]]


def _in_shared_directions(models: Sequence[Model], names: Sequence[ModelName]) -> Model:
    """Return the first model with only the directions that all models have."""
    first = models[0]
    directions = first.network.vocabularies.directions
    for name, model in zip(names[1:], models[1:], strict=True):
        theirs = model.network.vocabularies.directions
        directions = shared_directions(directions, theirs, f"{names[0]} and {name}")
    first.network.vocabularies = replace(first.network.vocabularies, directions=directions)
    return replace(first, info=first.info.with_directions(directions))


def is_pretrained(name: ModelName) -> bool:
    """Tell whether a name is that of a model from the hub, which records nothing of its task."""
    return os.fspath(name).startswith(HUB_PREFIX)


def adapted(models: Sequence[Model], adaptation: Adaptation, is_pretrained: bool) -> list[Model]:
    """Make the models read and write as the user asks."""
    first = models[0]
    vocabularies, info = adaptation.apply(first.network.vocabularies, first.info, is_pretrained)
    for model in models:
        model.network.vocabularies = vocabularies
    return [replace(first, info=info), *models[1:]]


def speed_up(models: Sequence[Model], backend: Backend) -> Backend:
    """Move the models to the device and onto its fast paths. Return the backend that suits them."""
    for model in models:
        backend = backend.suited_to(model.network.to(backend.device))
    for model in models:
        backend.speed_up(model.network)
    return backend


def _memory_input(model: Model) -> tuple[object, ...]:
    """Return all that decides which matches from its memory a model reads."""
    return model.network.matches, model.network.matches_by_source, model.memory
