"""Reads older WMT and IWSLT test sets: one side, in `seg` elements.

Many hold a bare & or <, even those named .xml, so no XML parser reads them.
"""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...errors import InputError
from ..lines import MAX_LINE_BYTES, read_lines
from ..streams import TextFile
from .rows import Request, Rows

_TAG = re.compile(
    r"(?i)<(?P<slash>/?)(?P<name>seg|srcset|refset|tstset)(?P<attributes>\s[^<>]*)?>|<!ENTITY"
)
_ID = re.compile(r"""(?i)\bid\s*=\s*["']?([^\s"'/]*)""")
_ESCAPE = re.compile(
    r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});|<!\[CDATA\[(?P<data>.*?)]]>"
)


@dataclass
class _Segment:
    line: int
    id: str
    text: str = ""


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield the texts of the segments, with their ids."""
    scanner = _Scanner(file)
    has_segments = False
    for lines in read_lines(file):
        segments = [segment for line in lines for segment in scanner.scan(line)]
        if segments:
            has_segments = True
            yield Rows(
                [[_ESCAPE.sub(_unescape, segment.text) for segment in segments]],
                lines=[segment.line for segment in segments],
                ids=[segment.id for segment in segments],
            )
    scanner.check_closed()
    if not has_segments:
        raise InputError(f"{file.name} has no <seg> elements; check the file, or name its --format")


class _Scanner:
    """Follows the tags of a file line by line, as a segment may span several."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._number = 0
        self._open_sets = 0
        self._open_segment: _Segment | None = None

    def scan(self, line: str) -> Iterator[_Segment]:
        """Yield the segments that end in the next `line`."""
        self._number += 1
        text_start = 0
        for tag in _TAG.finditer(line):
            if not tag["name"]:
                raise self._error("entities are not expanded; put their text in place")
            is_segment = tag["name"].lower() == "seg"
            closes = bool(tag["slash"])
            attributes = tag["attributes"] or ""
            if self._open_segment and not (closes and is_segment):
                raise self._unclosed(self._open_segment)
            if not is_segment:
                self._open_sets += -1 if closes else 1
            elif not closes:
                id_match = _ID.search(attributes)
                self._open_segment = _Segment(self._number, id_match[1] if id_match else "")
                text_start = tag.end()
            elif not self._open_segment:
                raise self._error("a </seg> without its <seg>; mend that line")
            if self._open_segment and (closes or attributes.endswith("/")):
                self._open_segment.text += line[text_start : tag.start()]
                yield self._open_segment
                self._open_segment = None
        if self._open_segment:
            self._open_segment.text += line[text_start:] + " "
            if len(self._open_segment.text) > MAX_LINE_BYTES:
                raise self._unclosed(self._open_segment)

    def check_closed(self) -> None:
        """Refuse a file that ends inside a segment or a set."""
        if self._open_segment:
            raise self._unclosed(self._open_segment)
        if self._open_sets > 0:
            raise InputError(
                f"{self._file.name} is truncated: its set is never closed; copy it again"
            )

    def _error(self, problem: str) -> InputError:
        return self._file.error(self._number, problem)

    def _unclosed(self, segment: _Segment) -> InputError:
        return self._file.error(segment.line, "this <seg> is never closed; mend that line")


def _unescape(escape: re.Match[str]) -> str:
    return html.unescape(escape[0]) if escape["data"] is None else escape["data"]
