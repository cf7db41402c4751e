"""Takes texts by name from objects that may nest once, as JSON and Parquet have them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...errors import InputError
from ...log import WarningCounter
from ..streams import TextFile
from .columns import listed, matching
from .languages import name_for
from .rows import Record, Request, Rows, in_blocks, padded

FieldPath = tuple[str, ...]  # a key, or a key and one inside it
NumberedObject = tuple[int, dict[str, Any]]  # the line on which it starts, and the object

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def rows_of(
    file: TextFile,
    objects: Iterable[NumberedObject],
    request: Request,
    paths: Sequence[FieldPath] | None = None,
) -> Iterator[Rows]:
    """Yield the requested fields of `objects`, in blocks.

    The target may be a list of right answers. They are references, of which training takes the
    first.

    Args:
        file: Where the objects come from, for messages.
        objects: The file's objects.
        request: The sides to take.
        paths: The field of each side, if a schema tells. Otherwise each object is searched.
    """
    records = _records(file, objects, request, paths)
    if request.all_references:
        records = padded(list(records))
    yield from in_blocks(file, records)


def _records(
    file: TextFile,
    objects: Iterable[NumberedObject],
    request: Request,
    fixed_paths: Sequence[FieldPath] | None,
) -> Iterator[Record]:
    warnings = WarningCounter(file.name, "row")
    chosen = fixed_paths or []
    last_paths = None
    for line, fields in objects:
        if not fixed_paths and (paths := paths_in(fields)) != last_paths:
            chosen = choose(file, line, request, paths)
            last_paths = paths
        values = [_value_at(fields, path) for path in chosen]
        further_answers: list[Any] = []
        if request.targets and request.answer_lists and isinstance(values[-1], list):
            values[-1], *further_answers = values[-1] or [None]
        texts = [
            as_text(file, line, path[-1], value) for path, value in zip(chosen, values, strict=True)
        ]
        if request.all_references:
            texts += [as_text(file, line, chosen[-1][-1], answer) for answer in further_answers]
        elif any(answer != values[-1] for answer in further_answers):
            warnings.add("with a list of several answers, of which the first is read", line)
        yield line, texts
    warnings.report()


def paths_in(fields: Mapping[str, Any]) -> list[FieldPath]:
    """List an object's fields, with those of an inner object in place of that object."""
    paths: list[FieldPath] = []
    for key, value in fields.items():
        if isinstance(value, dict):
            paths += [(key, inner_key) for inner_key in value]
        else:
            paths.append((key,))
    return paths


def choose(
    file: TextFile, line: int, request: Request, paths: Sequence[FieldPath]
) -> list[FieldPath]:
    """Return the field of each side: by `--columns`, or else by the languages."""
    names = request.names
    if not request.columns:
        keys = [path[-1] for path in paths]
        names = [name_for(code, keys) or code for code in request.languages]
    if not names:
        raise InputError(
            f"{file.name} has the fields {listed(path[-1] for path in paths)}; "
            "choose among them by name, target last, with --columns"
        )
    return [find(file, line, name, paths) for name in names]


def find(file: TextFile, line: int, name: str, paths: Sequence[FieldPath]) -> FieldPath:
    """Return the field at the top level or spelled `outer.inner`, or else one inside an object."""
    indices = matching(name, [".".join(path) for path in paths])
    if not indices and (name, "text") in paths:  # as the answers of SQuAD on the hub
        return (name, "text")
    indices = indices or matching(name, [path[-1] for path in paths])
    if len(indices) > 1:
        rivals = listed(".".join(paths[index]) for index in indices)
        raise file.error(line, f"{name!r} may mean any of {rivals}; give --columns one of those")
    if not indices:
        raise file.error(
            line,
            f"there is no field {name!r}, only {listed(path[-1] for path in paths)}; "
            "mend that row, or check --columns",
        )
    return paths[indices[0]]


def _value_at(fields: Mapping[str, Any], path: FieldPath) -> Any:
    value = fields[path[0]]
    return value if len(path) == 1 or value is None else value[path[1]]


def as_text(file: TextFile, line: int, name: str, value: Any) -> str:
    """Return the text of the field `name`. It may be a number or a truth value; a null is blank."""
    if isinstance(value, str):
        if flaw := _NOT_TEXT.search(value):
            what = "a NUL" if flaw[0] == "\0" else "half of a surrogate pair"
            raise file.error(line, f"{name!r} holds {what}, which is not text; mend that row")
        return value
    if value is None:
        return ""
    if isinstance(value, int | float):
        return str(value).lower()
    raise file.error(line, f"{name!r} holds a {type(value).__name__}, not text; check --columns")
