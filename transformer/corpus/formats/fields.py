"""Taking texts by name from records that may nest once, as JSON Lines and Parquet have them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import InputError
from ..streams import TextFile
from .columns import listed, matching
from .rows import Request

FieldPath = tuple[str, ...]  # a key, or a key and one inside it


def paths_in(record: Mapping[str, Any]) -> list[FieldPath]:
    paths: list[FieldPath] = []
    for key, value in record.items():
        paths += [(key, inner) for inner in value] if isinstance(value, dict) else [(key,)]
    return paths


def wanted_names(file: TextFile, request: Request, paths: Sequence[FieldPath]) -> list[str]:
    if names := request.names or (not request.columns and request.languages):
        return names
    raise InputError(
        f"{file.name} has the fields {listed(path[-1] for path in paths)}; "
        "choose among them by name, target last, with --columns"
    )


def find(file: TextFile, line: int, name: str, paths: Sequence[FieldPath]) -> FieldPath:
    """The field at the top level or spelled `outer.inner`, or else the one inside any object."""
    found = matching(name, [".".join(path) for path in paths])
    found = found or matching(name, [path[-1] for path in paths])
    if len(found) > 1:
        rivals = listed(".".join(paths[index]) for index in found)
        raise file.error(line, f"{name!r} may mean any of {rivals}; give --columns one of those")
    if not found:
        raise file.error(
            line,
            f"there is no field {name!r}, only {listed(path[-1] for path in paths)}; "
            "mend that row, or check --columns",
        )
    return paths[found[0]]


def text_at(file: TextFile, line: int, record: Mapping[str, Any], path: FieldPath) -> str:
    """A label may be a number or a truth value, and a null is a blank."""
    value = record[path[0]]
    if len(path) > 1 and value is not None:
        value = value[path[1]]
    if isinstance(value, str):
        if "\0" in value:
            raise file.error(line, f"{path[-1]!r} holds a NUL, which is not text; mend that row")
        return value
    if value is None:
        return ""
    if isinstance(value, int | float):
        return str(value).lower()
    raise file.error(
        line, f"{path[-1]!r} holds a {type(value).__name__}, not text; check --columns"
    )
