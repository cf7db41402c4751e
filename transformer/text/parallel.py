"""Aligned text: parallel files, or the columns of one TSV file."""

import re
from collections.abc import Iterator, Sequence

from ..errors import InputError
from ..log import log
from .lines import is_blank, normalize, read_lines
from .streams import STDIN, TextFile, display_name

Block = list[list[str]]  # for each side, the same number of normalised lines
_SPREADSHEET_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"\r?')


def read_parallel(paths: Sequence[str], encoding: str | None = None) -> Iterator[Block]:
    """Read files side by side. They must be equally long, but for blank lines at the end."""
    if list(paths).count(STDIN) > 1:
        raise InputError("standard input ('-') can be read only once; use files for the rest")
    readers = [read_lines(TextFile(path, encoding)) for path in paths]
    held: Block = [[] for _ in paths]
    count = 0
    while True:
        held = [lines or next(reader, []) for lines, reader in zip(held, readers, strict=True)]
        ready = min(map(len, held))
        if not ready:
            break
        yield [[normalize(line) for line in lines[:ready]] for lines in held]
        held = [lines[ready:] for lines in held]
        count += ready

    totals, surplus = [], False
    for lines, reader in zip(held, readers, strict=True):
        totals.append(count)
        while lines:
            totals[-1] += len(lines)
            surplus = surplus or not all(map(is_blank, lines))
            lines = next(reader, [])
    if surplus:
        other = next(index for index, total in enumerate(totals) if total != totals[0])
        raise InputError(
            f"{display_name(paths[0])} has {totals[0]:,} lines but {display_name(paths[other])} "
            f"has {totals[other]:,}; parallel files need one line per example"
        )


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


def collect(blocks: Iterator[Block]) -> Block:
    """Join blocks into one. No lines give no sides."""
    return [[line for lines in side for line in lines] for side in zip(*blocks, strict=True)]
