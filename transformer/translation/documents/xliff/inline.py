"""The inline elements of an XLIFF source, as codes."""

import re
from xml.sax.saxutils import escape

from ....corpus.formats.xml_units import NATIVE_CODE, Node, segment_text, tag_text
from ....text.codes import Code, CodeTable, Role

_START_TAG = re.compile(rb"""<(?P<name>[^\s/>]+)(?:"[^"]*"|'[^']*'|[^"'>])*+>""")
_CONTAINERS = ("g", "pc", "mrk")
_OPENING = ("bpt", "bx", "sc", "sm")
_CLOSING = ("ept", "ex", "ec", "em")


class Markup:
    """The text of an XML document, from which elements are taken as they are written."""

    def __init__(self, text: str) -> None:
        self.data = text.encode()  # the offsets of a `Node` count bytes

    def name(self, node: Node) -> str:
        """Return the name of an element with its namespace prefix."""
        return self._start_tag(node)["name"].decode()

    def content_start(self, node: Node) -> int:
        """Return the offset just after a start tag."""
        return self._start_tag(node).end()

    def is_empty_tag(self, node: Node) -> bool:
        """Tell whether an element is written as `<a/>`."""
        return self._start_tag(node)[0].endswith(b"/>")

    def stop(self, node: Node) -> int:
        """Return the offset just after an element."""
        if self.is_empty_tag(node):
            return self.content_start(node)
        return self.data.index(b">", node.end_tag) + 1

    def content_stop(self, node: Node) -> int:
        """Return the offset at which an element's content ends."""
        return self.content_start(node) if self.is_empty_tag(node) else node.end_tag

    def between(self, start: int, stop: int) -> str:
        """Return the markup between two offsets."""
        return self.data[start:stop].decode()

    def element(self, node: Node) -> str:
        """Return the markup of an element, with its tags."""
        return self.between(node.start, self.stop(node))

    def content(self, node: Node) -> str:
        """Return the markup inside an element."""
        return self.between(self.content_start(node), self.content_stop(node))

    def _start_tag(self, node: Node) -> re.Match[bytes]:
        match = _START_TAG.match(self.data, node.start)
        assert match, "the parser found a start tag here"
        return match


def mask_content(element: Node, markup: Markup, codes: CodeTable) -> str:
    """Return the content of `element` with its inline elements masked, and add those to `codes`.

    A translator gets the codes as `segment_text` spells them for training and for a memory.
    """
    masked = element.text or ""
    children = element.children()
    index = 0
    while index < len(children):
        child = children[index]
        end = end_of_protected_span(child) if child.tag == "sm" else None
        if end is not None:
            stop = children.index(end)
            inside = children[index:stop]
            text = "".join("".join(node.itertext()) + (node.tail or "") for node in inside)
            masked += _verbatim(text, markup.between(child.start, markup.stop(end)), codes)
            index = stop
        else:
            masked += _mask_element(child, markup, codes)
        masked += children[index].tail or ""
        index += 1
    return masked


def end_of_protected_span(start: Node) -> Node | None:
    """Return the `em` beside an `sm` with `translate="no"` that ends it, if there is one."""
    if start.get("translate") != "no" or start.parent is None:
        return None
    siblings = start.parent.children()
    later = siblings[siblings.index(start) :]
    ends = (node for node in later if node.tag == "em" and node.get("startRef") == start.get("id"))
    return next(ends, None)


def escape_text(text: str) -> str:
    """Escape text for XML, which would read a bare CR as a line feed."""
    return escape(text, {"\r": "&#13;"})


def _mask_element(node: Node, markup: Markup, codes: CodeTable) -> str:
    """Return the masks of one inline element, around any content that is to be translated."""
    if node.get("translate") == "no" or node.get("mtype") == "protected":
        return _verbatim(segment_text(node), markup.element(node), codes)
    if node.tag in _CONTAINERS and (node.text or len(node)):
        pair = f"element at {node.start}"
        start_tag = markup.between(node.start, markup.content_start(node))
        end_tag = markup.between(node.end_tag, markup.stop(node))
        opening = codes.add(Code(f"<{tag_text(node)}>", Role.TAG, start_tag, pair))
        content = mask_content(node, markup, codes)
        closing = codes.add(Code(f"</{node.tag}>", Role.TAG, end_tag, pair, closes=True))
        return opening + content + closing

    native_code = segment_text(node) if node.tag in NATIVE_CODE else ""
    text = native_code if native_code.strip() else f"<{tag_text(node)}/>"
    element = markup.element(node)
    if node.get("canReorder", "yes") != "yes" or node.tag == "it":
        return codes.add(Code(text, Role.TAG, element))
    if node.tag in _OPENING or node.tag in _CLOSING:
        pair = node.get("rid") or node.get("startRef") or node.get("id", "")
        return codes.add(Code(text, Role.TAG, element, pair, closes=node.tag in _CLOSING))
    return codes.add(Code(text, Role.FREE, element))


def _verbatim(text: str, markup: str, codes: CodeTable) -> str:
    """Return a mask for `text` that is not to be translated, and that the file has as `markup`."""
    return codes.add(Code(" ".join(text.split()) or "<mrk/>", Role.VERBATIM, markup))
