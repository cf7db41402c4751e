"""Putting files side by side, so that their rows stay aligned."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..errors import InputError
from ..log import log
from .formats import plain
from .formats.rows import Block, Request, Rows
from .lines import is_blank, normalize, read_lines
from .streams import STDIN, TextFile, display_name

__all__ = ["Block", "check_stdin_once", "collect", "read_parallel", "side_by_side"]
_SPREADSHEET_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"\r?')


def check_stdin_once(paths: Sequence[str]) -> None:
    if list(paths).count(STDIN) > 1:
        raise InputError("standard input ('-') can be read only once; use files for the rest")


def side_by_side(files: Sequence[TextFile], readers: Sequence[Iterator[Rows]]) -> Iterator[Rows]:
    """The sides of all files, which must be equally long, but for blank lines at the end."""
    nothing = Rows([], ())
    held, count = [nothing] * len(files), 0
    while True:
        held = [rows or next(reader, nothing) for rows, reader in zip(held, readers, strict=True)]
        ready = min(map(len, held))
        if not ready:
            break
        parts = [rows[:ready] for rows in held]
        _check_ids(files, parts)
        yield Rows([side for rows in parts for side in rows.sides], parts[0].lines)
        held = [rows[ready:] for rows in held]
        count += ready

    totals, surplus = [], False
    for rows, reader in zip(held, readers, strict=True):
        totals.append(count)
        while rows:
            totals[-1] += len(rows)
            surplus = surplus or not all(all(map(is_blank, side)) for side in rows.sides)
            rows = next(reader, nothing)
    if surplus:
        other = next(index for index, total in enumerate(totals) if total != totals[0])
        raise InputError(
            f"{files[0].name} has {totals[0]:,} lines but {files[other].name} "
            f"has {totals[other]:,}; parallel files need one line per example"
        )


def _check_ids(files: Sequence[TextFile], parts: Sequence[Rows]) -> None:
    marked = [(file, rows) for file, rows in zip(files, parts, strict=True) if rows.ids]
    for file, rows in marked[1:]:
        first_file, first = marked[0]
        for line, ours, theirs in zip(rows.lines, rows.ids, first.ids, strict=True):
            if ours and theirs and ours != theirs:
                raise file.error(
                    line,
                    f"segment {ours} stands where {first_file.name} has segment {theirs}; "
                    "parallel files need the same segments in the same order",
                )


def read_parallel(paths: Sequence[str], encoding: str | None = None) -> Iterator[Block]:
    """The normalised lines of plain text files. `corpus.read_corpus` reads any format."""
    check_stdin_once(paths)
    files = [TextFile(path, encoding) for path in paths]
    for rows in side_by_side(files, [plain.read(file, Request(1, 0)) for file in files]):
        yield [[normalize(line) for line in side] for side in rows.sides]


def read_table(
    path: str, sides: int, columns: Sequence[int] | None = None, encoding: str | None = None
) -> Iterator[Block]:
    """Read the `columns` (from 1) of a TSV file, or all of one with exactly `sides` columns."""
    name, number, width, warned = display_name(path), 0, 0, False
    chosen = columns or range(1, sides + 1)
    for lines in read_lines(TextFile(path, encoding)):
        block: Block = [[] for _ in chosen]
        for line in lines:
            number += 1
            fields = line.split("\t")
            if len(fields) != width and is_blank(line):
                fields = [""] * max(chosen)
            elif not width:
                width = len(fields)
                if width < max(chosen) or (width > sides and not columns):
                    raise InputError(
                        f"{name}, line {number:,} has {width} tab-separated field(s), not "
                        f"{max(chosen)}; give one file per side, or choose the columns of a TSV "
                        "file, target last, as in --columns 1,2"
                    )
            elif len(fields) != width:
                raise InputError(
                    f"{name}, line {number:,} has {len(fields)} tab-separated field(s), but the "
                    f"rows before it have {width}; mend or remove that row"
                )
            if not warned and '""' in line and any(map(_SPREADSHEET_QUOTED.fullmatch, fields)):
                warned = True
                log.warning(
                    f"{name}, line {number:,} looks quoted by a spreadsheet, but quotes are read "
                    "as text; export it without quoting"
                )
            for side, column in zip(block, chosen, strict=True):
                side.append(normalize(fields[column - 1]))
        yield block


def read_sides(
    paths: Sequence[str], sides: int, columns: Sequence[int] | None, encoding: str | None
) -> Iterator[Block]:
    """Read parallel files, or one TSV file where several sides or `columns` call for it."""
    if len(paths) == 1 and (sides > 1 or columns):
        return read_table(paths[0], sides, columns, encoding)
    return read_parallel(paths, encoding)


def collect(blocks: Iterable[Block]) -> Block:
    """Join blocks into one. No lines give no sides."""
    return [[line for lines in side for line in lines] for side in zip(*blocks, strict=True)]
