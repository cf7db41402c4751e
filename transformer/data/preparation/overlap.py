"""Noticing, and dropping, training examples that give a dev or test example away."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...corpus.formats.rows import Rows
from ...corpus.parallel import Block
from ...text.lines import NO_BREAK_SPACE
from .filters import Reason, SpooledCorpus

MIN_DISTINCTIVE_CHARACTERS = 20  # a shorter target may be a label, or a stock answer
MAX_DISTINCT_SHARE_OF_LABELS = 0.5  # of the training targets; sentences repeat far less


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

    def among(self, is_kept: np.ndarray) -> dict[str, np.ndarray]:
        """Return the examples of each text, of those at which the mask is true."""
        examples = {text: np.array(rows) for text, rows in self._examples.items()}
        return {text: rows[is_kept[rows]] for text, rows in examples.items() if is_kept[rows].any()}


class OverlapDetector:
    """Finds the training examples that match a held-out one, in either direction.

    They match if they have its sources, or if their source is one of its references. They also do
    if their target is its source or a long reference, unless that is a label, which unrelated
    examples share.

    Args:
        held_out_sets: The dev and test sets, by the names of their splits.
        sides: The number of sources, plus one for the target.
        both_ways: Whether each target will be a source too, and so must match as one does.
    """

    def __init__(self, held_out_sets: Mapping[str, Rows], sides: int, both_ways: bool) -> None:
        self._both_ways = both_ways
        self._held_out_sets = dict(held_out_sets)
        self._sides = sides
        self._examples = 0  # of all training corpora so far
        self._distinct_targets = 0  # counted within each block
        keys = [keys for rows in held_out_sets.values() for keys in self._keys(rows)]
        self._sources = _Occurrences(text for as_source, _ in keys for text in as_source)
        self._targets = _Occurrences(text for _, as_target in keys for text in as_target)

    def add(self, block: Block) -> None:
        """Take note of the next training examples."""
        if not self._held_out_sets:
            return
        self._sources.add(self._joined_sources(block), self._examples)
        self._targets.add(_with_plain_spaces(block[-1]), self._examples)
        self._examples += len(block[-1])
        self._distinct_targets += len(set(block[-1]))

    def drop_matches(self, corpora: Sequence[SpooledCorpus]) -> None:
        """Drop the matching examples of the corpora, which are given in the order of `add`."""
        is_kept = np.concatenate([corpus.kept for corpus in corpora])
        is_match = np.zeros(len(is_kept), bool)
        for rows in self._held_out_sets.values():
            for _, examples in self._matches(rows, is_kept):
                is_match[examples] = True
        ends = np.cumsum([len(corpus.reasons) for corpus in corpora])
        for corpus, mask in zip(corpora, np.split(is_match, ends[:-1]), strict=True):
            corpus.reasons[mask] = Reason.OVERLAP
            corpus.check_not_empty()

    def warnings(self, is_kept: np.ndarray) -> Iterator[str]:
        """Yield a warning for each set with overlap, given which examples the filters have kept."""
        for split, rows in self._held_out_sets.items():
            matched = sorted({row for row, _ in self._matches(rows, is_kept)})
            if matched:
                yield (
                    f"{len(matched):,} of the {len(rows):,} {split} sentences also occur in the "
                    f"training data (the first is line {rows.lines[matched[0]]:,}), which flatters "
                    "their scores; --drop-overlap removes them from it"
                )

    def _matches(self, rows: Rows, is_kept: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the index of a held-out example, and kept training examples that match it."""
        with_source = self._sources.among(is_kept)
        with_target = self._targets.among(is_kept)
        keys = self._keys(rows)
        has_labels = self._distinct_targets <= MAX_DISTINCT_SHARE_OF_LABELS * self._examples
        if has_labels and not self._both_ways:
            held_out_counts = Counter(text for _, as_target in keys for text in as_target)
            with_target = {
                text: examples
                for text, examples in with_target.items()
                if len(examples) == held_out_counts[text] == 1
            }
        for row, (as_source, as_target) in enumerate(keys):
            yield from ((row, with_source[text]) for text in as_source if text in with_source)
            yield from ((row, with_target[text]) for text in as_target if text in with_target)

    def _keys(self, rows: Rows) -> list[tuple[set[str], set[str]]]:
        """For each held-out example, return what gives it away as a source, and as a target."""
        all_references = zip(*map(_with_plain_spaces, rows.sides[self._sides - 1 :]), strict=True)
        keys = []
        for source, references in zip(
            self._joined_sources(rows.sides), all_references, strict=True
        ):
            as_source = {source}
            as_target = {text for text in references if len(text) >= MIN_DISTINCTIVE_CHARACTERS}
            if self._sides == 2:  # with more, an example has no reverse
                as_source.update(references)
                as_target.add(source)
            keys.append((as_source, as_source if self._both_ways else as_target))
        return keys

    def _joined_sources(self, block: Block) -> list[str]:
        """Return all sources of each example as one text."""
        if self._sides == 2:
            return _with_plain_spaces(block[0])  # a source that will be a target too has its own
        return ["\0".join(sources) for sources in zip(*block[: self._sides - 1], strict=True)]


def _with_plain_spaces(targets: list[str]) -> list[str]:
    """Return targets as they would be read as sources, which keep no no-break spaces."""
    return [text if text.isascii() else NO_BREAK_SPACE.sub(" ", text) for text in targets]
