"""The network with which a run starts: drawn afresh, or continued from a model."""

import torch

from .. import registry
from ..backends.memory import host_memory
from ..config import Config, ModelSettings
from ..data.dataset import DataSet
from ..errors import InputError
from ..model.file import building, empty_network
from ..model.interface import Network
from ..vocabulary.base import Vocabularies, Vocabulary
from ..vocabulary.labels import LabelVocabulary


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
    """It uses up `start`."""
    check_fits(start, str(config.train.init_from), data, may_grow=True)
    start.merge_adapters()
    settings = start.settings.with_dropout(config.model.dropout_rates())
    network = empty_network(settings, data.vocabularies)
    with building:
        network.take_weights(start)
        pairs = _text_sides(data.vocabularies, start.vocabularies)
        network.adapt(
            config.lora, grown=any(ours.pieces != theirs.pieces for ours, theirs in pairs)
        )
    return network


def _text_sides(ours: Vocabularies, theirs: Vocabularies) -> list[tuple[Vocabulary, Vocabulary]]:
    """Labels may differ, as the head adapts to them."""
    pairs = [*zip(ours.sources, theirs.sources, strict=False), (ours.target, theirs.target)]
    return [pair for pair in pairs if not all(isinstance(each, LabelVocabulary) for each in pair)]


def check_fits(network: Network, name: str, data: DataSet, may_grow: bool = False) -> None:
    ours, theirs = data.vocabularies, network.vocabularies
    if len(ours.sources) != len(theirs.sources) and not network.takes_any_sources:
        raise InputError(
            f"{name} takes {len(theirs.sources)} source(s), "
            f"but {data.folder} has {len(ours.sources)}"
        )
    extends = may_grow and all(new.extends(old) for new, old in _text_sides(ours, theirs))
    if ours.fingerprint != theirs.fingerprint and not extends:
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
