"""Input that a model cannot know: text that its vocabulary drops, and tags that it never saw."""

from collections.abc import Iterator, Sequence

from ..log import LinesWarning
from .base import Vocabularies, Vocabulary

MOST_NAMED = 10
FROM_ONE = range(1, 1 << 62)


def dropped_text(
    vocabulary: Vocabulary, lines: Sequence[str], side: str, numbers: Sequence[int] = FROM_ONE
) -> Iterator[LinesWarning]:
    if found := vocabulary.dropped(list(lines)):
        units = list(dict.fromkeys(unit for units in found.values() for unit in units))
        yield LinesWarning(
            f"text that the vocabulary lacks in the {side}",
            count := len({numbers[index] for index in found}),
            f"the vocabulary lacks {_listed(units)}, so {count:,} line(s) lose some of their "
            f"{side} (the first is line {numbers[min(found)]:,})",
        )


def unfamiliar_tag(
    vocabularies: Vocabularies, tag: str, lines: Sequence[str], numbers: Sequence[int] = FROM_ONE
) -> Iterator[LinesWarning]:
    """`lines` are first sources. They may bring their own tags, or get one from the prefix."""
    if vocabularies.tags is None:
        if tag and not {tag, f"▁{tag}"} & set(vocabularies.sources[0].pieces):
            problem = "is no token of this model's vocabulary, so it has probably never seen it"
            yield LinesWarning("an unknown tag", 0, f"the tag {tag!r} {problem}")
        return
    known = [each for each in vocabularies.tags if each]
    if tag and tag not in known:
        seen = _listed(known) or "no tags"
        yield LinesWarning(
            "an unknown tag", 0, f"the tag {tag!r} is not in the training data, which has {seen}"
        )
    elif not tag and "" not in vocabularies.tags:
        prefix, starts = vocabularies.source_prefix, tuple(f"{each} " for each in known)
        bare = [
            number
            for number, line in zip(numbers, lines, strict=False)
            if line and not (line.startswith(starts) or set(prefix.split()) & set(known))
        ]
        if bare:
            yield LinesWarning(
                "no tag",
                len(bare),
                f"{len(bare):,} line(s) have no tag (the first is line {bare[0]:,}), but every "
                f"source in the training data has one; give --tag with one of {_listed(known)}",
            )


def _listed(units: Sequence[str]) -> str:
    named = ", ".join(repr(unit[:40]) for unit in units[:MOST_NAMED])
    return named + (f" and {len(units) - MOST_NAMED:,} more" if len(units) > MOST_NAMED else "")
