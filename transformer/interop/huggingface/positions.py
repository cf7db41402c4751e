"""The most tokens that a pretrained model takes, found without loading its weights."""

from collections.abc import Mapping
from typing import Any

from .hub import from_pretrained, library, plain_settings


def max_positions_of(config: Any) -> int | None:
    """Return the limit that one of the library's configs sets, if any."""
    return getattr(config, "max_position_embeddings", None)


def load_max_positions(model: str | Mapping[str, Any]) -> int | None:
    """Return the limit of `hf:NAME`, or of a stored network with these settings."""
    if isinstance(model, str):
        return max_positions_of(from_pretrained("AutoConfig", model))
    return max_positions_of(library().AutoConfig.for_model(**plain_settings(dict(model))))
