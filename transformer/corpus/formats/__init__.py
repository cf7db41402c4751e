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
    ONE_SIDE = auto()
    COLUMNS = auto()
    LANGUAGES = auto()


@dataclass(frozen=True)
class Format:
    name: str
    module: str
    holds: Holds
    extensions: tuple[str, ...] = ()
    start: str | None = None  # a pattern for the start of such a file, if it has a telling one
    declares_encoding: bool = False

    def read(self, file: "TextFile", request: "Request") -> Iterator["Rows"]:
        rows: Iterator[Rows] = import_module(f"{__name__}.{self.module}").read(file, request)
        return rows

    def is_evident(self, file: "TextFile") -> bool:
        if self.name == "parquet":
            return True
        return self.start is not None and re.match(self.start, file.head) is not None


def _xml_with_root(names: str) -> str:
    return rf"(?is)\s*(?=<).*?<(\w+:)?({names})[\s>]"


FORMATS = {
    each.name: each
    for each in (
        Format("text", "plain", Holds.ONE_SIDE),
        Format("tsv", "tsv", Holds.COLUMNS, (".tsv", ".tab")),
        Format("csv", "delimited", Holds.COLUMNS, (".csv",)),
        Format("jsonl", "jsonl", Holds.COLUMNS, (".jsonl", ".ndjson", ".json"), r"\s*[{[]"),
        Format("parquet", "parquet", Holds.COLUMNS, (".parquet",)),
        Format("tmx", "tmx", Holds.LANGUAGES, (".tmx", ".xml"), _xml_with_root("tmx"), True),
        Format(
            "xliff",
            "xliff",
            Holds.LANGUAGES,
            (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".xml"),
            _xml_with_root("xliff"),
            True,
        ),
        Format("po", "po", Holds.LANGUAGES, (".po", ".pot"), r'(?ms)(.*^|\s*)msgid\s+"', True),
        Format("wmt", "wmt", Holds.LANGUAGES, (".xml",), _xml_with_root("dataset"), True),
        Format(
            "sgml",
            "sgml",
            Holds.ONE_SIDE,
            (".sgm", ".sgml", ".xml"),
            _xml_with_root("mteval|srcset|refset|tstset|seg"),
            True,
        ),
    )
}
TEXT, TSV = FORMATS["text"], FORMATS["tsv"]


def named(name: str) -> Format:
    name = name.lower()
    if found := FORMATS.get(name):
        return found
    raise InputError(f"unknown --format {name!r}; choose from {', '.join(FORMATS)}")


def extension_of(path: str) -> str:
    return PurePath(re.sub(r"\.(gz|bz2|xz|zst)$", "", path.lower())).suffix


def by_extension(path: str) -> list[Format]:
    """The formats that a file of this name may have, whether or not it is compressed."""
    extension = extension_of(path)
    return [each for each in FORMATS.values() if extension in each.extensions]
