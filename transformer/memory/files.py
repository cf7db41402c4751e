"""Entries for a memory, from files in any format that a corpus may have."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

from ..corpus import formats
from ..corpus.formats.rows import Rows
from ..corpus.named import Corpora, PathName, as_corpora
from ..corpus.options import ReadOptions
from ..corpus.reading import Shape, normalized, read_corpus
from ..corpus.streams import display_name
from ..errors import InputError
from ..log import log
from .entries import Entries

MOST_CHARACTERS = 4_000  # of a side
UNUSABLE = f"an empty side, or one of over {MOST_CHARACTERS:,} characters"


def is_usable(*sides: str) -> bool:
    return all(0 < len(side) <= MOST_CHARACTERS for side in sides)


class MemoryFiles(NamedTuple):
    pairs: Sequence[Sequence[str]]  # each a corpus: parallel files, or one with all sides
    targets: Sequence[str] = ()  # of plain target-language text

    @classmethod
    def of(cls, pairs: Corpora, targets: PathName | Sequence[PathName]) -> Self:
        plain = [path for each in as_corpora(targets) for path in each.paths]
        return cls([each.paths for each in as_corpora(pairs)], plain)

    @property
    def paths(self) -> list[str]:
        return [*(path for corpus in self.pairs for path in corpus), *self.targets]

    def read(self, sources: int, options: ReadOptions, keep_no_break_spaces: bool) -> Entries:
        """Of a corpus with several `sources`, a memory keeps the first."""
        entries, plain = Entries(), replace(options, columns=())
        jobs = [(paths, sources) for paths in self.pairs] + [([path], 0) for path in self.targets]
        for paths, count in jobs:
            is_table = len(paths) == 1 or options.formats or any(map(formats.by_extension, paths))
            shape = Shape(count, 1, among_others=True)
            blocks = read_corpus(paths, shape, options if count and is_table else plain)
            name = " + ".join(map(display_name, paths))
            _add(entries, name, (normalized(rows, count, keep_no_break_spaces) for rows in blocks))
        return entries


def _add(entries: Entries, name: str, blocks: Iterable[Rows]) -> None:
    before, left_out = len(entries), []
    for rows in blocks:
        *sources, targets = rows.sides
        for line, *sides in zip(rows.lines, *sources[:1], targets, strict=True):
            if is_usable(*sides):
                entries.extend([sides[0] if sources else ""], sides[-1:])
            else:
                left_out.append(line)
    if len(entries) == before:
        found = f"each line has {UNUSABLE}" if left_out else "there are no lines"
        raise InputError(f"{name} adds nothing to the memory: {found}")
    if left_out:
        log.warning(
            f"{name}: {len(left_out):,} line(s) are left out of the memory for {UNUSABLE} "
            f"(the first is line {left_out[0]:,})"
        )
