"""Where results go: standard output or a file, always in UTF-8."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from transformer.errors import InputError
from transformer.storage.atomic import replacing, writing


def _write(file: BinaryIO, name: str, lines: Iterable[str]) -> None:
    data = memoryview("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    with writing(name):
        while data:  # with PYTHONUNBUFFERED, a write may take only a part
            data = data[file.write(data) :]
        file.flush()


def show(*lines: str) -> None:
    _write(sys.stdout.buffer, "standard output", lines)


def to_json(values: dict[str, Any]) -> str:
    """JSON has no infinity or NaN, so these become null."""
    odd = {k: None for k, v in values.items() if isinstance(v, float) and not math.isfinite(v)}
    return json.dumps(values | odd, ensure_ascii=False)


def refuse_overwriting(path: str | Path, inputs: Sequence[str | Path]) -> None:
    """`inputs` are files, "-" for standard input, or runs, which stand for their two models."""
    for name in inputs:
        for source in (name, Path(name, "best.h5"), Path(name, "last.h5")):
            with suppress(OSError):
                status = os.fstat(0) if source == "-" else os.stat(source)
                if os.path.isfile(path) and os.path.samestat(status, os.stat(path)):
                    raise InputError(f"{path} is also an input; write the result to another file")


@contextmanager
def results(name: str, inputs: Sequence[str]) -> Iterator[Callable[[Iterable[str]], None]]:
    """Give a function that writes lines. A regular file appears only once it is complete."""
    if name in ("-", "/dev/stdout"):
        yield lambda lines: show(*lines)
        return
    refuse_overwriting(name, inputs)
    path = Path(name)
    if path.exists() and not path.is_file():  # a pipe or a device must not be renamed over
        with writing(name), path.open("wb") as file:
            yield partial(_write, file, name)
    else:
        with replacing(path) as temporary, temporary.open("wb") as file:
            yield partial(_write, file, name)
