"""The formats that text comes in. Each has a module with `read(file, request)`, which yields Rows.

A module is imported when a file needs it, so that plain text loads no parser.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from importlib import import_module
from pathlib import PurePath
from typing import TYPE_CHECKING

from ...errors import InputError

if TYPE_CHECKING:
    from ..streams import TextFile
    from .rows import Request, Rows


class Holds(Enum):
    """What one file of a format contains, and so how its sides are chosen."""

    ONE_SIDE = auto()
    COLUMNS = auto()
    LANGUAGES = auto()


@dataclass(frozen=True)
class Format:
    """A format's name for `--format`, its module, and how to recognise its files."""

    name: str
    module: str
    holds: Holds
    extensions: tuple[str, ...] = ()
    start: str | None = None  # a pattern for the start of such a file, if it has a telling one
    declares_encoding: bool = False

    def read(self, file: "TextFile", request: "Request") -> Iterator["Rows"]:
        """Yield the sides of `file` that `request` asks for, in blocks."""
        rows: Iterator[Rows] = import_module(f"{__name__}.{self.module}").read(file, request)
        return rows

    def is_evident(self, file: "TextFile") -> bool:
        """Tell whether the start of `file` shows that it has this format."""
        if self.name == "parquet":  # it is not text, so its own reader checks it
            return True
        return self.start is not None and re.match(self.start, file.head) is not None


def _xml_with_root(names: str) -> str:
    """Return a pattern for the start of an XML file whose root has one of the `names`."""
    return rf"(?is)\s*(?=<).*?<(\w+:)?({names})[\s>]"


FORMATS = {
    file_format.name: file_format
    for file_format in (
        Format("text", "plain", Holds.ONE_SIDE),
        Format("tsv", "tsv", Holds.COLUMNS, (".tsv", ".tab")),
        Format("csv", "delimited", Holds.COLUMNS, (".csv",)),
        Format("jsonl", "jsonl", Holds.COLUMNS, (".jsonl", ".ndjson", ".json"), r"\s*[{[]"),
        Format("parquet", "parquet", Holds.COLUMNS, (".parquet",)),
        Format(
            "tmx",
            "tmx",
            Holds.LANGUAGES,
            (".tmx", ".xml"),
            _xml_with_root("tmx"),
            declares_encoding=True,
        ),
        Format(
            "xliff",
            "xliff",
            Holds.LANGUAGES,
            (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".xml"),
            _xml_with_root("xliff"),
            declares_encoding=True,
        ),
        Format(
            "po",
            "po",
            Holds.LANGUAGES,
            (".po", ".pot"),
            r'(?ms)(.*^|\s*)msgid\s+"',
            declares_encoding=True,
        ),
        Format(
            "wmt",
            "wmt",
            Holds.LANGUAGES,
            (".xml",),
            _xml_with_root("dataset"),
            declares_encoding=True,
        ),
        Format(
            "sgml",
            "sgml",
            Holds.ONE_SIDE,
            (".sgm", ".sgml", ".xml"),
            _xml_with_root("mteval|srcset|refset|tstset|seg"),
            declares_encoding=True,
        ),
    )
}
TEXT = FORMATS["text"]
TSV = FORMATS["tsv"]


def named(name: str) -> Format:
    """Return the format that `--format` calls `name`."""
    name = name.lower()
    if name not in FORMATS:
        raise InputError(f"unknown --format {name!r}; choose from {', '.join(FORMATS)}")
    return FORMATS[name]


def extension_of(path: str) -> str:
    """Return a file's extension in lower case, disregarding that of any compression."""
    return PurePath(re.sub(r"\.(gz|bz2|xz|zst)$", "", path.lower())).suffix


def by_extension(path: str) -> list[Format]:
    """List the formats that a file of this name may have."""
    extension = extension_of(path)
    return [candidate for candidate in FORMATS.values() if extension in candidate.extensions]
