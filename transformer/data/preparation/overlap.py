"""Noticing dev and test examples that the training data has too."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ...corpus.parallel import Block
from ...log import log
from .filters import SpooledCorpus
from .intake import HeldOutSet

MIN_DISTINCTIVE_CHARACTERS = 20  # a shorter target may be a label, or a stock answer


def warn_of_overlap(
    corpora: Sequence[SpooledCorpus], held_out_sets: Sequence[HeldOutSet], sides: int
) -> None:
    """Warn of the held-out examples whose sources, or whose target, are trained on.

    A target counts only if it is long, and occurs once in its set and once in training. Any other
    is a label, which unrelated examples share.

    Args:
        corpora: The training corpora, after all filters.
        held_out_sets: The sets to check.
        sides: The number of sources, plus one for the target.
    """
    if not held_out_sets:
        return
    held_out_sources: set[str] = set()
    distinctive_targets: set[str] = set()
    for held_out in held_out_sets:
        held_out_sources.update(_joined_sources(held_out.rows.sides, sides))
        for target, count in Counter(held_out.rows.sides[sides - 1]).items():
            if count == 1 and len(target) >= MIN_DISTINCTIVE_CHARACTERS:
                distinctive_targets.add(target)

    trained_sources: set[str] = set()
    trained_targets: Counter[str] = Counter()
    for corpus in corpora:
        for block in corpus.kept_blocks():
            trained_sources.update(held_out_sources.intersection(_joined_sources(block, sides)))
            trained_targets.update(filter(distinctive_targets.__contains__, block[-1]))

    for held_out in held_out_sets:
        rows = held_out.rows
        sources = _joined_sources(rows.sides, sides)
        lines = [
            line
            for line, source, target in zip(rows.lines, sources, rows.sides[sides - 1], strict=True)
            if source in trained_sources or trained_targets[target] == 1
        ]
        if lines:
            log.warning(
                f"{len(lines):,} of the {len(rows):,} {held_out.split} sentences also occur in the "
                f"training data (the first is line {lines[0]:,}), which flatters their scores"
            )


def _joined_sources(block: Block, sides: int) -> Iterable[str]:
    """Return all sources of each example as one text."""
    if sides == 2:
        return block[0]
    return map("\0".join, zip(*block[: sides - 1], strict=True))
