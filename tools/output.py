"""Where results go: standard output or a file, always in UTF-8."""

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from transformer.storage.atomic import replacing, writing

from .overwriting import refuse_input, refuse_stored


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


@contextmanager
def results(name: str, args: argparse.Namespace) -> Iterator[Callable[[Iterable[str]], None]]:
    """Give a function that writes lines. A regular file appears only once it is complete."""
    if name in ("-", "/dev/stdout"):
        refuse_input("-", args)
        yield lambda lines: show(*lines)
        return
    path = Path(name)
    refuse_input(path, args)
    refuse_stored(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be renamed over
        with writing(name), path.open("wb") as file:
            yield partial(_write, file, name)
    else:
        with replacing(path) as temporary, temporary.open("wb") as file:
            yield partial(_write, file, name)
