"""CSV, and any table with a header: the separator is found, and fields may be quoted."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from ...errors import InputError
from ...log import log
from ...text.lines import is_blank
from ..lines import read_lines
from ..streams import TextFile
from .columns import folded, listed, matching
from .rows import Record, Request, Rows, Tally, in_blocks

SEPARATORS = "\t,;|"
HEAD_LINES = 200  # in which the header is sought, and by which separator and quoting are judged
SPREADSHEET_QUOTED = re.compile(r'"[^"]*+(""[^"]*+)+"\r?')
QUOTES_KEPT = "quoted as by a spreadsheet, with the quotes read as text; --format csv removes them"


@dataclass(frozen=True)
class Layout:
    separator: str
    chosen: list[int]
    width: int
    quoted: bool = True
    header: list[str] | None = None
    header_line: int = 0


def read(file: TextFile, request: Request, always_quoted: bool = True) -> Iterator[Rows]:
    # To the csv module a CR is the end of a row. Here, as in any line, it is a space.
    lines = (
        line.removesuffix("\r").removeprefix("\ufeff").replace("\r", " ") + "\n"
        for line in chain.from_iterable(read_lines(file))
    )
    head = list(islice(lines, HEAD_LINES))
    if all(map(is_blank, head)) and len(head) < HEAD_LINES:
        return
    if request.names:
        layout = _find_header(file, head, request, always_quoted)
    else:
        layout = _find_separator(file, head, request)
    yield from in_blocks(file, _records(file, chain(head[layout.header_line :], lines), layout))


def _parse(lines: Iterable[str], separator: str) -> list[list[str]]:
    """The rows that are not empty, as far as they can be parsed."""
    rows = []
    with suppress(csv.Error):
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if not is_blank("".join(row)):
                rows.append(row)
    return rows


def _find_header(file: TextFile, head: list[str], request: Request, always_quoted: bool) -> Layout:
    names = request.names
    candidates = [
        (number, separator, row)
        for number, line in enumerate(head, 1)
        for separator in SEPARATORS
        for row in _parse([line], separator)
    ]
    wanted = set(map(folded, names))
    found = [each for each in candidates if wanted <= set(map(folded, each[2]))]
    if not found:
        likeliest = max(
            candidates[:20],
            key=lambda each: (len(wanted & set(map(folded, each[2]))), len(each[2]) > 1),
            default=(1, "", []),
        )
        raise InputError(
            f"{file.name} has no header with the column(s) {listed(names)}: line {likeliest[0]:,} "
            f"has {listed(likeliest[2])}; give --columns those names, or numbers if there is no "
            "header, or name the file's --format"
        )
    number, separator, header = found[0]
    for name in names:
        if len(matching(name, header)) > 1:
            raise file.error(number, f"several columns are named {name!r}; rename all but one")
    if not all(is_blank(line.replace(separator, "")) for line in head[: number - 1]):
        log.info(f"{file.name}: the header is line {number}; the text above it is left out")
    if len(header) == 1 and always_quoted:
        separator = "\t"  # a single column: its commas are text, quoted or not
    quoted = always_quoted or separator != "\t" or _is_quoted(head[number - 1 :], request)
    chosen = [matching(name, header)[0] for name in names]
    return Layout(separator, chosen, len(header), quoted, header, number)


def _is_quoted(lines: list[str], request: Request) -> bool:
    """Whether a spreadsheet wrote this TSV file. In most, a quote is text like any other."""
    if lines[0].startswith('"'):
        return True
    fields = [field for line in lines for field in line[:-1].split("\t") if '"' in field]
    bare = any(field[0] != '"' != field[-1] for field in fields)
    return not (request.format_named or bare) and any(map(SPREADSHEET_QUOTED.fullmatch, fields))


def _find_separator(file: TextFile, head: list[str], request: Request) -> Layout:
    chosen = [int(column) - 1 for column in request.columns] or list(range(request.sides))
    needed = max(chosen) + 1
    parsed = {separator: _parse(head, separator) for separator in SEPARATORS}
    widths = {separator: [len(row) for row in rows] or [0] for separator, rows in parsed.items()}
    fitting = [separator for separator, each in widths.items() if each[0] >= max(needed, 2)]
    # The last row may be cut off by the end of the head.
    even = [each for each in fitting if len(set(widths[each][: HEAD_LINES - 1])) == 1]
    if len(even) > 1 and "\t" not in even:
        raise InputError(
            f"{file.name} can be split at any of {listed(even)}; "
            "add a header, and give --columns by name"
        )
    separator = (even or fitting or ["\t" if needed == 1 else ","])[0]
    first = (parsed[separator] or [[]])[0]
    if len(first) < needed or (len(first) > needed and not request.columns):
        raise InputError(
            f"{file.name} starts with {len(first)} field(s) ({listed(first)}), not {needed}; "
            "choose the columns, target last, as in --columns 1,2 or --columns en,de"
        )
    log.warning(
        f"{file.name}: the first row ({listed(first)}) is read as an example; "
        "if it is a header, give --columns by name"
    )
    return Layout(separator, chosen, len(first))


def _records(file: TextFile, lines: Iterable[str], layout: Layout) -> Iterator[Record]:
    reader = csv.reader(
        lines,
        delimiter=layout.separator,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    tally, following = Tally(file, "row"), layout.header_line + 1
    try:
        for row in reader:
            line, following = following, layout.header_line + reader.line_num + 1
            if is_blank("".join(row)):
                continue
            if len(row) < layout.width or not all(map(is_blank, row[layout.width :])):
                raise file.error(
                    line,
                    f"{len(row)} field(s) between {layout.separator!r}, but the first row has "
                    f"{layout.width}; mend or remove that row"
                    + ("" if layout.quoted else ", or give --format csv if fields are quoted"),
                )
            if row == layout.header:
                tally.add("repeating the header left out", line)
                continue
            if following > line + 1:
                tally.add("with a line break inside quotes, which is read as a space", line)
            if not layout.quoted and any(map(SPREADSHEET_QUOTED.fullmatch, row)):
                tally.add(QUOTES_KEPT, line)
            yield line, [row[column] for column in layout.chosen]
    except csv.Error as error:
        raise file.error(
            following,
            f"not valid CSV ({error}); close each quote, and double those inside a field",
        ) from None
    tally.report()
