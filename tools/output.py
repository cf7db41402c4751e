"""Printing results: as lines, as JSON, or as a table."""

import argparse
import json
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from transformer.storage.outputs import WriteLines, open_output, write_to_stdout

INPUT_FLAGS = (
    "models",
    "input",
    "target",
    "prefix_file",
    "imports",
    "glossary",
    "memory_targets",
)


def show(*lines: str) -> None:
    write_to_stdout(lines)


def show_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in columns that are aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        show("  ".join(cells).rstrip())


def to_json(values: dict[str, Any]) -> str:
    """Format an object on one line. JSON has no infinity or NaN, so these become null."""
    non_finite = [
        key
        for key, value in values.items()
        if isinstance(value, float) and not math.isfinite(value)
    ]
    return json.dumps(values | dict.fromkeys(non_finite), ensure_ascii=False)


def input_names(args: argparse.Namespace) -> list[str]:
    """List the files and models that a command's flags name as inputs."""
    names = [path for corpus in getattr(args, "memory", None) or () for path in corpus]
    for flag in INPUT_FLAGS:
        given = getattr(args, flag, None) or []
        names += [given] if isinstance(given, str) else given
    return names


def results(name: str, args: argparse.Namespace) -> AbstractContextManager[WriteLines]:
    """Open the output `name`, which may not replace any input of the command."""
    return open_output(name, input_names(args))
