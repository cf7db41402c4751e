"""Verify and describe a data set, a run, a model file or a state."""

import argparse
import math
from pathlib import Path
from typing import Any

from transformer.errors import InputError

from .output import show, to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON")
    add("--text", metavar="SPLIT", help="print a split's examples, tab-separated, in corpus order")


def run(args: argparse.Namespace) -> None:
    import yaml

    from transformer.data.dataset import split_files
    from transformer.data.preparation.summary import format_summary, summarize

    path: Path = args.path
    if args.text:
        return _show_text(path, args.text)
    if not path.is_dir():
        facts = _describe_file(path)
    elif (path / "states").is_dir() or (path / "best.h5").exists():
        files = [*sorted(path.glob("*.h5")), *sorted(path.glob("states/*.h5"))[-1:]]
        facts = {"kind": "run"} | {str(f.relative_to(path)): _describe_file(f) for f in files}
    else:
        facts = summarize(path)
        for file in split_files(path):
            _describe_file(file)
        if not args.json:
            return show(format_summary(facts, path))
    show(to_json(facts) if args.json else yaml.safe_dump(facts, sort_keys=False).rstrip())


def _describe_file(path: Path) -> dict[str, Any]:
    from transformer.storage.hdf5 import Reader

    with Reader(path) as file:
        file.verify()
        facts = {"kind": file.kind, "version": file.version, "digest": file.digest}
        weights = sum(map(math.prod, file.shapes("weights/").values()))
        return facts | ({"parameters": weights} if weights else {}) | file.meta


def _show_text(folder: Path, name: str) -> None:
    from transformer.data.dataset import DataSet

    with DataSet(folder) as data:
        if name not in data.splits:
            raise InputError(f"{folder} has no split {name!r}; it has {', '.join(data.splits)}")
        split = data.splits[name]
        for block in split.decoded() if name == "train" else [split.text()]:
            show(*map("\t".join, zip(*block, strict=True)))
