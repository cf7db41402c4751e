"""The network with which a run starts: initialised at random, or continued from a model."""

from typing import Any

import torch

from .. import registry
from ..backends.memory import host_memory
from ..config import Config, ModelConfig, ModelSettings
from ..data.dataset import DataSet
from ..errors import InputError
from ..log import log
from ..model.file import building, empty_network
from ..model.interface import Network
from ..model.pointer import PointerSettings
from ..model.transformer import TransformerBase
from ..vocabulary.base import Vocabularies
from ..vocabulary.parts import keeps_ids, text_sides
from .auto.student import starts_from_teacher

BYTES_PER_WEIGHT = 4


def random_network(settings: ModelSettings, data: DataSet) -> Network:
    """Build a network with weights that depend on torch's seed and the data alone."""
    _check_fits_in_ram(settings, data.vocabularies)
    seed = torch.default_generator.initial_seed()
    with building:
        network: Network = registry.lookup("model", settings.kind)(settings, data.vocabularies)
        torch.default_generator.manual_seed(seed)  # undoes what the modules drew for themselves
        network.initialize()
    if starts_from_teacher(data.train.meta.get("teacher"), settings.shape()):
        _take_teacher_weights(network, data)
    return network


def _take_teacher_weights(network: Network, data: DataSet) -> None:
    """Give a student its teacher's embeddings and first layers, wherever their shapes agree."""
    shapes = data.train.file.shapes("teacher/")
    for name, weight in network.weights().items():
        if shapes.get(name) == weight.shape:
            weight.copy_(torch.from_numpy(data.train.file.read(f"teacher/{name}")))


def _check_fits_in_ram(settings: ModelSettings, vocabularies: Vocabularies) -> None:
    with torch.device("meta"):
        outline = empty_network(settings, vocabularies)
    parameters = sum(weight.numel() for weight in outline.parameters())
    available_bytes = host_memory()
    if BYTES_PER_WEIGHT * parameters > available_bytes:
        raise InputError(
            f"this model has {parameters:,} parameters, more than this machine's "
            f"{available_bytes / 2**30:,.0f} GiB can hold; lower model.dim, or another of its sizes"
        )


def can_point(settings: ModelSettings) -> bool:
    """Whether the settings are those of the Transformer, the one kind that can get a pointer."""
    return isinstance(settings, ModelConfig) and settings.kind in ("transformer", "pointer")


def pointer_network(settings: ModelSettings, data: DataSet, **pointer_settings: Any) -> Network:
    """Build the pointer-generator variant of the Transformer that `settings` describe."""
    check_one_vocabulary(data, "model.copying")
    values = dict(settings) | {"kind": "pointer"} | pointer_settings
    return random_network(PointerSettings.model_validate(values), data)


def continued_network(start: Network, config: Config, data: DataSet) -> Network:
    """Build the network that fine-tunes `start`, which gives up its weights and is of no more use.

    It has the run's dropout rates and adapters, and the data's vocabularies, which may have grown
    or, for h5nmt's own text models, be any others.
    """
    name = str(config.train.init_from)
    if isinstance(start, TransformerBase) and not keeps_ids(data.vocabularies, start.vocabularies):
        _check_same_sources(start, name, data)
        if start.settings.kind == "pointer":
            check_one_vocabulary(data, name)
        _report_transfer(start, name, data)
    else:
        check_same_vocabularies(start, name, data, may_grow=True)
    start.merge_adapters()
    settings = start.settings.with_dropout(config.model.dropout_rates())
    network = empty_network(settings, data.vocabularies)
    pairs = text_sides(data.vocabularies, start.vocabularies)
    grown = any(new.pieces != old.pieces for new, old in pairs)
    with building:
        network.take_weights(start)
        network.adapt(config.lora, grown=grown)
    return network


def _report_transfer(start: Network, name: str, data: DataSet) -> None:
    """Say how much of the data's vocabulary a model has, whose own is another."""
    old_pieces = {piece for side in start.vocabularies.distinct for piece in side.pieces}
    pieces = {piece for side in data.vocabularies.distinct for piece in side.pieces}
    log.info(
        f"{data.folder} has another vocabulary than {name}: {len(pieces & old_pieces):,} pieces "
        f"are in both, and {len(pieces - old_pieces):,} start from their parts; to fine-tune "
        f"the model as it is, prepare the data with --vocab-from {name}"
    )


def check_same_vocabularies(
    network: Network, name: str, data: DataSet, may_grow: bool = False
) -> None:
    """Refuse a network that cannot read the data's ids.

    Args:
        network: A trained network.
        name: Its name, for messages.
        data: The data that it is to read.
        may_grow: Whether the data's vocabularies may have more pieces at their ends.
    """
    _check_same_sources(network, name, data)
    if data.vocabularies.fingerprint == network.vocabularies.fingerprint:
        return
    if may_grow and keeps_ids(data.vocabularies, network.vocabularies):
        return
    raise InputError(
        f"{data.folder} has another vocabulary than {name}; "
        f"prepare the data with --vocab-from {name}"
    )


def _check_same_sources(network: Network, name: str, data: DataSet) -> None:
    taken = len(network.vocabularies.sources)
    given = len(data.vocabularies.sources)
    if given != taken and not network.takes_any_sources:
        raise InputError(f"{name} takes {taken} source(s), but {data.folder} has {given}")


def check_one_vocabulary(data: DataSet, feature: str) -> None:
    """Refuse data whose first source and target differ in vocabulary, which `feature` needs."""
    if 0 not in data.vocabularies.like_target:
        raise InputError(
            f"{feature} needs one vocabulary for the first source and the target, but "
            f"{data.folder} has two; prepare it with a --tokenizer, and without --separate-vocabs"
        )
