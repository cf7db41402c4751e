"""The network with which a run starts: drawn afresh, or continued from a model."""

import torch

from .. import registry
from ..backends.memory import host_memory
from ..config import Config, ModelSettings
from ..data.dataset import DataSet
from ..errors import InputError
from ..model.file import building, empty_network
from ..model.interface import Network


def drawn(settings: ModelSettings, data: DataSet) -> Network:
    with torch.device("meta"):
        outline = empty_network(settings, data.vocabularies)
    count, room = sum(weight.numel() for weight in outline.parameters()), host_memory()
    if 4 * count > room:
        raise InputError(
            f"this model has {count:,} parameters, more than this machine's "
            f"{room / 2**30:,.0f} GiB can hold; lower model.dim, or another of its sizes"
        )
    seed = torch.default_generator.initial_seed()
    with building:
        network: Network = registry.lookup("model", settings.kind)(settings, data.vocabularies)
        torch.default_generator.manual_seed(seed)  # whatever its modules drew themselves
        network.initialize()
    return network


def continued(start: Network, config: Config, data: DataSet) -> Network:
    check_fits(start, str(config.train.init_from), data)
    settings = start.settings.with_dropout(config.model.dropout_rates())
    network = empty_network(settings, data.vocabularies)
    network.load_weights(start.weights().items())
    return network


def check_fits(network: Network, name: str, data: DataSet) -> None:
    ours, theirs = data.vocabularies, network.vocabularies
    if len(ours.sources) != len(theirs.sources):
        raise InputError(
            f"{name} takes {len(theirs.sources)} source(s), "
            f"but {data.folder} has {len(ours.sources)}"
        )
    if ours.fingerprint != theirs.fingerprint:
        raise InputError(
            f"{data.folder} has another vocabulary than {name}; "
            f"prepare the data with --vocab-from {name}"
        )


def check_one_vocabulary(data: DataSet, what: str) -> None:
    if 0 not in data.vocabularies.like_target:
        raise InputError(
            f"{what} needs one vocabulary for the first source and the target, but {data.folder} "
            "has two; prepare it with a --tokenizer, and without --separate-vocabs"
        )
