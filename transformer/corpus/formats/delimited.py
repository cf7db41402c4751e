"""Reads CSV, and any table with a header. The separator is detected, and fields may be quoted."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from ...errors import InputError
from ...log import WarningCounter, log
from ...text.lines import is_blank
from ..lines import read_lines
from ..streams import TextFile
from .columns import folded, listed, matching, may_be_header
from .rows import Record, Request, Rows, in_blocks

SEPARATORS = "\t,;|"
HEAD_LINES = 200  # in which the header is sought, and by which separator and quoting are judged
SPREADSHEET_QUOTED = re.compile(r'"[^"]*+(""[^"]*+)+"\r?')
QUOTES_KEPT = "quoted as by a spreadsheet, with the quotes read as text; --format csv removes them"


@dataclass(frozen=True)
class _Layout:
    """How a table is written, and which of its columns are wanted."""

    separator: str
    columns: list[int]  # counted from 0
    width: int
    quoted: bool = True
    header: list[str] | None = None
    header_line: int = 0


class _HeaderCandidate(NamedTuple):
    """One way to split one of the first lines."""

    line: int
    separator: str
    fields: list[str]


def read(file: TextFile, request: Request, always_quoted: bool = True) -> Iterator[Rows]:
    """Yield the requested columns. Unless `always_quoted`, quotes between tabs may be text."""
    # To the csv module a CR is the end of a row. Here, as in any line, it is a space.
    lines = (
        line.removesuffix("\r").removeprefix("\ufeff").replace("\r", " ") + "\n"
        for line in chain.from_iterable(read_lines(file))
    )
    head = list(islice(lines, HEAD_LINES))
    if all(map(is_blank, head)) and len(head) < HEAD_LINES:
        return
    if request.names:
        layout = _layout_with_header(file, head, request, always_quoted)
    else:
        layout = _layout_without_header(file, head, request)
    body = chain(head[layout.header_line :], lines)
    yield from in_blocks(file, _records(file, body, layout))


def _parse(lines: Iterable[str], separator: str) -> list[list[str]]:
    """Return the rows that are not empty, as far as they can be parsed."""
    rows = []
    with suppress(csv.Error):
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if not is_blank("".join(row)):
                rows.append(row)
    return rows


def _layout_with_header(
    file: TextFile, head: list[str], request: Request, always_quoted: bool
) -> _Layout:
    """Take the separator from the line that has the requested names."""
    line, separator, header = _find_header(file, head, request.names)
    for name in request.names:
        if len(matching(name, header)) > 1:
            raise file.error(line, f"several columns are named {name!r}; rename all but one")
    if not all(is_blank(above.replace(separator, "")) for above in head[: line - 1]):
        log.info(f"{file.name}: the header is line {line}; the text above it is left out")
    if len(header) == 1 and always_quoted:
        separator = "\t"  # a single column: its commas are text, quoted or not
    return _Layout(
        separator,
        columns=[matching(name, header)[0] for name in request.names],
        width=len(header),
        quoted=always_quoted or separator != "\t" or _is_quoted(head[line - 1 :], request),
        header=header,
        header_line=line,
    )


def _find_header(file: TextFile, head: list[str], names: list[str]) -> _HeaderCandidate:
    """Return the first line that has all `names` under some separator."""
    wanted = set(map(folded, names))

    def names_present(candidate: _HeaderCandidate) -> int:
        return len(wanted & set(map(folded, candidate.fields)))

    candidates = [
        _HeaderCandidate(number, separator, fields)
        for number, line in enumerate(head, 1)
        for separator in SEPARATORS
        for fields in _parse([line], separator)
    ]
    for candidate in candidates:
        if names_present(candidate) == len(wanted):
            return candidate
    likeliest = max(
        candidates[:20],
        key=lambda candidate: (names_present(candidate), len(candidate.fields) > 1),
        default=_HeaderCandidate(1, "", []),
    )
    raise InputError(
        f"{file.name} has no header with the column(s) {listed(names)}: line {likeliest.line:,} "
        f"has {listed(likeliest.fields)}; give --columns those names, or numbers if there is no "
        "header, or name the file's --format"
    )


def _is_quoted(lines: list[str], request: Request) -> bool:
    """Tell whether a spreadsheet wrote this TSV file. In most, a quote is text like any other."""
    if lines[0].startswith('"'):
        return True
    if request.format_named:
        return False
    with_quotes = [field for line in lines for field in line[:-1].split("\t") if '"' in field]
    if any(not field.startswith('"') and not field.endswith('"') for field in with_quotes):
        return False  # a spreadsheet would have quoted that field
    if any(map(SPREADSHEET_QUOTED.fullmatch, with_quotes)):
        return True
    # Quotes around a line break show as lines that are too short unless the quotes join them.
    unquoted_widths = {line.count("\t") for line in lines if not is_blank(line)}
    quoted_widths = {len(row) for row in _parse(lines, "\t")[:-1]}  # the last may be cut off
    return bool(with_quotes) and len(unquoted_widths) > 1 and len(quoted_widths) == 1


def _layout_without_header(file: TextFile, head: list[str], request: Request) -> _Layout:
    """Take the separator that gives every row the same, sufficient number of fields."""
    columns = request.column_indices
    needed = max(columns) + 1
    rows_by_separator = {separator: _parse(head, separator) for separator in SEPARATORS}
    wide_enough = []
    consistent = []
    for separator, rows in rows_by_separator.items():
        if rows and len(rows[0]) >= max(needed, 2):
            wide_enough.append(separator)
            # The last row may be cut off by the end of the head.
            if len({len(row) for row in rows[: HEAD_LINES - 1]}) == 1:
                consistent.append(separator)
    if len(consistent) > 1 and "\t" not in consistent:
        raise InputError(
            f"{file.name} can be split at any of {listed(consistent)}; "
            "add a header, and give --columns by name"
        )
    default = "\t" if needed == 1 else ","
    separator = [*consistent, *wide_enough, default][0]
    first_row = next(iter(rows_by_separator[separator]), list[str]())
    width = len(first_row)
    if width < needed or (width > needed and not request.columns):
        raise InputError(
            f"{file.name} starts with {width} field(s) ({listed(first_row)}), not {needed}; "
            "choose the columns, target last, as in --columns 1,2 or --columns en,de"
        )
    if request.header_warnings and may_be_header(first_row):
        log.warning(
            f"{file.name}: the first row ({listed(first_row)}) is read as an example; "
            "if it is a header, give --columns by name"
        )
    return _Layout(separator, columns, width)


def _records(file: TextFile, lines: Iterable[str], layout: _Layout) -> Iterator[Record]:
    """Yield the wanted fields of each row in `lines`, which follow the header."""
    reader = csv.reader(
        lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    warnings = WarningCounter(file.name, "row")
    next_line = layout.header_line + 1
    try:
        for row in reader:
            line = next_line
            next_line = layout.header_line + reader.line_num + 1
            if is_blank("".join(row)):
                continue
            if len(row) < layout.width or not all(map(is_blank, row[layout.width :])):
                raise _wrong_width(file, line, len(row), layout)
            if row == layout.header:
                warnings.add("repeating the header left out", line)
                continue
            if next_line > line + 1:
                warnings.add("with a line break inside quotes", line)
            if not layout.quoted and any(map(SPREADSHEET_QUOTED.fullmatch, row)):
                warnings.add(QUOTES_KEPT, line)
            yield line, [row[column] for column in layout.columns]
    except csv.Error as error:
        raise file.error(
            next_line,
            f"not valid CSV ({error}); close each quote, and double those inside a field",
        ) from None
    warnings.report()


def _wrong_width(file: TextFile, line: int, width: int, layout: _Layout) -> InputError:
    advice = "mend or remove that row"
    if not layout.quoted:
        advice += ", or give --format csv if fields are quoted"
    return file.error(
        line,
        f"{width} field(s) between {layout.separator!r}, but the first row has {layout.width}; "
        f"{advice}",
    )
