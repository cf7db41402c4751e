"""Reads plain text: one side, a line for each example."""

from collections.abc import Iterator

from ..lines import read_lines
from ..streams import TextFile
from .rows import Request, Rows


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield the lines in blocks, as they arrive."""
    first_line = 1
    for lines in read_lines(file):
        yield Rows([lines], range(first_line, first_line + len(lines)))
        first_line += len(lines)
