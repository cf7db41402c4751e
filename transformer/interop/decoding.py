"""A model's decoding settings, under the names that other libraries give them."""

from typing import Any

from ..model.file import Model
from ..search.settings import SearchSettings


def ctranslate2_settings(model: Model, max_positions: int) -> dict[str, Any]:
    """Return keyword arguments for CTranslate2's `Translator.translate_batch`.

    Args:
        model: The model that is exported.
        max_positions: The rows of the export's table of positions.
    """
    decode = model.info.decode
    target = model.network.vocabularies.target
    return {
        "beam_size": decode.beam,
        "length_penalty": decode.length_penalty,
        "min_decoding_length": max(1, decode.min_length),
        "max_decoding_length": min(_length_limit(model), max_positions - 1),
        "no_repeat_ngram_size": decode.no_repeat_ngram,
        "suppress_sequences": [[target.pieces[token]] for token in target.unwritable],
        "max_input_length": 0,  # or it truncates long inputs without a word
    }


def huggingface_settings(model: Model) -> dict[str, Any]:
    """Return keyword arguments for the `GenerationConfig` of transformers."""
    decode = model.info.decode
    target = model.network.vocabularies.target
    return {
        "num_beams": decode.beam,
        "length_penalty": decode.length_penalty if decode.beam > 1 else None,
        "min_new_tokens": decode.min_length or None,
        "max_length": _length_limit(model) + 1,  # it counts the start token
        "no_repeat_ngram_size": decode.no_repeat_ngram or None,
        "suppress_tokens": list(target.unwritable) or None,
    }


def _length_limit(model: Model) -> int:
    """Return one limit for all lines: that of the longest source that `translate` takes whole."""
    settings = SearchSettings.model_construct(**dict(model.info.decode))
    limit = settings.length_limit(2 * model.info.longest_source, 0)
    max_positions = model.network.max_positions
    return min(limit, max_positions - 1) if max_positions else limit
