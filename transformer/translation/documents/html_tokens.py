"""Reading HTML as a browser does, into tokens that add up to the source character for character.

The tokenizer tells where tags and text are. Which element a text belongs to is a question for the
tree builder, as end tags may be implied or misnested. So each text is replaced by its number, that
page is parsed, and the tree shows which numbers lie in elements that must not be translated.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import turbohtml
from turbohtml import TokenType

# Program code, keys, preformatted text, and elements whose content is not parsed as markup.
KEPT_ELEMENTS = (
    *("code", "kbd", "samp", "var", "math", "pre", "listing", "textarea", "script", "style"),
    *("xmp", "plaintext", "iframe", "noembed", "noframes", "noscript"),
)
SPACES = " \t\n\r\f"  # those that HTML collapses
_LINE_BREAK = re.compile(r"\r\n|[\r\n]")
_TAG_START = re.compile("</?[A-Za-z]")
_TEXT_NUMBER = re.compile(r"\[(\d{1,9})\]")


@dataclass(frozen=True)
class Token:
    """A tag, a comment or a text."""

    type: TokenType
    source: str  # as the page has it
    line: int
    name: str = ""  # of a tag, in lower case
    attributes: dict[str, str] = field(default_factory=dict)
    is_self_closing: bool = False
    text: str = ""  # of a text, with character references decoded
    is_kept: bool = False  # whether it is a text that must not be translated


def read_tokens(markup: str) -> list[Token]:
    """Cut a page or a fragment into tokens. The white space around a text is a token of its own."""
    tokens = list(_tokenize(markup))
    translatable = _translatable_indexes(tokens)
    return [
        replace(token, is_kept=True) if _has_text(token) and index not in translatable else token
        for index, token in enumerate(tokens)
    ]


def _has_text(token: Token) -> bool:
    return bool(token.text.strip(SPACES))


def _tokenize(markup: str) -> Iterator[Token]:
    parsed = list(turbohtml.tokenize(markup, capture_source=True))
    line_starts = [0, *(match.end() for match in _LINE_BREAK.finditer(markup))]
    starts = [line_starts[token.line - 1] + token.col for token in parsed]

    # The tokenizer drops a tag that the end of the input cuts short. Here it stays, as markup.
    searched_from = starts[-1] + len(parsed[-1].source or "") if parsed else 0
    unfinished_tag = _TAG_START.search(markup, searched_from)
    end = unfinished_tag.start() if unfinished_tag else len(markup)
    starts.append(end)

    if starts[0]:  # it also drops `</>`
        yield Token(TokenType.COMMENT, markup[: starts[0]], 1)
    for token, start, stop in zip(parsed, starts, starts[1:], strict=False):
        source = markup[start:stop]
        if token.type == TokenType.TEXT:
            yield from _text_tokens(source, token.data or "", token.line)
        else:
            attributes = dict(token.attrs or ())
            name = token.tag or ""
            yield Token(token.type, source, token.line, name, attributes, token.self_closing)
    if unfinished_tag:
        yield Token(TokenType.DOCTYPE, markup[end:], len(line_starts))


def _text_tokens(source: str, text: str, line: int) -> Iterator[Token]:
    """Yield a text's leading white space, the text, and its trailing white space."""
    core = source.strip(SPACES)
    leading, _, trailing = source.partition(core) if core else (source, "", "")
    if leading:
        yield Token(TokenType.TEXT, leading, line, text=" ")
    line += len(_LINE_BREAK.findall(leading))
    if core:
        yield Token(TokenType.TEXT, core, line, text=text.strip(SPACES) or " ")
    if trailing:
        yield Token(TokenType.TEXT, trailing, line, text=" ")


def _translatable_indexes(tokens: list[Token]) -> set[int]:
    """Return the indexes of the texts that may be translated."""
    numbered = "".join(
        f"[{index}]" if _has_text(token) else token.source for index, token in enumerate(tokens)
    )
    root: turbohtml.Node
    if any(token.name in ("html", "body") for token in tokens):
        root = turbohtml.parse(numbered, allow_declarative_shadow_roots=False)
    else:  # in a template, a fragment may begin with any element, such as a table's cell
        root = turbohtml.parse_fragment(numbered, "template")

    translatable = _numbers_in(root)
    # Outer elements come first, so the nearest one that says anything has the last word.
    for element in root.select("[translate], .notranslate"):
        if element.matches('[translate="no" i], .notranslate'):
            translatable -= _numbers_in(element)
        elif element.matches('[translate="yes" i], [translate=""]'):
            translatable |= _numbers_in(element)
    for element in root.select(", ".join(KEPT_ELEMENTS)):
        translatable -= _numbers_in(element)
    return translatable


def _numbers_in(node: turbohtml.Node) -> set[int]:
    return set(map(int, _TEXT_NUMBER.findall(node.text)))
