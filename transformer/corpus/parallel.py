"""Putting files side by side, so that their rows stay aligned."""

from collections.abc import Iterable, Iterator, Sequence

from ..errors import InputError
from ..text.lines import is_blank, normalize
from .formats import plain
from .formats.rows import Block, Request, Rows
from .streams import STDIN, TextFile

__all__ = ["Block", "check_stdin_once", "collect", "read_parallel", "side_by_side"]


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


def collect(blocks: Iterable[Block]) -> Block:
    """Join blocks into one. No lines give no sides."""
    return [[line for lines in side for line in lines] for side in zip(*blocks, strict=True)]
