"""What search is asked for one part of a line: its prefix, its limit and its demands."""

from ..errors import InputError
from ..search.engine import Engine, Request
from ..search.settings import SearchSettings
from ..vocabulary.base import Vocabulary
from .segments import Part


def request_for(
    part: Part,
    place: tuple[int, int],
    settings: SearchSettings,
    target: Vocabulary,
    predictor: Engine,
) -> Request:
    """`place` is the line's number and the part's."""
    taken = predictor.positions_before_target([len(ids) for ids in part.ids])
    if (most := (predictor.max_positions or 1 << 30) - taken - 1) < 1:
        raise InputError(
            f"line {place[0]:,} makes a prompt of {taken:,} tokens, which leaves this model no "
            "room to write; shorten it"
        )
    # Even an empty prefix has ids, where a vocabulary starts targets with a language code.
    prefix = target.encode([part.prefix.rstrip()])[0][:-1]
    limit = settings.length_limit(max(map(len, part.ids)), len(prefix))
    if part.protection:
        if not (debt := part.protection.unmet(tuple(prefix))):
            raise InputError(
                f"line {place[0]:,}: the prefix has a placeholder that the source lacks, or an "
                "address or emoji; end the prefix before it, or leave out --protect"
            )
        limit = max(limit, len(prefix) + debt.tokens + bool(debt.tokens))
    if len(prefix) > (limit := min(limit, most)):
        raise InputError(f"line {place[0]:,}: the prefix is longer than this model takes")
    whole = _whole_words(part.prefix, prefix, target)
    # Spelled byte by byte, the last word must still fit.
    if whole + 3 + len(part.prefix.rpartition(" ")[2].encode()) > limit:
        whole = len(prefix)
    return Request(part.ids, prefix[:whole], prefix[whole:], limit, place, part.protection)


def _whole_words(text: str, ids: list[int], target: Vocabulary) -> int:
    """How many of a prefix's ids come before a last word that may be unfinished."""
    if not text[-1:].isalpha() or target.kind == "words" or target.unknown in ids:
        return len(ids)
    before = target.encode([text.rpartition(" ")[0]])[0][:-1]
    return len(before) if ids[: len(before)] == before else len(ids)
