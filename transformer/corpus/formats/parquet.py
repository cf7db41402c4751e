"""Reads Parquet, flat or with the texts in a struct, as on the Hugging Face hub.

Messages call a row a line.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import InputError
from ...extras import require
from ..streams import TextFile
from .fields import FieldPath, NumberedObject, choose, rows_of
from .rows import Request, Rows

BATCH_ROWS = 256


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield the requested columns. The others are not read."""
    paths = choose(file, 1, request, paths_in_schema(file))
    columns = sorted({path[0] for path in paths})
    yield from rows_of(file, records(file, columns), request, paths)


def records(file: TextFile, columns: list[str] | None = None) -> Iterator[NumberedObject]:
    """Yield each row with its number, as an object with all or only some `columns`."""
    with _opened(file) as table:
        number = 0
        for batch in table.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
            for row in batch.to_pylist():
                number += 1
                yield number, row
        if number != table.metadata.num_rows:
            raise ValueError(f"{number:,} of its {table.metadata.num_rows:,} rows are there")


def paths_in_schema(file: TextFile) -> list[FieldPath]:
    """List the file's columns, with the fields of a struct in place of the struct."""
    paths: list[FieldPath] = []
    with _opened(file) as table:
        for field in table.schema_arrow:
            if require("pyarrow", "parquet").types.is_struct(field.type):
                paths += [(field.name, inner.name) for inner in field.type]
            else:
                paths.append((field.name,))
    return paths


@contextmanager
def _opened(file: TextFile) -> Iterator[Any]:
    """Give a `ParquetFile`, and explain any failure to read it."""
    arrow = require("pyarrow", "parquet")
    parquet = require("pyarrow.parquet", "parquet")
    if not os.path.isfile(file.path):
        raise InputError(f"{file.name} is a pipe, but Parquet is read from its end; save it first")
    try:
        # A file object, as pyarrow would take some names for addresses.
        with open(file.path, "rb") as raw:
            yield parquet.ParquetFile(
                raw, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
    except (arrow.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{file.name} is damaged, or not Parquet ({' '.join(str(error).split())}); "
            "copy or fetch it again"
        ) from None
