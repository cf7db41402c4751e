"""How a model reads matches: after its first source, in ids that also say what each token is.

    source </s>   gone <s> target </s>   gone <s> target </s> ...

*Gone* are the pieces of a match's source that the line lacks. A *marked* id is
`token + len(vocabulary) * mark`, so that batches, passes and search carry it like any other.
"""

from collections.abc import Sequence

from rapidfuzz.distance import Indel

from ..vocabulary.base import Vocabularies
from .entries import Match

LEVELS = 11  # no match, then the tenths of a score


def mark_of(rank: int, differs: bool, level: int) -> int:
    """`rank` is 0 in the source, where a piece `differs` if the best match's source lacks it.

    In a match, all differs but the target. A source without matches has the mark 0.
    """
    return (2 * rank + differs) * LEVELS + level


def with_matches(
    sources: Sequence[list[int]],
    matches: Sequence[Sequence[Match]],
    vocabularies: Vocabularies,
    by_source: bool = True,
) -> list[list[int]]:
    """The marked ids of each line, from its first source's plain ones.

    Unless the model matches `by_source`, it sees only targets, as its entries may have no more.
    """
    flat = [match for found in matches for match in found]
    texts = [match.source for match in flat], [match.target for match in flat]
    sides = vocabularies.sides[0].encode(texts[0]), vocabularies.target.encode(texts[1])
    encoded, size = zip(*sides, strict=True), len(vocabularies.target)
    rows = []
    for source, found in zip(sources, matches, strict=True):
        row = list(source)
        for rank, match in enumerate(found, 1):
            (theirs, target), level = next(encoded), min(max(int(10 * match.score), 0), 9) + 1
            edits = Indel.editops(source, theirs if by_source else source)
            if rank == 1:
                new = {edit.src_pos for edit in edits if edit.tag == "delete"}
                row = [id_ + size * mark_of(0, at in new, level) for at, id_ in enumerate(source)]
            gone = [theirs[edit.dest_pos] for edit in edits if edit.tag == "insert"]
            lead, own = (size * mark_of(rank, differs, level) for differs in (True, False))
            row += [id_ + lead for id_ in (*gone, vocabularies.target.start)]
            row += [id_ + own for id_ in target]
        rows.append(row)
    return rows
