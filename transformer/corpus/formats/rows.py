"""What a reader is asked for, and what it gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..lines import MAX_LINE_BYTES, is_too_long
from ..options import Column
from ..streams import CHUNK_BYTES, TextFile

Block = list[list[str]]  # for each side, the same number of lines
Record = tuple[int, Sequence[str]]  # a line number, and a text for each side


@dataclass(frozen=True)
class Request:
    """The sides to take from one file: so many sources, and then targets."""

    sources: int
    targets: int
    columns: Sequence[Column] = ()  # one for each side, or none
    source_lang: str | None = None
    target_lang: str | None = None
    all_references: bool = False  # whether a file that has more targets should give them too
    format_named: bool = False  # by the user, so that its structure needs no second guess
    header_warnings: bool = True  # whether to warn of a first row that looks like a header
    answer_lists: bool = True  # whether a list in place of the target holds its references

    @property
    def sides(self) -> int:
        """How many sides are wanted."""
        return self.sources + self.targets

    @property
    def names(self) -> list[str]:
        """The `columns`, if they are given by name."""
        return [column for column in self.columns if isinstance(column, str)]

    @property
    def column_indices(self) -> list[int]:
        """The `columns` that are given by number, counted from 0; by default the first ones."""
        return [int(column) - 1 for column in self.columns] or list(range(self.sides))

    @property
    def languages(self) -> list[str]:
        """The language of each side, or none unless all are known."""
        codes = [self.source_lang] * self.sources + [self.target_lang] * self.targets
        return [code for code in codes if code] if all(codes) else []


@dataclass(frozen=True)
class Rows:
    """A block of aligned examples, stored side by side."""

    sides: Block
    lines: Sequence[int]  # where each row starts in its file
    ids: Sequence[str] = ()  # if the rows have any, which those of a parallel file must equal

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, part: slice) -> "Rows":
        return Rows([side[part] for side in self.sides], self.lines[part], self.ids[part])

    def numbered(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Yield each row's line number, and its text on every side."""
        return zip(self.lines, zip(*self.sides, strict=True), strict=True)


def in_blocks(file: TextFile, records: Iterable[Record]) -> Iterator[Rows]:
    """Gather the `records` of `file` into blocks of a bounded size."""
    pending: list[Record] = []
    size = 0
    for line, texts in records:
        length = sum(map(len, texts))
        if length > MAX_LINE_BYTES // 4 and any(map(is_too_long, texts)):
            raise file.error(line, f"a text of over {MAX_LINE_BYTES:,} bytes; cut it up")
        pending.append((line, texts))
        size += length + 16  # even a blank row takes memory
        if size >= CHUNK_BYTES:
            yield _transposed(pending)
            pending = []
            size = 0
    if pending:
        yield _transposed(pending)


def padded(records: list[Record]) -> Iterator[Record]:
    """Add blank references, so that every record has as many as the one with the most."""
    width = max((len(texts) for _, texts in records), default=0)
    for line, texts in records:
        blanks = [""] * (width - len(texts))
        yield line, [*texts, *blanks]


def _transposed(records: list[Record]) -> Rows:
    lines, rows = zip(*records, strict=True)
    return Rows([list(side) for side in zip(*rows, strict=True)], lines)
