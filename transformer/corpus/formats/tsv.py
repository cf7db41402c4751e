"""Reads tab-separated text as corpora have it: without a header, and with quotes as text."""

from collections.abc import Iterator

from ...errors import InputError
from ...log import WarningCounter, log
from ...text.lines import is_blank, normalize
from ..lines import read_lines
from ..streams import TextFile
from . import delimited
from .columns import listed, looks_like_header
from .rows import Block, Request, Rows


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield the requested columns. Names imply a header, which `delimited` looks for."""
    if request.names:
        return delimited.read(file, request, always_quoted=False)
    return _read_by_number(file, request)


def _read_by_number(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield a row for every line, even a blank one, so that parallel files stay aligned."""
    columns = request.column_indices
    needed = max(columns) + 1
    width = 0  # of the first row that is not blank
    number = 0
    warnings = WarningCounter(file.name, "row")
    for lines in read_lines(file):
        if not width and request.header_warnings:
            _warn_of_header(file, lines, number)
        block: Block = [[] for _ in columns]
        for line in lines:
            number += 1
            fields = line.split("\t")
            if len(fields) != width and is_blank(line):
                fields = [""] * needed
            elif not width:
                width = len(fields)
                _check_first_width(file, number, width, request)
            elif len(fields) != width:
                raise InputError(
                    f"{file.name}, line {number:,} has {len(fields)} tab-separated field(s), but "
                    f"the rows before it have {width}; mend or remove that row"
                )
            if '""' in line and any(map(delimited.SPREADSHEET_QUOTED.fullmatch, fields)):
                warnings.add(delimited.QUOTES_KEPT, number)
            for side, column in zip(block, columns, strict=True):
                side.append(fields[column])
        yield Rows(block, range(number - len(lines) + 1, number + 1))
    warnings.report()


def _check_first_width(file: TextFile, line: int, width: int, request: Request) -> None:
    """Refuse a table with too few columns, or with too many to choose from unasked."""
    needed = max(request.column_indices) + 1
    if width == 1 and needed > 1:
        raise file.error(
            line,
            "there is no tab; give one file per side, or --format csv for another "
            "separator, or --columns by name for a header, which may follow a title",
        )
    if width < needed or (width > needed and not request.columns):
        raise InputError(
            f"{file.name}, line {line:,} has {width} tab-separated field(s), not "
            f"{needed}; give one file per side, choose the columns of a table, target "
            "last, as in --columns 1,2 or --columns en,de, or name its --format"
        )


def _warn_of_header(file: TextFile, lines: list[str], lines_before: int) -> None:
    """Warn if the first of `lines` that is not blank looks like a header."""
    rows_by_line = {
        number: line.split("\t")
        for number, line in enumerate(lines[:100], lines_before + 1)
        if not is_blank(line)
    }
    if not rows_by_line:
        return
    first, *later = rows_by_line.values()
    if looks_like_header(first, later):
        log.warning(
            f"{file.name}, line {min(rows_by_line):,} looks like a header "
            f"({listed(map(normalize, first))}), but is read as an example; "
            "if it is one, give --columns by name"
        )
