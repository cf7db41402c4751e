"""The frozen weights under adapters. A run stores them once, and each state names that file."""

from pathlib import Path

from ..errors import InputError
from ..model.file import read_network, write_tensors
from ..model.interface import Network
from ..storage import hdf5
from ..storage.hdf5 import Reader, Writer


class BaseWeights:
    def __init__(self) -> None:
        self.digest: str | None = None

    def store_once(self, network: Network, path: Path) -> None:
        """Or again, if the file has gone."""
        if (names := network.base_weights()) and not (self.digest and path.exists()):
            with hdf5.create(path, "state") as file:
                weights = network.weights().items()
                write_tensors(file, "weights/", {name: w for name, w in weights if name in names})
            with Reader(path, "state") as stored:
                self.digest = stored.content_digest

    def save(self, file: Writer) -> None:
        if self.digest:
            file.meta["base"] = self.digest

    def restore(self, file: Reader) -> None:
        self.digest = file.meta.get("base")


def network_of(state: Reader, base: Path) -> Network:
    if "base" not in state.meta:
        return read_network(state)
    if not base.exists():
        raise InputError(f"{base} is missing, and has the run's frozen weights; restore it")
    with Reader(base, "state") as file:
        if file.content_digest != state.meta["base"]:
            raise InputError(f"{base} belongs to another run than {state.path}; restore its own")
        return read_network(state, file)
