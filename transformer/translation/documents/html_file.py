"""Translating an HTML file, and making it declare its new language and encoding."""

import html
import re
from typing import TYPE_CHECKING, Any, NamedTuple

from turbohtml import TokenType

from .html import Page
from .html_tokens import Token, read_tokens
from .tag_translation import translate_tagged

if TYPE_CHECKING:
    from ..translator import Translator

_UTF8_DECLARATION = '<meta charset="utf-8"/>'  # closed, for the sake of XHTML
_XML_ENCODING = re.compile(r"""\A(\ufeff?<\?xml[^>]*encoding\s*=\s*["'])[^"']*""")


class TranslatedPage(NamedTuple):
    text: str  # to be written as UTF-8
    translated: int  # how many headings, paragraphs and the like


def translate_page(markup: str, translator: "Translator", **options: Any) -> TranslatedPage:
    """Translate a page.

    Args:
        markup: A whole page, or a fragment.
        translator: The model.
        options: Those of `Translator.search`.
    """
    page = Page(markup)
    results = translate_tagged(translator, page.texts, **options)
    translated = page.with_texts([nbest[0] for nbest in results])
    return TranslatedPage(_redeclared(translated, translator.languages[1]), len(results))


def _redeclared(markup: str, language: str | None) -> str:
    """Make a page declare UTF-8, and `language` in place of any other."""
    tokens = read_tokens(_XML_ENCODING.sub(r"\1UTF-8", markup))
    is_declared = any(_declared_encoding(token) for token in tokens)
    parts = []
    for token in tokens:
        source = token.source
        is_start_tag = token.type == TokenType.START_TAG
        if is_start_tag and token.name == "html" and language:
            names = token.attributes.keys() & {"lang", "xml:lang"}
            source = _with_attributes(token, dict.fromkeys(names, language.replace("_", "-")))
        elif is_start_tag and token.name == "head" and not is_declared:
            source += _UTF8_DECLARATION
            is_declared = True
        elif _declared_encoding(token) not in ("", "utf-8"):
            source = _UTF8_DECLARATION
        parts.append(source)
    return "".join(parts)


def _declared_encoding(token: Token) -> str:
    if token.name != "meta":
        return ""
    if token.attributes.get("http-equiv", "").lower() == "content-type":
        return token.attributes.get("content", "").lower().partition("charset=")[2].strip()
    return token.attributes.get("charset", "").lower()


def _with_attributes(tag: Token, changes: dict[str, str]) -> str:
    if not changes:
        return tag.source
    attributes = tag.attributes | changes
    written = "".join(f' {name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<{tag.name}{written}>"
