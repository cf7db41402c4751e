"""An HTML page as texts to translate, and the markup between them, which stays as it is."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from turbohtml import TokenType

from .html_tokens import SPACES, Token, read_tokens
from .tagged_text import Element, TaggedText, unused_characters

# A sentence ends at their tags. Browsers take all other elements, even unknown ones, as inline.
BLOCK_ELEMENTS = frozenset(
    """address article aside base blockquote body br caption center col colgroup datalist dd desc
    details dialog dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4
    h5 h6 head header hgroup hr html iframe legend li link listing main menu meta nav noembed
    noframes noscript ol optgroup option p plaintext pre script search section select style summary
    table tbody td template text textarea tfoot th thead title tr ul xmp""".split()  # noqa: SIM905
)
VOID_ELEMENTS = ("area", "embed", "img", "input", "param", "source", "track", "wbr")
CONTROLS = ("a", "button", "label")  # a row of them is a menu, not a sentence
MAX_DEPTH = 32  # of inline elements; deeper ones end a sentence
_LINE_SPACE = re.compile(f"[{SPACES}]+")
_LONG_WORD = re.compile(r"[^\W\d_]{3}")


@dataclass
class _Inline:
    """An inline element, or a comment, while a page is being read."""

    opening: str = ""
    name: str = ""
    children: "list[Token | _Inline]" = field(default_factory=list)
    closing: str = ""

    @cached_property
    def tokens(self) -> list[Token]:
        """Its texts, at any depth."""
        return [token for child in self.children for token in _tokens_of(child)]

    @property
    def source(self) -> str:
        return self.opening + _source_of(self.children) + self.closing


_Node = Token | _Inline


class Page:
    """HTML, cut at the tags that end a sentence, such as those of paragraphs and cells.

    Attributes:
        texts: What there is to translate, in the order of the page.
    """

    def __init__(self, markup: str) -> None:
        self._parts = list(_cut(read_tokens(markup)))
        self.texts = [part for part in self._parts if isinstance(part, TaggedText)]

    def with_texts(self, translations: Sequence[str]) -> str:
        """Return the page with each of `texts` replaced by its translation, which is markup."""
        remaining = iter(translations)
        return "".join(part if isinstance(part, str) else next(remaining) for part in self._parts)


def _cut(tokens: Iterable[Token]) -> Iterator[str | TaggedText]:
    """Pair up inline tags. A block's tag ends a text, and so does an inline one with no partner."""
    open_elements = [_Inline()]  # the first has no tags, and holds the text itself
    for token in tokens:
        innermost = open_elements[-1]
        is_inline_start = token.type == TokenType.START_TAG and token.name not in BLOCK_ELEMENTS
        is_void = is_inline_start and (token.is_self_closing or token.name in VOID_ELEMENTS)
        if token.type == TokenType.TEXT:
            innermost.children.append(token)
        elif token.type == TokenType.COMMENT or is_void:
            innermost.children.append(_Inline(token.source))
        elif is_inline_start and len(open_elements) <= MAX_DEPTH:
            open_elements.append(_Inline(token.source, token.name))
        elif token.type == TokenType.END_TAG and token.name == innermost.name:
            innermost.closing = token.source
            open_elements.pop()
            open_elements[-1].children.append(innermost)
        else:
            for element in open_elements:
                yield from _parts_inside(element)
            yield token.source
            open_elements = [_Inline()]
    for element in open_elements:
        yield from _parts_inside(element)


def _parts_inside(element: _Inline) -> Iterator[str | TaggedText]:
    """Yield an element's tags and its text. Markup that only surrounds the text is set apart."""
    if not _has_words(element):
        yield element.source
        return
    nodes = element.children
    visible = [index for index, node in enumerate(nodes) if _is_visible(node)]
    first = visible[0]
    stop = visible[-1] + 1
    yield element.opening + _source_of(nodes[:first])
    if _is_sentence(nodes[first:stop]):
        yield _tagged_text(nodes[first:stop])
    else:
        for node in nodes[first:stop]:
            yield from _parts_inside(node) if isinstance(node, _Inline) else [node.source]
    yield _source_of(nodes[stop:]) + element.closing


def _is_sentence(nodes: list[_Node]) -> bool:
    """Tell whether nodes belong together, and are not a single element or a row of links."""
    if len(nodes) == 1:
        return isinstance(nodes[0], Token)
    with_words = [node for node in nodes if _has_words(node)]
    are_controls = all(node.name in CONTROLS for node in with_words)
    return not (are_controls and len(with_words) > 1)


def _tagged_text(nodes: list[_Node]) -> TaggedText:
    tokens = [token for node in nodes for token in _tokens_of(node)]
    tagged = TaggedText(markup=_source_of(nodes), line=tokens[0].line)
    stand_ins = unused_characters("".join(token.text for token in tokens))

    def add(node: _Node, siblings: list[Element]) -> None:
        start = len(tagged.text)
        if _is_visible(node) and _is_kept(node):
            stand_in = next(stand_ins)
            siblings.append(Element(node.source, "", start, start + 1, stand_in=stand_in))
            tagged.stand_ins.add(stand_in)
            tagged.text += stand_in
        elif isinstance(node, Token):
            tagged.text += _LINE_SPACE.sub(" ", node.text)
        elif not _is_visible(node) or _is_annotation(node):
            siblings.append(Element(node.source, "", start, start))
            if any(token.text.isspace() for token in node.tokens):
                tagged.text += " "
        else:
            children: list[Element] = []
            for child in node.children:
                add(child, children)
            siblings.append(Element(node.opening, node.closing, start, len(tagged.text), children))

    for node in nodes:
        add(node, tagged.elements)
    return tagged


def _tokens_of(node: _Node) -> list[Token]:
    return [node] if isinstance(node, Token) else node.tokens


def _source_of(nodes: list[_Node]) -> str:
    return "".join(node.source for node in nodes)


def _is_visible(node: _Node) -> bool:
    return any(token.text.strip() for token in _tokens_of(node))


def _is_kept(node: _Node) -> bool:
    return all(token.is_kept or token.text.isspace() for token in _tokens_of(node))


def _has_words(node: _Node) -> bool:
    """Tell whether a node has letters that may be translated."""
    return any(
        not token.is_kept and any(map(str.isalpha, token.text)) for token in _tokens_of(node)
    )


def _is_annotation(element: _Inline) -> bool:
    """Tell whether an element is a footnote mark, an exponent or a reading, not part of a word."""
    if element.name == "sup":
        return not any(_LONG_WORD.search(token.text) for token in element.tokens)
    return element.name in ("rt", "rp")
