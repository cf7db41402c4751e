"""Files that no output may replace: a command's inputs, and what took long to make."""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from transformer.errors import InputError
from transformer.registry import HUB_PREFIX

INPUT_FLAGS = (
    "input",
    "target",
    "ref",
    "prefix_file",
    "baseline_text",
    "imports",
    "glossary",
    "memory_targets",
)
MODEL_FLAGS = ("models", "baseline")
MODEL_SUFFIXES = (".safetensors", ".bin", ".pt", ".spm")
RUN_RECORDS = ("config.yaml", "metrics.jsonl", "train.log")


def refuse_input(path: str | Path, args: argparse.Namespace) -> None:
    """`path` may be "-", for a standard output that the shell has sent to a file."""
    name, target = ("standard output", 1) if path == "-" else (path, path)
    if os.path.isfile(target):
        for source in _inputs(args):
            with suppress(OSError):
                if os.path.samestat(os.stat(source), os.stat(target)):
                    raise InputError(f"{name} is also an input; write the result to another file")


def refuse_stored(path: Path) -> None:
    import h5py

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


def _inputs(args: argparse.Namespace) -> Iterator[str | Path | int]:
    yield from (path for corpus in getattr(args, "memory", None) or () for path in corpus)
    for flag in (*INPUT_FLAGS, *MODEL_FLAGS):
        given = getattr(args, flag, None) or []
        for name in [given] if isinstance(given, str) else given:
            yield 0 if name == "-" else name
            if flag in MODEL_FLAGS and name.startswith(HUB_PREFIX):
                yield from Path(name.removeprefix(HUB_PREFIX)).expanduser().glob("*")
            elif flag in MODEL_FLAGS:
                yield from (Path(name, "best.h5"), Path(name, "last.h5"))
