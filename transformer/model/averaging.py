"""Averaging the weights of several models."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..storage.hdf5 import Reader
from .file import Model, load_model, model_path


def average_models(names: Sequence[str | os.PathLike[str]]) -> Model:
    """The mean of the weights, to the last bit the same in whatever order `names` come."""
    first, *others = sorted((os.fspath(name) for name in names), key=_identity)
    result = load_model(first)
    network, infos = result.network, [result.info]
    sums = {name: tensor.double() for name, tensor in network.weights().items()}
    for name in others:
        model = load_model(name)
        if model.network.vocabularies.fingerprint != network.vocabularies.fingerprint:
            raise InputError(f"{first} and {name} have different vocabularies")
        ours, theirs = (each.settings.shape() for each in (network, model.network))
        if differing := sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)):
            raise InputError(
                f"{first} and {name} have different shapes ({', '.join(differing)}); "
                "translate with both as an ensemble instead"
            )
        if model.memory != result.memory:
            raise InputError(f"{first} and {name} have different memories, and one would be lost")
        for key, tensor in model.network.weights().items():
            sums[key] += tensor
        infos.append(model.info)
    network.load_weights((key, total / len(names)) for key, total in sums.items())
    newest = max(infos, key=lambda info: info.update)
    return Model(network, newest.model_copy(update={"merit": None}), result.memory)


def write_average(names: Sequence[str | os.PathLike[str]], path: Path) -> None:
    average_models(names).save(path, average_of=len(names))


def is_average(path: Path) -> bool:
    if os.path.isfile(path):
        with suppress(InputError), Reader(path, "model") as file:
            return "average_of" in file.meta
    return False


def _identity(name: str) -> str:
    if not os.path.exists(name):
        return name
    with Reader(model_path(Path(name)), "model") as file:
        return file.digest
