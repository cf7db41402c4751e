"""What the section `memory` and the setting `model.copying` make of a new translation model."""

from collections.abc import Iterator

from ..config import Config, MemoryConfig, ModelConfig
from ..data.dataset import DataSet
from ..errors import InputError
from ..model.file import load_model
from ..model.interface import Network
from ..model.pointer import PointerSettings, PointerTransformer
from ..model.retriever import Retriever
from .networks import check_fits, check_one_vocabulary, drawn


def new_network(config: Config, data: DataSet) -> Network:
    """A Transformer reads matches if the data has a memory, and by default it then copies."""
    settings, memory = config.model, config.memory
    if not isinstance(settings, ModelConfig) or settings.kind not in ("transformer", "pointer"):
        return drawn(settings, data)
    matches = memory.matches if data.memory else 0
    copying = bool(matches) if settings.copying is None else settings.copying
    if memory.retriever and not (matches and copying):
        raise InputError(
            "memory.retriever needs data from 'h5nmt prepare --memory', "
            "memory.matches above 0, and model.copying"
        )
    if not matches and not copying and settings.kind == "transformer":
        return drawn(settings, data)
    check_one_vocabulary(data, "model.copying")
    retriever = _load_retriever(memory.retriever, data) if memory.retriever else None
    own = {"kind": "pointer", "matches": matches, "copying": copying}
    own["retriever"] = retriever and retriever.settings
    network = drawn(PointerSettings.model_validate(dict(settings) | own), data)
    if retriever and isinstance(network, PointerTransformer) and network.retriever:
        network.retriever.load_weights(retriever.weights().items())
    return network


def _load_retriever(name: str, data: DataSet) -> Retriever:
    network = load_model(name).network
    if not isinstance(network, Retriever):
        raise InputError(f"{name} is no retriever; train one with --config retriever")
    check_fits(network, name, data)
    return network


def check_memory(network: Network, config: Config, data: DataSet) -> None:
    if not network.matches:
        return
    if not data.memory:
        raise InputError(
            f"{config.train.init_from} reads matches, but {data.folder} has no memory; "
            "prepare it with --memory"
        )
    if config.train.join_pairs:
        raise InputError("train.join_pairs does not go with a memory, as joined pairs lack matches")


def memory_pitfalls(network: Network, config: Config, data: DataSet) -> Iterator[str]:
    if data.memory and config.memory.matches and not network.matches:
        yield "the data's memory has no effect: only a new model of h5nmt's own kind can read one"
    elif not data.memory and config.memory != MemoryConfig():
        yield "the settings under memory have no effect: the data was prepared without --memory"
    if not data.memory or not network.matches:
        return
    if config.train.init_from:
        yield (
            f"the memory of {config.train.init_from} is not carried over; the new model has only "
            f"the {len(data.memory):,} entries of {data.folder}"
        )
    if network.matches_by_source and (plain := data.memory.sources.count("")):
        yield f"{plain:,} entries of the memory have no source; only a memory.retriever finds them"
