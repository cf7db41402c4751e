"""Spelling the pieces of one vocabulary with those of another, so that a model can move to it."""

from .base import Vocabularies, Vocabulary
from .words import WordVocabulary

_WORD_START = "▁".encode()


def keeps_ids(new: Vocabularies, old: Vocabularies) -> bool:
    """Tell whether each id of the old vocabularies of text means the same in the new ones."""
    return all(new_side.extends(old_side) for new_side, old_side in text_sides(new, old))


def text_sides(new: Vocabularies, old: Vocabularies) -> list[tuple[Vocabulary, Vocabulary]]:
    """Pair up the sides that hold text. The others may differ, as a head adapts to them."""
    pairs = [*zip(new.sources, old.sources, strict=False), (new.target, old.target)]
    return [pair for pair in pairs if any(side.holds_text for side in pair)]


def parts_of(new: Vocabulary, old: Vocabulary) -> list[list[int]]:
    """For each new id, return the fewest old ids that spell its piece; none if none do."""
    same_pieces = {piece: index for index, piece in enumerate(old.pieces) if piece}
    if new.kind != old.kind:  # the word "a" is then "▁a", and not "a"
        same_pieces = {}
    same_roles = {new.unknown: old.unknown, new.start: old.start, new.end: old.end}
    # Of a byte and a character that look alike, the character comes later, and was trained.
    old_ids = {spelling: index for index, spelling in enumerate(_spellings(old))}
    longest = max(map(len, old_ids))
    is_grown = new.extends(old)
    parts = []
    for index, (piece, spelling) in enumerate(zip(new.pieces, _spellings(new), strict=True)):
        if is_grown and index < len(old) and old.pieces[index] == piece:
            same: int | None = index
        else:
            same = same_roles.get(index, same_pieces.get(piece))
        parts.append(_fewest_parts(spelling, old_ids, longest) if same is None else [same])
    return parts


def _spellings(vocabulary: Vocabulary) -> list[bytes]:
    """Return the bytes of each piece, with a space where a word starts."""
    spellings = vocabulary.spellings()
    if isinstance(vocabulary, WordVocabulary):
        spellings = [b" " + spelling.removeprefix(_WORD_START) for spelling in spellings]
    return [spelling.replace(_WORD_START, b" ") for spelling in spellings]


def _fewest_parts(spelling: bytes, ids: dict[bytes, int], longest: int) -> list[int]:
    best: dict[int, list[int]] = {0: []}  # for each start of the spelling that can be spelled
    for stop in range(1, len(spelling) + 1):
        ways = [
            [*best[start], ids[spelling[start:stop]]]
            for start in range(max(0, stop - longest), stop)
            if start in best and spelling[start:stop] in ids
        ]
        if ways:
            best[stop] = min(ways, key=len)
    return best.get(len(spelling), [])
