"""The most tokens that a pretrained model takes, which no stored example may exceed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import registry
from ...storage.hdf5 import Reader, interpreting
from ...vocabulary.base import Vocabularies
from .borrowing import vocabulary_file
from .options import Options


@dataclass(frozen=True)
class PositionLimit:
    """The size of a model's table of positions.

    Attributes:
        model: What the model is called in messages.
        positions: The most tokens that it takes.
        is_shared: Whether the sides share those, as in a decoder-only model, or each has them all.
    """

    model: str
    positions: int
    is_shared: bool

    def needed(self, lengths: Sequence[np.ndarray]) -> np.ndarray:
        """Count the positions that each example takes, given each side's stored lengths."""
        if not self.is_shared:
            return np.asarray(np.max(lengths, axis=0))
        sources = len(lengths) - 1
        return np.asarray(np.sum(lengths, axis=0) - sources)  # a prompt has no end tokens


def position_limit(options: Options, vocabularies: Vocabularies) -> PositionLimit | None:
    """Return the limit of the model that `--vocab-from` names, if it has one.

    A `--max-length` beyond that limit shows that only the model's vocabulary is wanted.
    """
    if not options.vocab_from:
        return None
    model = options.vocab_from[0]
    positions = _max_positions(model, vocabularies)
    is_lifted = "max_length" in options.model_fields_set and options.max_length > (positions or 0)
    if not positions or is_lifted:
        return None
    is_decoder_only = vocabularies.target.kind == "huggingface-prompt"
    return PositionLimit(model, positions, is_shared=is_decoder_only)


def _max_positions(model: str, vocabularies: Vocabularies) -> int | None:
    """Return the limit of `hf:NAME`, or of a stored model that was fine-tuned from one."""
    if not vocabularies.target.kind.startswith("huggingface"):
        return None
    load: Callable[[Any], int | None] = registry.lookup("hub", "max_positions")
    if model.startswith(registry.HUB_PREFIX):
        return load(model)
    with Reader(vocabulary_file(model)) as file, interpreting(file.path):
        network = file.meta.get("network")  # which a data set lacks
        if network and network["kind"].startswith("huggingface"):
            return load(network["settings"])
    return None
