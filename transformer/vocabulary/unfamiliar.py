"""Input that a model cannot know: text that its vocabulary drops, and tags that it never saw."""

from collections.abc import Sequence

from ..log import WarningCounter
from .base import Vocabularies, Vocabulary

MAX_LISTED = 10
FROM_ONE = range(1, 1 << 62)


def warn_of_dropped_text(
    warnings: WarningCounter,
    vocabulary: Vocabulary,
    lines: Sequence[str],
    side: str,
    line_numbers: Sequence[int] = FROM_ONE,
) -> None:
    """Name the characters or words of `lines` that encoding loses.

    Args:
        warnings: Receives the warning.
        vocabulary: That of the lines' side.
        lines: Normalised text.
        side: What the message calls the lines, such as "source".
        line_numbers: One for each line. The sentences of a line share theirs.
    """
    dropped = vocabulary.dropped(list(lines))
    if not dropped:
        return
    units = list(dict.fromkeys(unit for line_units in dropped.values() for unit in line_units))
    affected = sorted({line_numbers[index] for index in dropped})
    warnings.add(
        f"with text that the vocabulary lacks in the {side}",
        *affected,
        message=f"the vocabulary lacks {quoted_list(units)}, so {len(affected):,} line(s) lose "
        f"some of their {side} (the first is line {affected[0]:,})",
    )


def warn_of_unfamiliar_tag(
    warnings: WarningCounter,
    vocabularies: Vocabularies,
    tag: str,
    lines: Sequence[str],
    line_numbers: Sequence[int] = FROM_ONE,
) -> None:
    """Warn of a corpus tag that training never saw, or of none where every source had one.

    Args:
        warnings: Receives the warning.
        vocabularies: The model's.
        tag: The one that goes before each line, or "".
        lines: The first sources. They may bring their own tags, or get one from the prefix.
        line_numbers: One for each line.
    """
    if vocabularies.tags is None:  # not recorded, so go by the vocabulary
        if tag and not {tag, f"▁{tag}"} & set(vocabularies.sources[0].pieces):
            problem = "is no token of this model's vocabulary, so it has probably never seen it"
            warnings.add("with an unknown tag", message=f"the tag {tag!r} {problem}")
        return

    known_tags = [known for known in vocabularies.tags if known]
    if tag:
        if tag not in known_tags:
            seen = quoted_list(known_tags) or "no tags"
            message = f"the tag {tag!r} is not in the training data, which has {seen}"
            warnings.add("with an unknown tag", message=message)
        return
    if "" in vocabularies.tags or set(vocabularies.source_prefix.split()) & set(known_tags):
        return
    starts = tuple(f"{known} " for known in known_tags)
    untagged = [
        number
        for number, line in zip(line_numbers, lines, strict=False)
        if line and not line.startswith(starts)
    ]
    if untagged:
        warnings.add(
            "without a tag",
            *untagged,
            message=f"{len(set(untagged)):,} line(s) have no tag (the first is line "
            f"{untagged[0]:,}), but every source in the training data has one; "
            f"give --tag with one of {quoted_list(known_tags)}",
        )


def quoted_list(units: Sequence[str]) -> str:
    """Quote the first few of some characters, words or tags, and count the rest."""
    listed = ", ".join(repr(unit[:40]) for unit in units[:MAX_LISTED])
    if len(units) > MAX_LISTED:
        listed += f" and {len(units) - MAX_LISTED:,} more"
    return listed
