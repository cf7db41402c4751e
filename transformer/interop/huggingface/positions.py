"""The most tokens that a pretrained model takes, found without loading its weights."""

from collections.abc import Mapping
from typing import Any

from .hub import from_pretrained, library, plain_settings, text_config

# The library's names for the limit. LED has one for each stack.
_LIMIT_KEYS = (
    "max_position_embeddings",
    "max_seq_len",
    "max_encoder_position_embeddings",
    "max_decoder_position_embeddings",
)


def max_positions_of(config: Any) -> int | None:
    """Return the limit that one of the library's configs sets, if any."""
    limits = (getattr(text_config(config), key, None) for key in _LIMIT_KEYS)
    return min((limit for limit in limits if limit and limit > 0), default=None)


def load_max_positions(model: str | Mapping[str, Any]) -> int | None:
    """Return the limit of `hf:NAME`, or of a stored network with these settings."""
    if isinstance(model, str):
        return max_positions_of(from_pretrained("AutoConfig", model))
    return max_positions_of(library().AutoConfig.for_model(**plain_settings(dict(model))))
