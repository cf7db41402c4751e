"""Tab-separated text as corpora have it: no header, and quotes are text."""

from collections.abc import Iterator

from ...errors import InputError
from ...log import log
from ...text.lines import is_blank, normalize
from ..lines import read_lines
from ..streams import TextFile
from . import delimited
from .columns import listed, looks_like_header
from .rows import Block, Request, Rows, Tally


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    if request.names:
        return delimited.read(file, request, always_quoted=False)
    return _read_by_number(file, request)


def _read_by_number(file: TextFile, request: Request) -> Iterator[Rows]:
    chosen = [int(column) - 1 for column in request.columns] or range(request.sides)
    needed, number, width, tally = max(chosen) + 1, 0, 0, Tally(file, "row")
    for lines in read_lines(file):
        if not width:
            _check_for_header(file, lines, number)
        block: Block = [[] for _ in chosen]
        for line in lines:
            number += 1
            fields = line.split("\t")
            if len(fields) != width and is_blank(line):
                fields = [""] * needed
            elif not width:
                width = len(fields)
                if width == 1 < needed:
                    raise file.error(
                        number,
                        "there is no tab; give one file per side, or --format csv for another "
                        "separator, or --columns by name for a header, which may follow a title",
                    )
                if width < needed or (width > needed and not request.columns):
                    raise InputError(
                        f"{file.name}, line {number:,} has {width} tab-separated field(s), not "
                        f"{needed}; give one file per side, choose the columns of a table, target "
                        "last, as in --columns 1,2 or --columns en,de, or name its --format"
                    )
            elif len(fields) != width:
                raise InputError(
                    f"{file.name}, line {number:,} has {len(fields)} tab-separated field(s), but "
                    f"the rows before it have {width}; mend or remove that row"
                )
            if '""' in line and any(map(delimited.SPREADSHEET_QUOTED.fullmatch, fields)):
                tally.add(delimited.QUOTES_KEPT, number)
            for side, column in zip(block, chosen, strict=True):
                side.append(fields[column])
        yield Rows(block, range(number - len(lines) + 1, number + 1))
    tally.report()


def _check_for_header(file: TextFile, lines: list[str], lines_before: int) -> None:
    rows = {n: line.split("\t") for n, line in enumerate(lines[:100], 1) if not is_blank(line)}
    if rows:
        first, *later = rows.values()
        if looks_like_header(first, later):
            log.warning(
                f"{file.name}, line {lines_before + min(rows):,} looks like a header "
                f"({listed(map(normalize, first))}), but is read as an example; "
                "if it is one, give --columns by name"
            )
