"""How a model reads matches: after its first source, in ids that also say what each token is.

    source </s>   removed <s> target </s>   removed <s> target </s> ...

For each match, *removed* are the pieces of its source that the line lacks. A *marked* id is
`token + len(vocabulary) * mark`, so that batches, passes and search carry it like any other.
A mark holds three things:

- the *rank*: 0 in the line itself, 1 in its best match, and so on;
- whether the token *differs*: in the line, that the best match's source lacks it; in a match, that
  it is no part of the target;
- the *level*: the match's score in tenths, from 1 to 10. In the line it is the best match's.

A model with a fixed retriever knows no match's source. In its place, the level of each token of a
target is that token's support in the line, and in the line its support in the best match.

A line without matches has the mark 0 throughout, so its ids are the plain ones.
"""

from collections.abc import Sequence

from rapidfuzz.distance import Indel

from ..vocabulary.base import Vocabularies
from .entries import Match
from .support import PieceSupport

LEVELS = 11


def with_matches(
    sources: Sequence[list[int]],
    matches: Sequence[Sequence[Match]],
    vocabularies: Vocabularies,
    by_source: bool = True,
    support: PieceSupport | None = None,
) -> list[list[int]]:
    """Give the marked ids of each line, followed by its matches.

    Args:
        sources: The plain ids of each line's first source.
        matches: Those of each line, best first.
        vocabularies: The model's.
        by_source: If false, the model sees only the targets, as its entries may have no sources.
        support: If given, it sets the level of each token.
    """
    all_matches = [match for line_matches in matches for match in line_matches]
    match_sources = iter(vocabularies.sides[0].encode([match.source for match in all_matches]))
    match_targets = iter(vocabularies.target.encode([match.target for match in all_matches]))
    size = len(vocabularies.target)
    rows = []
    for source, line_matches in zip(sources, matches, strict=True):
        row = list(source)
        for rank, match in enumerate(line_matches, 1):
            match_source = next(match_sources)
            target = next(match_targets)
            if support:
                line_scores, target_scores = support.of_pieces(source, target)
            else:
                line_scores = [match.score] * len(source)
                target_scores = [match.score] * len(target)
            edits = Indel.editops(source, match_source if by_source else source)
            if rank == 1:
                new_positions = {edit.src_pos for edit in edits if edit.tag == "delete"}
                row = [
                    token + size * _mark(0, position in new_positions, line_scores[position])
                    for position, token in enumerate(source)
                ]
            removed = [match_source[edit.dest_pos] for edit in edits if edit.tag == "insert"]
            lead_in = [*removed, vocabularies.target.start]
            row += [token + size * _mark(rank, True, match.score) for token in lead_in]
            row += [
                token + size * _mark(rank, False, score)
                for token, score in zip(target, target_scores, strict=True)
            ]
        rows.append(row)
    return rows


def _mark(rank: int, differs: bool, score: float) -> int:
    level = min(max(int(10 * score), 0), 9) + 1
    role = 2 * rank + differs
    return role * LEVELS + level
