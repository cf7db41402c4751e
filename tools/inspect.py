"""Verify and describe a data set, a run, a model file, a state or an export."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from transformer.errors import InputError

from .output import show, to_json

LAYOUT_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t"})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's flags."""
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="the folder or file")
    add("--json", action="store_true", help="print JSON; with --text, a list for each example")
    add("--text", metavar="SPLIT", help="print a split's examples, tab-separated, in corpus order")


def run(args: argparse.Namespace) -> None:
    """Print what the path holds."""
    from transformer.model.exported import RECORD_FILE, Export, is_export

    path: Path = args.path
    if args.text:
        _show_text(path, args.text, args.json)
    elif not path.is_dir():
        _show_facts(_verify_file(path), args.json)
    elif is_export(path):
        Export.read(path)
        _show_facts(_verify_file(path / RECORD_FILE), args.json)
    elif (path / "states").is_dir() or (path / "best.h5").exists():
        _show_facts(_verify_run(path), args.json)
    else:
        _show_data_set(path, args.json)


def _show_facts(facts: dict[str, Any], as_json: bool) -> None:
    import yaml

    show(to_json(facts) if as_json else yaml.safe_dump(facts, sort_keys=False).rstrip())


def _verify_file(path: Path) -> dict[str, Any]:
    """Check all of a stored file, and return what its header says."""
    from transformer.storage.hdf5 import Reader

    with Reader(path) as file:
        file.verify()
        facts = {"kind": file.kind, "version": file.version, "digest": file.digest}
        parameters = sum(map(math.prod, file.shapes("weights/").values()))
        if parameters:
            facts["parameters"] = parameters
        return facts | file.meta


def _verify_run(folder: Path) -> dict[str, Any]:
    """Check a run's models and its newest state, and return what their headers say."""
    models = sorted(folder.glob("*.h5"))
    newest_state = sorted(folder.glob("states/*.h5"))[-1:]
    facts: dict[str, Any] = {"kind": "run"}
    for path in models + newest_state:
        facts[str(path.relative_to(folder))] = _verify_file(path)
    return facts


def _show_data_set(folder: Path, as_json: bool) -> None:
    from transformer.data.dataset import split_files
    from transformer.data.preparation.summary import format_summary, summarize

    summary = summarize(folder)
    for path in split_files(folder):
        _verify_file(path)
    show(to_json(summary) if as_json else format_summary(summary, folder))


def _show_text(folder: Path, split_name: str, as_json: bool) -> None:
    """Print a line for each example of a split. Line breaks and tabs inside a text are escaped."""
    from transformer.data.dataset import DataSet

    with DataSet(folder) as data:
        if split_name not in data.splits:
            names = ", ".join(data.splits)
            raise InputError(f"{folder} has no split {split_name!r}; it has {names}")
        split = data.splits[split_name]
        escapes = LAYOUT_ESCAPES if data.vocabularies.whitespace.layout else {}

        def format_example(texts: tuple[str, ...]) -> str:
            if as_json:
                return json.dumps(texts, ensure_ascii=False)
            return "\t".join(text.translate(escapes) for text in texts)

        blocks = split.decoded() if split_name == "train" else [split.text()]
        for block in blocks:
            show(*map(format_example, zip(*block, strict=True)))
