"""Writing a command's results, without replacing its inputs or anything that took long to make."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError
from ..registry import HUB_PREFIX
from .atomic import replacing, writing

MODEL_SUFFIXES = (".safetensors", ".bin", ".pt", ".spm")
RUN_RECORDS = ("config.yaml", "metrics.jsonl", "train.log")
EXPORT_TEXTS = (
    *("config.json", "decoding.json", "vmap.txt"),
    *("shared_vocabulary.json", "source_vocabulary.json", "target_vocabulary.json"),
)
STDIN_DESCRIPTOR = 0
STDOUT_DESCRIPTOR = 1
WriteLines = Callable[[Iterable[str]], None]


@contextmanager
def open_output(name: str | os.PathLike[str], inputs: Sequence[str]) -> Iterator[WriteLines]:
    """Give a function that writes lines in UTF-8. A regular file appears only once it is complete.

    Args:
        name: A file, a pipe or a device; "-" is standard output.
        inputs: The files and models that the command reads, which the output may not replace.
    """
    if name in ("-", "/dev/stdout"):
        refuse_input("-", inputs)
        yield write_to_stdout
        return
    path = Path(name)
    refuse_input(path, inputs)
    refuse_stored(path)
    if path.exists() and not path.is_file():  # a pipe or a device must not be renamed over
        with writing(os.fspath(name)), path.open("wb") as file:
            yield partial(_write_lines, file, os.fspath(name))
    else:
        with replacing(path) as temporary, temporary.open("wb") as file:
            yield partial(_write_lines, file, os.fspath(name))


def write_to_stdout(lines: Iterable[str]) -> None:
    """Write lines to standard output in UTF-8, whatever the locale."""
    _write_lines(sys.stdout.buffer, "standard output", lines)


def _write_lines(file: BinaryIO, name: str, lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    unwritten = memoryview(text.encode(errors="surrogateescape"))
    with writing(name):
        while unwritten:  # with PYTHONUNBUFFERED, a write may take only a part
            unwritten = unwritten[file.write(unwritten) :]
        file.flush()


def refuse_input(path: str | Path, inputs: Sequence[str]) -> None:
    """Refuse an output that is one of `inputs`, under any name.

    `path` may be "-", for a standard output that the shell has sent to a file.
    """
    output = STDOUT_DESCRIPTOR if path == "-" else path
    if not os.path.isfile(output):
        return
    for source in _files_of(inputs):
        with suppress(OSError):
            if os.path.samestat(os.stat(source), os.stat(output)):
                name = "standard output" if path == "-" else path
                raise InputError(f"{name} is also an input; write the result to another file")


def refuse_stored(path: Path) -> None:
    """Refuse an output that would replace a model, a state, prepared data or a run's records."""
    import h5py  # slow to import, and `h5nmt --help` comes through this module

    if not os.path.isfile(path):
        return
    real = path.resolve()
    if real.name in RUN_RECORDS and (real.parent / "states").is_dir():
        raise InputError(f"{path} belongs to a run; write the result to another file")
    with suppress(OSError):
        if path.suffix in MODEL_SUFFIXES or h5py.is_hdf5(real):
            raise InputError(
                f"{path} is a model, a state or data, and would be lost; "
                "write the result to another file, or delete this one first"
            )


def _files_of(inputs: Sequence[str]) -> Iterator[str | Path | int]:
    """List the files that the names of inputs stand for, those in a model's folder included."""
    for name in inputs:
        if name == "-":
            yield STDIN_DESCRIPTOR
        elif name.startswith(HUB_PREFIX):
            yield from Path(name.removeprefix(HUB_PREFIX)).expanduser().glob("*")
        elif os.path.isdir(name):
            yield Path(name, "best.h5")
            yield Path(name, "last.h5")
            if Path(name, "model.bin").exists():  # an export, which needs its JSON and text too
                yield from (Path(name, file) for file in EXPORT_TEXTS)
        else:
            yield name
