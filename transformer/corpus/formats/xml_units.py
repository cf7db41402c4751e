"""Streaming the units of an XML file. No other file is read, and no entity is expanded."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from ..streams import TextFile

MAX_UNIT_CHARACTERS = 1 << 24
MAX_DEPTH = 100
_NATIVE_CODE = {"bpt", "ept", "it", "ph", "ut", "sub"}  # they wrap the document's own markup
_ANNOTATIONS = {"mrk", "sm", "em"}  # a translation tool's notes on a stretch of text


@dataclass(frozen=True)
class Unit:
    line: int
    element: Element  # its tags have no namespace prefixes
    inherited: dict[str, str]  # the attributes of the elements around it, and its own


def read_units(file: TextFile, root: str, tags: Collection[str]) -> Iterator[Unit]:
    """Each element with one of the `tags`, in a document whose outermost element is `root`."""
    builder, waiting = _UnitBuilder(file, root, tags), 0
    try:
        for piece in file.chunks():
            builder.parser.Parse(piece if builder.has_begun else _trimmed(piece, builder), False)
            waiting = 0 if builder.finished else waiting + len(piece)
            if waiting > MAX_UNIT_CHARACTERS:
                problem = f"no unit ends within {MAX_UNIT_CHARACTERS:,} characters; mend the file"
                raise file.error(builder.line, problem)
            yield from builder.finished
            builder.finished.clear()
        builder.parser.Parse("", True)
    except expat.ExpatError as error:
        raise file.error(
            error.lineno + builder.skipped_lines,
            f"not well-formed XML ({expat.ErrorString(error.code)}); mend it, or export it again",
        ) from None
    yield from builder.finished


def _trimmed(piece: str, builder: "_UnitBuilder") -> str:
    """XML allows nothing before its declaration, but editors and scripts put blank lines there."""
    text = piece.lstrip("\ufeff \t\r\n")
    builder.skipped_lines += piece.count("\n", 0, len(piece) - len(text))
    builder.has_begun = bool(text)
    return text


class _UnitBuilder:
    def __init__(self, file: TextFile, root: str, tags: Collection[str]) -> None:
        self._file, self._root, self._tags = file, root, tags
        self.finished: list[Unit] = []
        self.line, self.skipped_lines, self.has_begun = 1, 0, False
        self._around: list[dict[str, str]] = [{}]
        self._tree: TreeBuilder | None = None
        self._depth = 0  # inside the unit
        self.parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity

    @property
    def _current_line(self) -> int:
        return self.parser.CurrentLineNumber + self.skipped_lines

    def _refuse_entity(self, name: str, *details: object) -> None:
        problem = f"the entity {name!r} is not expanded; put its text in its place"
        raise self._file.error(self._current_line, problem)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if len(self._around) + self._depth > MAX_DEPTH:
            raise self._file.error(self._current_line, f"nested over {MAX_DEPTH} deep; mend it")
        if self._tree is None:
            if len(self._around) == 1 and tag.lower() != self._root:
                problem = f"the document is a <{tag}>, not a <{self._root}>; name its --format"
                raise self._file.error(self._current_line, problem)
            self._around.append(self._around[-1] | attributes)
            if tag not in self._tags:
                return
            self._tree, self.line = TreeBuilder(), self._current_line
            self.parser.CharacterDataHandler = self._tree.data
        self._depth += 1
        self._tree.start(tag, attributes)

    def _end(self, tag: str) -> None:
        if self._tree is not None:
            element = self._tree.end(tag.rpartition(":")[2])
            self._depth -= 1
            if self._depth:
                return
            self.finished.append(Unit(self.line, element, self._around[-1]))
            self._tree = self.parser.CharacterDataHandler = None
        self._around.pop()


def segment_text(element: Element | None) -> str:
    """The text with its inline markup: the document's own where the file has it, or else tags."""
    if element is None:
        return ""
    parts = [element.text or ""]
    for child in element:
        inner = segment_text(child)
        if child.tag in _ANNOTATIONS or (child.tag in _NATIVE_CODE and inner):
            parts.append(inner)
        else:
            tag = " ".join([child.tag, *(f"{k}={quoteattr(v)}" for k, v in child.attrib.items())])
            parts.append(f"<{tag}>{inner}</{child.tag}>" if inner else f"<{tag}/>")
        parts.append(child.tail or "")
    return "".join(parts)
