"""Noticing dev and test examples that the training data has too."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...corpus.formats.rows import Rows
from ...corpus.parallel import Block

MIN_DISTINCTIVE_CHARACTERS = 20  # a shorter target may be a label, or a stock answer


class _Occurrences:
    """Records which training examples have one of some texts."""

    def __init__(self, wanted_texts: Iterable[str]) -> None:
        self._wanted_texts = set(wanted_texts)
        self._examples: dict[str, list[int]] = defaultdict(list)

    def add(self, texts: Sequence[str], first_example: int) -> None:
        if self._wanted_texts.isdisjoint(texts):
            return
        for example, text in enumerate(texts, first_example):
            if text in self._wanted_texts:
                self._examples[text].append(example)

    def count(self, is_kept: np.ndarray) -> Counter[str]:
        """Count each text among the training examples at which the mask is true."""
        return Counter({text: int(is_kept[rows].sum()) for text, rows in self._examples.items()})


class OverlapDetector:
    """Finds the held-out examples whose sources, or whose target, are trained on.

    A target counts only if it is long, and occurs once in its set and once in training. Any other
    is a label, which unrelated examples share.

    Args:
        held_out_sets: The dev and test sets, by the names of their splits.
        sides: The number of sources, plus one for the target.
    """

    def __init__(self, held_out_sets: Mapping[str, Rows], sides: int) -> None:
        self._held_out_sets = dict(held_out_sets)
        self._sides = sides
        self._examples = 0  # of all training corpora so far
        sources: list[str] = []
        distinctive_targets = []
        for rows in held_out_sets.values():
            sources += self._joined_sources(rows.sides)
            for target, count in Counter(rows.sides[sides - 1]).items():
                if count == 1 and len(target) >= MIN_DISTINCTIVE_CHARACTERS:
                    distinctive_targets.append(target)
        self._sources = _Occurrences(sources)
        self._targets = _Occurrences(distinctive_targets)

    def add(self, block: Block) -> None:
        """Take note of the next training examples."""
        self._sources.add(self._joined_sources(block), self._examples)
        self._targets.add(block[-1], self._examples)
        self._examples += len(block[-1])

    def warnings(self, is_kept: np.ndarray) -> Iterator[str]:
        """Yield a warning for each set with overlap, given which examples the filters have kept."""
        source_counts = self._sources.count(is_kept)
        target_counts = self._targets.count(is_kept)
        for split, rows in self._held_out_sets.items():
            sources = self._joined_sources(rows.sides)
            targets = rows.sides[self._sides - 1]
            lines = [
                line
                for line, source, target in zip(rows.lines, sources, targets, strict=True)
                if source_counts[source] > 0 or target_counts[target] == 1
            ]
            if lines:
                yield (
                    f"{len(lines):,} of the {len(rows):,} {split} sentences also occur in the "
                    f"training data (the first is line {lines[0]:,}), which flatters their scores"
                )

    def _joined_sources(self, block: Block) -> list[str]:
        """Return all sources of each example as one text."""
        if self._sides == 2:
            return block[0]
        return ["\0".join(sources) for sources in zip(*block[: self._sides - 1], strict=True)]
