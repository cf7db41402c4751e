"""Reading entries for a memory from files, in any format that a corpus may have."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from ..corpus import formats
from ..corpus.formats.rows import Rows
from ..corpus.named import Corpora, PathName, as_corpora
from ..corpus.options import ReadOptions
from ..corpus.reading import Shape, read_corpus
from ..corpus.streams import display_name
from ..errors import InputError
from ..log import WarningCounter
from ..text.whitespace import Whitespace
from .entries import Entries

MOST_CHARACTERS = 4_000  # of a side
UNUSABLE = f"an empty side, or one of over {MOST_CHARACTERS:,} characters"


def is_usable(*sides: str) -> bool:
    """Whether a memory takes an entry with these texts."""
    return all(0 < len(side) <= MOST_CHARACTERS for side in sides)


class MemoryFiles(NamedTuple):
    """The files that `--memory` and `--memory-targets` name."""

    pairs: Sequence[Sequence[str]]  # each a corpus: parallel files, or one with all sides
    targets: Sequence[str] = ()  # of plain target-language text

    @classmethod
    def of(cls, pairs: Corpora, targets: PathName | Sequence[PathName]) -> Self:
        """Collect the paths from any of the forms that the Python interface takes."""
        pair_paths = [corpus.paths for corpus in as_corpora(pairs)]
        target_paths = [path for corpus in as_corpora(targets) for path in corpus.paths]
        return cls(pair_paths, target_paths)

    @property
    def paths(self) -> list[str]:
        """All the files."""
        return [*(path for corpus in self.pairs for path in corpus), *self.targets]

    def read(self, sources: int, options: ReadOptions, whitespace: Whitespace) -> Entries:
        """Read all the files, the pairs first.

        Args:
            sources: How many sources a corpus has. A memory keeps only the first.
            options: How to read the files. Its columns apply only to tables of pairs.
            whitespace: What the model's text keeps of it.
        """
        entries = Entries()
        without_columns = replace(options, columns=())

        def add(paths: Sequence[str], sources: int, options: ReadOptions) -> None:
            blocks = read_corpus(paths, Shape(sources, 1, among_others=True), options)
            name = " + ".join(map(display_name, paths))
            normalized_blocks = (
                Rows(whitespace.normalize_sides(rows.sides, sources), rows.lines) for rows in blocks
            )
            _add(entries, name, normalized_blocks)

        for paths in self.pairs:
            is_table = len(paths) == 1 or options.formats or any(map(formats.by_extension, paths))
            add(paths, sources, options if is_table else without_columns)
        for path in self.targets:
            add([path], 0, without_columns)
        return entries


def _add(entries: Entries, name: str, blocks: Iterable[Rows]) -> None:
    """Append the usable rows of one corpus, and refuse a corpus that has none."""
    entries_before = len(entries)
    has_rows = False
    warnings = WarningCounter(name)
    for rows in blocks:
        *sources, targets = rows.sides
        for line, *sides in zip(rows.lines, *sources[:1], targets, strict=True):
            has_rows = True
            if is_usable(*sides):
                entries.extend([sides[0] if sources else ""], [sides[-1]])
            else:
                warnings.add(f"left out of the memory for {UNUSABLE}", line)
    if len(entries) == entries_before:
        problem = f"each line has {UNUSABLE}" if has_rows else "there are no lines"
        raise InputError(f"{name} adds nothing to the memory: {problem}")
    warnings.report()
