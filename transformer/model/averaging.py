"""Checkpoint averaging: one model whose weights are the mean of several models'."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from ..config import LoraConfig
from ..errors import InputError
from ..storage.hdf5 import Reader
from ..text.directions import shared_directions
from .file import Model, changing_weights, load_model, model_path
from .info import ModelInfo
from .interface import Network


def average_models(names: Sequence[str | os.PathLike[str]]) -> Model:
    """Return the mean of some models, the same to the last bit in whatever order they come.

    The result has the decoding settings of the one that was trained longest. Of models with LoRA
    it is the mean of what they compute with, base weights plus adapters, and not of the factors.

    Args:
        names: Model files, runs or `hf:NAME`s, of one shape and with the same vocabularies.
    """
    ordered = sorted((os.fspath(name) for name in names), key=_content_key)
    first = load_model(ordered[0])
    network, infos = _mean_as_adapters(first, ordered) or _mean_of_weights(first, ordered)
    newest = max(infos, key=lambda info: info.update)
    info = newest.with_directions(network.vocabularies.directions)
    return Model(network, info.model_copy(update={"merit": None}), first.memory)


def _mean_of_weights(first: Model, names: list[str]) -> tuple[Network, list[ModelInfo]]:
    """Average the models one at a time, with any adapters merged. `first` is that of `names[0]`."""
    first.network.merge_adapters()
    infos = [first.info]
    sums = {key: weight.double() for key, weight in first.network.weights().items()}
    for name in names[1:]:
        model = load_model(name)
        model.network.merge_adapters()
        _check_alike(first, model, f"{names[0]} and {name}")
        _keep_shared_directions(first.network, model.network, f"{names[0]} and {name}")
        for key, weight in model.network.weights().items():
            sums[key] += weight
        infos.append(model.info)
    first.network.load_weights((key, total / len(names)) for key, total in sums.items())
    first.network.adapt(LoraConfig(), grown=False)  # it no longer has any published model's weights
    return first.network, infos


def _mean_as_adapters(first: Model, names: list[str]) -> tuple[Network, list[ModelInfo]] | None:
    """Average models whose like adapters lie on the same weights. Return None for any others."""
    base_names = first.network.base_weights()
    if not base_names:
        return None
    first_weights = first.network.weights()
    infos = [first.info]
    trained = [changing_weights(first.network)]
    for name in names[1:]:
        model = load_model(name)
        if model.network.settings.shape() != first.network.settings.shape():
            return None
        _check_alike(first, model, f"{names[0]} and {name}")
        weights = model.network.weights()
        if not all(torch.equal(weights[key], first_weights[key]) for key in base_names):
            return None
        _keep_shared_directions(first.network, model.network, f"{names[0]} and {name}")
        trained.append(changing_weights(model.network))
        infos.append(model.info)
    network = first.network.with_mean_adapters(trained)
    return None if network is None else (network, infos)


def write_average(names: Sequence[str | os.PathLike[str]], path: Path) -> None:
    """Save the mean of the models `names` as a model file that `is_average` recognises."""
    average_models(names).save(path, average_of=len(names))


def is_average(path: Path) -> bool:
    """Tell whether `write_average` wrote this file, so that it is cheap to make again."""
    if os.path.isfile(path):
        with suppress(InputError), Reader(path, "model") as file:
            return "average_of" in file.meta
    return False


def _check_alike(first: Model, second: Model, names: str) -> None:
    """Refuse two models whose weights do not mean the same."""
    if first.network.vocabularies.fingerprint != second.network.vocabularies.fingerprint:
        raise InputError(f"{names} have different vocabularies")
    first_shape = first.network.settings.shape()
    second_shape = second.network.settings.shape()
    keys = sorted(first_shape | second_shape)
    if differing := [key for key in keys if first_shape.get(key) != second_shape.get(key)]:
        raise InputError(
            f"{names} have different shapes ({', '.join(differing)}); "
            "translate with both as an ensemble instead"
        )
    if first.memory != second.memory:
        raise InputError(f"{names} have different memories, and one would be lost")


def _keep_shared_directions(first: Network, second: Network, names: str) -> None:
    """Leave the first network only the directions that the second has too."""
    shared = shared_directions(first.vocabularies.directions, second.vocabularies.directions, names)
    first.vocabularies = replace(first.vocabularies, directions=shared)


def _content_key(name: str) -> str:
    """Return what orders the models, and so the rounding of their sum, whatever their paths."""
    if not os.path.exists(name):
        return name
    with Reader(model_path(Path(name)), "model") as file:
        return file.digest
