"""The frozen weights under adapters. A run stores them once, and each state names that file."""

from pathlib import Path

from ..errors import InputError
from ..model.file import read_network, write_tensors
from ..model.interface import Network
from ..storage import hdf5
from ..storage.hdf5 import Reader, Writer


class BaseWeights:
    """Writes a run's file of base weights, and ties each state to it by a digest."""

    def __init__(self) -> None:
        self.digest: str | None = None

    def store_once(self, network: Network, path: Path) -> None:
        """Write the network's base weights to `path`, unless it has none or they are there."""
        names = network.base_weights()
        if not names or (self.digest and path.exists()):
            return
        weights = {name: weight for name, weight in network.weights().items() if name in names}
        with hdf5.create(path, "state") as file:
            write_tensors(file, "weights/", weights)
        with Reader(path, "state") as stored:
            self.digest = stored.content_digest

    def save(self, file: Writer) -> None:
        if self.digest:
            file.meta["base"] = self.digest

    def restore(self, file: Reader) -> None:
        self.digest = file.meta.get("base")


def network_of(state: Reader, base_path: Path) -> Network:
    """Read the network of a state, with the base weights at `base_path` if it has adapters."""
    if "base" not in state.meta:
        return read_network(state)
    if not base_path.exists():
        raise InputError(f"{base_path} is missing, and has the run's frozen weights; restore it")
    with Reader(base_path, "state") as base:
        if base.content_digest != state.meta["base"]:
            raise InputError(
                f"{base_path} belongs to another run than {state.path}; restore its own"
            )
        return read_network(state, base)
