"""Reads parallel files side by side, and checks that their rows stay aligned."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ..errors import InputError
from ..text.lines import is_blank, normalize
from .formats import plain
from .formats.rows import Block, Request, Rows
from .streams import STDIN, TextFile

__all__ = ["Block", "check_stdin_once", "collect", "read_parallel", "side_by_side"]


def check_stdin_once(paths: Sequence[str]) -> None:
    """Refuse `paths` that name standard input twice."""
    if list(paths).count(STDIN) > 1:
        raise InputError("standard input ('-') can be read only once; use files for the rest")


def side_by_side(files: Sequence[TextFile], readers: Sequence[Iterator[Rows]]) -> Iterator[Rows]:
    """Yield blocks with the sides of all files, in order.

    The files must be equally long, but for blank lines at the end.

    Args:
        files: The parallel files, for their names in messages.
        readers: For each file, its blocks. These may differ in size from those of the others.
    """
    no_rows = Rows([], ())
    pending = [no_rows] * len(files)
    aligned = 0
    while True:
        for index, reader in enumerate(readers):
            if not pending[index]:
                pending[index] = next(reader, no_rows)
        ready = min(map(len, pending))
        if not ready:
            break
        blocks = [rows[:ready] for rows in pending]
        _check_ids(files, blocks)
        yield Rows([side for rows in blocks for side in rows.sides], blocks[0].lines)
        pending = [rows[ready:] for rows in pending]
        aligned += ready
    remainders = [chain([rows], reader) for rows, reader in zip(pending, readers, strict=True)]
    _check_remainders(files, remainders, aligned)


def read_parallel(paths: Sequence[str], encoding: str | None = None) -> Iterator[Block]:
    """Yield the normalised lines of parallel plain text files. `read_corpus` reads any format."""
    check_stdin_once(paths)
    files = [TextFile(path, encoding) for path in paths]
    readers = [plain.read(file, Request(sources=1, targets=0)) for file in files]
    for rows in side_by_side(files, readers):
        yield [[normalize(line) for line in side] for side in rows.sides]


def collect(blocks: Iterable[Block]) -> Block:
    """Join blocks into one. If there are none, the result has no sides."""
    return [[line for lines in side for line in lines] for side in zip(*blocks, strict=True)]


def _check_remainders(
    files: Sequence[TextFile], remainders: Sequence[Iterable[Rows]], aligned: int
) -> None:
    """Refuse any text that is left in a file after the `aligned` rows that all files have."""
    totals = []
    has_extra_text = False
    for remainder in remainders:
        total = aligned
        for rows in remainder:
            total += len(rows)
            if not all(map(is_blank, chain.from_iterable(rows.sides))):
                has_extra_text = True
        totals.append(total)
    if has_extra_text:
        other = next(index for index, total in enumerate(totals) if total != totals[0])
        raise InputError(
            f"{files[0].name} has {totals[0]:,} lines but {files[other].name} "
            f"has {totals[other]:,}; parallel files need one line per example"
        )


def _check_ids(files: Sequence[TextFile], blocks: Sequence[Rows]) -> None:
    """Refuse rows whose segment ids differ between the files that have ids."""
    with_ids = [(file, rows) for file, rows in zip(files, blocks, strict=True) if rows.ids]
    if not with_ids:
        return
    first_file, first_rows = with_ids[0]
    for file, rows in with_ids[1:]:
        for line, actual, expected in zip(rows.lines, rows.ids, first_rows.ids, strict=True):
            if actual and expected and actual != expected:
                raise file.error(
                    line,
                    f"segment {actual} stands where {first_file.name} has segment {expected}; "
                    "parallel files need the same segments in the same order",
                )
