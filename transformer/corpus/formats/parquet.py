"""Reads Parquet, flat or with the texts in a struct, as on the Hugging Face hub."""

import os
from collections.abc import Iterator
from typing import Any

from ...errors import InputError
from ...extras import require
from ..streams import TextFile
from .fields import FieldPath, find, text_at, wanted_names
from .rows import Record, Request, Rows, in_blocks

BATCH_ROWS = 256


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield the requested columns. Messages call a row a line."""
    return in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    arrow = require("pyarrow", "parquet")
    parquet = require("pyarrow.parquet", "parquet")
    if not os.path.isfile(file.path):
        raise InputError(f"{file.name} is a pipe, but Parquet is read from its end; save it first")
    try:
        # A file object, as pyarrow would take some names for addresses.
        with open(file.path, "rb") as raw:
            table = parquet.ParquetFile(
                raw, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            paths = _paths_in(arrow, table.schema_arrow)
            chosen = [find(file, 1, name, paths) for name in wanted_names(file, request, paths)]
            columns = sorted({path[0] for path in chosen})
            number = 0
            for batch in table.iter_batches(BATCH_ROWS, columns=columns, use_threads=False):
                for record in batch.to_pylist():
                    number += 1
                    yield number, [text_at(file, number, record, path) for path in chosen]
            if number != table.metadata.num_rows:
                raise ValueError(f"{number:,} of its {table.metadata.num_rows:,} rows are there")
    except (arrow.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{file.name} is damaged, or not Parquet ({' '.join(str(error).split())}); "
            "copy or fetch it again"
        ) from None


def _paths_in(arrow: Any, schema: Any) -> list[FieldPath]:
    """List the columns of `schema`, with the fields of a struct in place of the struct."""
    paths: list[FieldPath] = []
    for field in schema:
        if arrow.types.is_struct(field.type):
            paths += [(field.name, inner.name) for inner in field.type]
        else:
            paths.append((field.name,))
    return paths
