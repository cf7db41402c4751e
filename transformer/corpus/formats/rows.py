"""What a reader is asked for, and what it gives."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...log import log
from ..lines import MAX_LINE_BYTES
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

    @property
    def sides(self) -> int:
        return self.sources + self.targets

    @property
    def names(self) -> list[str]:
        return [column for column in self.columns if isinstance(column, str)]

    @property
    def languages(self) -> list[str]:
        """The language of each side, or none unless all are known."""
        codes = [self.source_lang] * self.sources + [self.target_lang] * self.targets
        return [code for code in codes if code] if all(codes) else []


@dataclass(frozen=True)
class Rows:
    sides: Block
    lines: Sequence[int]  # where each row starts in its file
    ids: Sequence[str] = ()  # if the rows have any, which those of a parallel file must equal

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, part: slice) -> "Rows":
        return Rows([side[part] for side in self.sides], self.lines[part], self.ids[part])


class Example(NamedTuple):
    """Of a task that labels. Words to tag, and their tags, are each one text with spaces."""

    line: int
    texts: tuple[str, ...]
    answers: tuple[str, ...] = ()  # the label, the tags, or each right answer to a question
    start: int | None = None  # of the first answer in its context, if the file tells


def in_blocks(file: TextFile, records: Iterable[Record]) -> Iterator[Rows]:
    """Gather records into blocks of a bounded size."""
    held: list[Record] = []
    size = 0
    for record in records:
        held.append(record)
        length = sum(map(len, record[1]))
        if length > MAX_LINE_BYTES // 4:
            _check_length(file, record)
        size += length + 16
        if size >= CHUNK_BYTES:
            yield _transposed(held)
            held, size = [], 0
    if held:
        yield _transposed(held)


def _check_length(file: TextFile, record: Record) -> None:
    if any(len(text.encode()) > MAX_LINE_BYTES for text in record[1]):
        raise file.error(record[0], f"a text of over {MAX_LINE_BYTES:,} bytes; cut it up")


def _transposed(records: list[Record]) -> Rows:
    lines, rows = zip(*records, strict=True)
    return Rows([list(side) for side in zip(*rows, strict=True)], lines)


class Tally:
    """Counts what a reader leaves out or decides, so that the user hears of each kind once."""

    def __init__(self, file: TextFile, unit: str) -> None:
        self._name, self._unit = file.name, unit
        self._seen: dict[str, tuple[int, int]] = {}

    def add(self, what: str, line: int) -> None:
        count, first = self._seen.get(what, (0, line))
        self._seen[what] = count + 1, first

    def report(self) -> None:
        for what, (count, first) in self._seen.items():
            unit = self._unit + "s" * (count > 1)
            log.warning(f"{self._name}: {count:,} {unit} {what} (the first is at line {first:,})")
