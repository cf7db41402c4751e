"""Streams the units of an XML file. No other file is read, and no entity is expanded.

A unit is an element that is small enough to hold as a tree, such as TMX's `tu`. Elements know their
place in the text, so that a caller can edit one and leave all the rest as it was written.
"""

from collections.abc import Collection, Iterator
from typing import cast
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from ...errors import InputError
from ..streams import TextFile

MAX_UNIT_CHARACTERS = 1 << 24
MAX_DEPTH = 100
NATIVE_CODE = {"bpt", "ept", "it", "ph", "ut", "sub"}  # they wrap the document's own markup
ANNOTATIONS = {"mrk", "sm", "em"}  # a translation tool's notes on a stretch of text


class Node(Element):
    """An element that knows its place. Its `tag` has no namespace prefix.

    Offsets count the bytes of the file's text in UTF-8, without a byte-order mark.
    """

    line: int
    start: int  # the offset of its start tag
    end_tag: int  # the offset of its end tag; meaningless for an element written as <a/>
    parent: "Node | None"  # an element around a unit has its attributes, but no children

    def inherited(self, name: str, default: str = "") -> str:
        """Return an attribute of this element, or else of the nearest one around it."""
        for node in self.lineage():
            if name in node.attrib:
                return node.attrib[name]
        return default

    def lineage(self) -> Iterator["Node"]:
        """Yield this element, and then those around it, up to the root."""
        node: Node | None = self
        while node is not None:
            yield node
            node = node.parent

    def child(self, tag: str) -> "Node | None":
        """Return the first child with this tag."""
        return cast("Node | None", self.find(tag))

    def children(self) -> list["Node"]:
        """Return all child elements."""
        return cast(list[Node], list(self))


def read_units(file: TextFile, root: str, tags: Collection[str]) -> Iterator[Node]:
    """Yield each outermost element with one of the `tags`, in a document whose root is `root`."""
    builder = _UnitBuilder(file, root, tags)
    characters_since_unit = 0
    for chunk in file.chunks():
        units = builder.feed(chunk)
        characters_since_unit = 0 if units else characters_since_unit + len(chunk)
        if characters_since_unit > MAX_UNIT_CHARACTERS:
            problem = f"no unit ends within {MAX_UNIT_CHARACTERS:,} characters; mend the file"
            raise file.error(builder.unit_line, problem)
        yield from units
    yield from builder.feed("", is_final=True)


def segment_text(element: Element | None) -> str:
    """Return the text with its inline markup: the document's own if the file has it, else tags."""
    if element is None:
        return ""
    parts = [element.text or ""]
    for child in element:
        inner = segment_text(child)
        if child.tag in ANNOTATIONS or (child.tag in NATIVE_CODE and inner):
            parts.append(inner)
        elif inner:
            parts.append(f"<{tag_text(child)}>{inner}</{child.tag}>")
        else:
            parts.append(f"<{tag_text(child)}/>")
        parts.append(child.tail or "")
    return "".join(parts)


def tag_text(element: Element) -> str:
    """Return what stands between the angle brackets of a start tag, spelled one way."""
    attributes = [f"{name}={quoteattr(value)}" for name, value in element.attrib.items()]
    return " ".join([element.tag, *attributes])


class _UnitBuilder:
    """Turns expat's events into a tree for each unit, and keeps nothing of what lies between."""

    def __init__(self, file: TextFile, root: str, tags: Collection[str]) -> None:
        self.unit_line = 1  # where the latest unit began
        self._file = file
        self._root = root
        self._tags = tags
        self._finished: list[Node] = []
        self._open: list[Node] = []
        self._unit: Node | None = None
        self._tree: TreeBuilder | None = None
        self._has_begun = False
        self._skipped_lines = 0
        self._skipped_bytes = 0
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.EntityDeclHandler = self._refuse_entity
        self._parser.SkippedEntityHandler = self._refuse_entity

    def feed(self, chunk: str, is_final: bool = False) -> list[Node]:
        """Parse the next `chunk`, and return the units that end in it."""
        if not self._has_begun:
            chunk = self._skip_leading_space(chunk)
        try:
            self._parser.Parse(chunk, is_final)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code)
            raise self._file.error(
                error.lineno + self._skipped_lines,
                f"not well-formed XML ({reason}); mend it, or export it again",
            ) from None
        finished = self._finished
        self._finished = []
        return finished

    def _skip_leading_space(self, chunk: str) -> str:
        """Drop the blank lines that editors put before the declaration, though XML forbids it."""
        text = chunk.lstrip("\ufeff \t\r\n")
        skipped = chunk[: len(chunk) - len(text)]
        self._skipped_lines += skipped.count("\n")
        self._skipped_bytes += len(skipped.encode())
        self._has_begun = bool(text)
        return text

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        if len(self._open) >= MAX_DEPTH:
            raise self._error(f"nested over {MAX_DEPTH} deep; mend it")
        if not self._open and tag.lower() != self._root:
            raise self._error(f"the document is a <{tag}>, not a <{self._root}>; name its --format")
        line = self._parser.CurrentLineNumber + self._skipped_lines
        if self._tree is not None:
            node = cast(Node, self._tree.start(tag, attributes))
        elif tag in self._tags:
            self._tree = TreeBuilder(element_factory=Node)
            self._parser.CharacterDataHandler = self._tree.data
            node = cast(Node, self._tree.start(tag, attributes))
            self._unit = node
            self.unit_line = line
        else:
            node = Node(tag, attributes)
        node.line = line
        node.start = self._parser.CurrentByteIndex + self._skipped_bytes
        node.parent = self._open[-1] if self._open else None
        self._open.append(node)

    def _end(self, name: str) -> None:
        node = self._open.pop()
        node.end_tag = self._parser.CurrentByteIndex + self._skipped_bytes
        if self._tree is not None:
            self._tree.end(node.tag)
        if node is self._unit:
            self._finished.append(node)
            self._tree = None
            self._parser.CharacterDataHandler = None

    def _refuse_entity(self, name: str, *details: object) -> None:
        raise self._error(f"the entity {name!r} is not expanded; put its text in its place")

    def _error(self, problem: str) -> InputError:
        return self._file.error(self._parser.CurrentLineNumber + self._skipped_lines, problem)
