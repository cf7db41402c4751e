"""A model's decoding settings as other libraries name them, and what an export leaves undone."""

from collections.abc import Iterator
from typing import Any

from ..model.file import Model
from ..search.settings import SearchSettings


def for_ctranslate2(model: Model, positions: int) -> dict[str, Any]:
    """Keyword arguments of `Translator.translate_batch`."""
    decode, target = model.info.decode, model.network.vocabularies.target
    return {
        "beam_size": decode.beam,
        "length_penalty": decode.length_penalty,
        "min_decoding_length": max(1, decode.min_length),
        "max_decoding_length": min(_limit(model), positions - 1),
        "no_repeat_ngram_size": decode.no_repeat_ngram,
        "suppress_sequences": [[target.pieces[index]] for index in target.unwritable],
        "max_input_length": 0,  # or it cuts long inputs in silence
    }


def for_huggingface(model: Model) -> dict[str, Any]:
    """Keyword arguments of `GenerationConfig`."""
    decode, target = model.info.decode, model.network.vocabularies.target
    return {
        "num_beams": decode.beam,
        "length_penalty": decode.length_penalty if decode.beam > 1 else None,
        "min_new_tokens": decode.min_length or None,
        "max_length": _limit(model) + 1,  # it counts the start token
        "no_repeat_ngram_size": decode.no_repeat_ngram or None,
        "suppress_tokens": list(target.unwritable) or None,
    }


def left_to_the_user(model: Model) -> Iterator[str]:
    vocabularies = model.network.vocabularies
    if model.info.labelling:
        yield "unlike 'h5nmt predict', the export neither normalises text nor cuts it into windows"
        return
    if form := getattr(vocabularies.target, "form", None):
        yield f"give the exported model its sources in the form {'{}'.join(form)!r}"
    if prefix := vocabularies.source_prefix:
        yield f"put {prefix!r} before each source that you give to the exported model"
    if tags := [tag for tag in vocabularies.tags or () if tag]:
        yield f"put any tag ({', '.join(tags[:10])}) and a space before each source yourself"
    if rules := model.info.decode.rules:
        yield f"the exported model does not apply decode.rules ({', '.join(rules)})"
    yield "unlike 'h5nmt translate', the export neither normalises text nor splits lines"


def _limit(model: Model) -> int:
    """One limit must serve all lines, so it is that of the longest that `translate` takes whole."""
    settings = SearchSettings.model_construct(**dict(model.info.decode))
    limit = settings.limit(2 * model.info.longest_source, 0)
    room = model.network.max_positions
    return min(limit, room - 1) if room else limit
