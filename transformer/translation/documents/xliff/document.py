"""Edits the elements of an XLIFF file in place, so that all else stays as it was written."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.sax.saxutils import quoteattr

from ....corpus.formats.xliff import Segment, read_segments
from ....corpus.formats.xml_units import Node
from ....corpus.streams import TextFile
from ....log import log
from ..base import edited
from .inline import Markup

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")


class Document:
    """An XLIFF file's segments, and the edits to be made to its text."""

    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        self.markup = Markup(file.read())
        self.segments = list(read_segments(file))
        self._edits: list[tuple[int, int, bytes]] = []

    def units(self) -> Iterator[list[Segment]]:
        """Yield the segments of each unit."""
        for _, segments in groupby(self.segments, key=lambda segment: segment.unit.start):
            yield list(segments)

    def replace(self, start: int, stop: int, text: str) -> None:
        """Put `text` in place of what lies between two offsets."""
        self._edits.append((start, stop, text.encode()))

    def set_attributes(self, node: Node, attributes: dict[str, str]) -> None:
        """Change or add `attributes` in the start tag of `node`."""
        start_tag = start_tag_of(self.markup.name(node), node.attrib | attributes)
        if self.markup.is_empty_tag(node):
            start_tag = f"{start_tag[:-1]}/>"
        self.replace(node.start, self.markup.content_start(node), start_tag)

    def text(self) -> str:
        """Return the document with all edits, and declared as UTF-8."""
        declared = _DECLARED_ENCODING.match(self.markup.data)
        if declared and declared[1].lower() != b"utf-8":
            encoding = declared[1].decode()
            log.info(f"the result is in UTF-8, and its declaration says so instead of {encoding}")
            self.replace(*declared.span(1), "UTF-8")
        return edited(self.markup.data, self._edits).decode().lstrip()


def start_tag_of(name: str, attributes: dict[str, str]) -> str:
    """Write a start tag."""
    written = [f" {key}={quoteattr(value)}" for key, value in attributes.items()]
    return f"<{name}{''.join(written)}>"
