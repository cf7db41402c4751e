"""The model file: a network with everything else that translating needs."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import init
from torch.overrides import TorchFunctionMode

from .. import registry
from ..config import ModelSettings
from ..errors import InputError
from ..log import log, quietly
from ..memory.entries import Entries
from ..storage import hdf5
from ..storage.hdf5 import Reader, Writer, interpreting
from ..vocabulary.base import Vocabularies
from .exported import RECORD_FILE, WEIGHTS_FILE, is_export
from .info import ModelInfo
from .interface import Network


@dataclass(frozen=True)
class Model:
    """What a model file holds."""

    network: Network
    info: ModelInfo
    memory: Entries | None = None  # if the network reads matches

    def save(self, path: Path, **meta: Any) -> None:
        """Write the model file, whole or not at all. `meta` are further keys of its metadata."""
        with hdf5.create(path, "model") as file:
            file.meta |= {"info": self.info.model_dump(mode="json"), **meta}
            write_network(file, self.network)
            if self.memory:
                self.memory.write(file)


def write_tensors(file: Writer, prefix: str, tensors: Mapping[str, Tensor]) -> None:
    """Store each tensor under `prefix` and its name."""
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu()
        if tensor.dtype == torch.bfloat16:  # NumPy lacks that type
            tensor = tensor.float()
        file.add(prefix + name, tensor.numpy())


def read_tensors(file: Reader, prefix: str) -> Iterator[tuple[str, Tensor]]:
    """Read the tensors under `prefix` one at a time, so that loading needs no second copy."""
    return ((name, torch.from_numpy(file.read(prefix + name))) for name in file.shapes(prefix))


def changing_weights(network: Network) -> dict[str, Tensor]:
    """Return the weights by name, without those that lie frozen under adapters."""
    base = network.base_weights()
    return {name: tensor for name, tensor in network.weights().items() if name not in base}


def write_network(file: Writer, network: Network, with_base: bool = True) -> None:
    """Store settings, vocabularies and weights; without `with_base`, only `changing_weights`."""
    settings = network.settings.model_dump(mode="json")
    file.meta["network"] = {"kind": settings.pop("kind"), "settings": settings}
    network.vocabularies.write(file)
    write_tensors(file, "weights/", network.weights() if with_base else changing_weights(network))


class _NoRandomWeights(TorchFunctionMode):
    """Within it, the functions that fill a tensor with random numbers do nothing."""

    FILLS = (Tensor.normal_, Tensor.uniform_, init.normal_, init.uniform_, init.kaiming_uniform_)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self.FILLS:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})


# Held to build or initialise a network: while `transformers` builds one, `torch.nn.init` is idle.
building = threading.RLock()
os.register_at_fork(
    before=building.acquire, after_in_parent=building.release, after_in_child=building.release
)


def empty_network(settings: ModelSettings, vocabularies: Vocabularies) -> Network:
    """Build a network to load weights into, without using the process's random numbers."""
    with building, _NoRandomWeights():
        network: Network = registry.lookup("model", settings.kind)(settings, vocabularies)
    return network


def read_network(file: Reader, *bases: Reader) -> Network:
    """Read a network, in evaluation mode. `bases` have the weights that `file` lacks."""
    vocabularies = Vocabularies.read(file)
    files = (file, *bases)
    with interpreting(file.path):
        kind = file.meta["network"]["kind"]
        values = file.meta["network"]["settings"] | {"kind": kind}
        settings = registry.lookup("model", kind).Settings.model_validate(values)
        with torch.device("meta"):  # settings that ask for more than the file holds get no memory
            weights = empty_network(settings, vocabularies).weights()
        expected_shapes = {name: tuple(weight.shape) for name, weight in weights.items()}
        stored_shapes: dict[str, tuple[int, ...]] = {}
        for reader in files:
            stored_shapes |= reader.shapes("weights/")
        if stored_shapes != expected_shapes:
            raise ValueError("its weights do not fit its settings")
    network = empty_network(settings, vocabularies)
    network.load_weights(chain.from_iterable(read_tensors(reader, "weights/") for reader in files))
    return network.eval()


def model_path(path: Path) -> Path:
    """Return a model file's path as it is, and for a run's folder the path of its best model."""
    if path.name == WEIGHTS_FILE and (path.parent / RECORD_FILE).exists():
        raise InputError(f"{path} is only a part of an export; give its folder")
    if not path.is_dir():
        return path
    if (path / "best.h5").exists():
        return path / "best.h5"
    if (path / "last.h5").exists():
        log.warning(f"{path} has not been validated yet; using its last model")
        return path / "last.h5"
    if is_export(path):
        raise InputError(
            f"{path} is a CTranslate2 export, which serves only translate, evaluate, score and "
            "serve; give the model that it was made from"
        )
    raise InputError(
        f"{path} holds no model; give a model file, a run that has saved one, "
        f"or {registry.HUB_PREFIX}{path} if it is a Hugging Face folder"
    )


def task_of(name: str) -> str:
    """Return the name of the task that a model is for, without loading the model."""
    if name.startswith(registry.HUB_PREFIX):
        return str(registry.lookup("hub", "task")(name))
    with quietly(), Reader(model_path(Path(name)), "model") as file, interpreting(file.path):
        return str((file.meta["info"].get("labelling") or {}).get("task", "generation"))


def load_model(name: str | os.PathLike[str], task: str | None = None) -> Model:
    """Load a model onto the CPU.

    Args:
        name: A model file, a run's folder for its best model, or `hf:NAME`.
        task: What a pretrained model is wanted for. It gets a head that suits this task.
    """
    if os.fspath(name).startswith(registry.HUB_PREFIX):
        load: Callable[..., Model] = registry.lookup("hub", "model")
        return load(os.fspath(name), task)
    with Reader(model_path(Path(name)), "model") as file:
        with interpreting(file.path):
            info = ModelInfo.model_validate(file.meta["info"])
        return Model(read_network(file), info, Entries.read(file))
