"""What the engine is asked for one segment: its prefix, its length limit and its constraints."""

from ..errors import InputError
from ..search.engine import WORD_COMPLETION, Engine, Request
from ..search.settings import NO_LIMIT, SearchSettings
from ..vocabulary.base import Vocabulary
from .segments import Segment

_SPARE_TOKENS = 3  # beyond a word's bytes, such as for the space before it


def request_for(
    segment: Segment, index: int, settings: SearchSettings, target: Vocabulary, engine: Engine
) -> Request:
    """Make the request for a segment, or refuse a prompt or prefix that leaves no way to write.

    Args:
        segment: An encoded segment.
        index: Its index among the segments of its line.
        settings: How to search.
        target: The target's vocabulary.
        engine: The one that will get the request.
    """
    line_number = segment.line.number
    source_lengths = [len(ids) for ids in segment.ids]
    prompt_tokens = engine.positions_before_target(source_lengths)
    room = (engine.max_positions or NO_LIMIT) - prompt_tokens - 1
    if room < 1:
        raise InputError(
            f"line {line_number:,} makes a prompt of {prompt_tokens:,} tokens, which leaves this "
            "model no room to write; shorten it"
        )

    # Even an empty prefix has ids, where a vocabulary starts targets with a language code.
    prefix = target.encode([segment.prefix.rstrip(" ")])[0][:-1]
    limit = settings.length_limit(max(source_lengths), len(prefix))
    if segment.protection:
        unmet = segment.protection.unmet(tuple(prefix))
        if unmet is None:
            raise InputError(
                f"line {line_number:,}: the prefix has a placeholder that the source lacks, or has "
                "them in another order; end the prefix before it, or give --no-protect"
            )
        if unmet.tokens:
            limit = max(limit, len(prefix) + unmet.tokens + 1)
    limit = min(limit, room)
    if len(prefix) > limit:
        raise InputError(f"line {line_number:,}: the prefix is longer than this model takes")

    forced = len(prefix)
    if WORD_COMPLETION in engine.features:
        forced = _tokens_before_open_word(segment.prefix, prefix, target, limit)
    return Request(
        sources=segment.ids,
        prefix=prefix[:forced],
        last_word=prefix[forced:],
        limit=limit,
        sampling_key=(line_number, index),
        constraints=segment.protection,
    )


def _tokens_before_open_word(prefix: str, ids: list[int], target: Vocabulary, limit: int) -> int:
    """Count a prefix's ids before a last word that the model may complete; all, without one."""
    if not prefix[-1:].isalpha() or target.kind == "words" or target.unknown in ids:
        return len(ids)
    whole_words, _, last_word = prefix.rpartition(" ")
    before = target.encode([whole_words])[0][:-1]
    fits_byte_by_byte = len(before) + _SPARE_TOKENS + len(last_word.encode()) <= limit
    return len(before) if ids[: len(before)] == before and fits_byte_by_byte else len(ids)
