"""A text with inline markup, held as the bare text and the places of its elements."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from ...errors import InputError

_PRIVATE_USE = (range(0xE000, 0xF900), range(0x100000, 0x10FFFE))


@dataclass
class Element:
    """A pair of tags around `text[start:stop]`.

    Markup without words, such as an image or a comment, is all in `opening`, and covers no text.
    So is markup that must not be translated, which covers just its `stand_in`.
    """

    opening: str
    closing: str
    start: int
    stop: int
    children: "list[Element]" = field(default_factory=list)
    stand_in: str = ""

    @property
    def is_empty(self) -> bool:
        return self.start == self.stop

    def descendants(self) -> "list[Element]":
        """Return the elements within it, of any depth."""
        return [element for child in self.children for element in (child, *child.descendants())]


@dataclass
class TaggedText:
    """A heading, a paragraph or the like.

    Attributes:
        markup: As the document has it.
        line: Where it starts in the document.
        text: Without tags. One character stands in for each stretch that must not be translated.
        elements: The outermost ones, in order.
        stand_ins: Those characters.
    """

    markup: str
    line: int
    text: str = ""
    elements: list[Element] = field(default_factory=list)
    stand_ins: set[str] = field(default_factory=set)

    @property
    def root(self) -> Element:
        """An element without tags, around all the others."""
        return Element("", "", 0, len(self.text), self.elements)

    def pairs_and_marks(self) -> list[Element]:
        """Return the elements of any depth, other than those that have a stand-in."""
        return [element for element in self.root.descendants() if not element.stand_in]


def unused_characters(text: str) -> Iterator[str]:
    """Yield private-use characters that `text` does not have."""
    present = set(text)
    for character in map(chr, chain(*_PRIVATE_USE)):
        if character not in present:
            yield character
    raise InputError(
        "a paragraph has too many elements that stay untranslated; cut it into several"
    )
