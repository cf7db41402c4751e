"""Checkpoint averaging: one model whose weights are the mean of several models'."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..storage.hdf5 import Reader
from .file import Model, load_model, model_path


def average_models(names: Sequence[str | os.PathLike[str]]) -> Model:
    """Return the mean of some models, the same to the last bit in whatever order they come.

    The result has the decoding settings of the one that was trained longest.

    Args:
        names: Model files, runs or `hf:NAME`s, of one shape and with the same vocabularies.
    """
    first_name, *other_names = sorted((os.fspath(name) for name in names), key=_content_key)
    mean = load_model(first_name)
    infos = [mean.info]
    sums = {key: weight.double() for key, weight in mean.network.weights().items()}
    for name in other_names:
        model = load_model(name)
        _check_alike(mean, model, f"{first_name} and {name}")
        for key, weight in model.network.weights().items():
            sums[key] += weight
        infos.append(model.info)
    mean.network.load_weights((key, total / len(names)) for key, total in sums.items())
    newest = max(infos, key=lambda info: info.update)
    unscored = newest.model_copy(update={"merit": None})
    return Model(mean.network, unscored, mean.memory)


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


def _content_key(name: str) -> str:
    """Return what orders the models, and so the rounding of their sum, whatever their paths."""
    if not os.path.exists(name):
        return name
    with Reader(model_path(Path(name)), "model") as file:
        return file.digest
