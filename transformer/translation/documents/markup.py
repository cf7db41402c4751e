"""Translating the text within markup. Tags stay as they are, and text stays text.

For the translator, each tag becomes a short one with a name that no text has, and entities become
their characters. So a literal `<b>` in the text cannot be taken for a tag on the way back.
"""

import html
import re
from collections.abc import Iterator, Sequence

MARK = "\u01c2"
_NUMBERED = re.compile(rf"(</?{MARK}\d+/?>)")
_TAG = r"""<(?P<slash>/?)(?P<name>[^\W\d][\w:.-]*+)(?:"[^"<]*+"|'[^'<]*+'|[^<>"'])*+>"""
_HTML_VOID = ("img", "input", "wbr")
_HTML_INLINE = (
    *("a", "abbr", "b", "bdi", "bdo", "cite", "code", "data", "del", "dfn", "em", "font", "i"),
    *("ins", "kbd", "mark", "q", "s", "samp", "small", "span", "strong", "sub", "sup", "time"),
    *("u", "var", *_HTML_VOID),
)


def _markup(opaque: str) -> re.Pattern[str]:
    """The elements named in `opaque` hold code, and count as one tag with it."""
    whole = rf"<(?P<whole>{opaque})(?:\s[^<>]*+)?(?<!/)>.*?(?:</(?P=whole)\s*>|\Z)"
    others = r"<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<[!?][^<>]*+>"
    return re.compile(f"{whole}|{others}|{_TAG}", re.S | re.I)


_HTML, _XLIFF = _markup("script|style|code"), _markup("bpt|ept|it|ph")


class Fragment:
    """A stretch of text with inline tags."""

    def __init__(self, markup: str, is_html: bool) -> None:
        self._markup, self._is_html, self._tags = markup, is_html, dict[str, str]()
        self.text, done = "", 0
        opened: list[tuple[str, int]] = []
        for number, match in enumerate((_HTML if is_html else _XLIFF).finditer(markup)):
            self.text += html.unescape(markup[done : match.start()])
            done, name = match.end(), (match["name"] or "").lower()
            if match["data"] is not None:
                self.text += match["data"]
                continue
            tag = f"<{MARK}{number}/>"
            if match["slash"] and opened and opened[-1][0] == name:
                tag = f"</{MARK}{opened.pop()[1]}>"
            elif name and not (match["slash"] or match[0].endswith("/>") or name in _HTML_VOID):
                opened.append((name, number))
                tag = f"<{MARK}{number}>"
            self.text, self._tags[tag] = self.text + tag, match[0]
        self.text += html.unescape(markup[done:])
        if is_html:  # where a line break within a sentence is a space
            self.text = re.sub(r"(?<=\S)[ \t\r\n]++(?=\S)", " ", self.text)

    def with_text(self, translation: str) -> str:
        if translation == self.text:
            return self._markup
        parts = _NUMBERED.split(translation)
        return "".join(self._tags.get(part) or html.escape(part, quote=False) for part in parts)


class Page:
    """HTML, cut at the tags that end a sentence, such as those of paragraphs and cells."""

    def __init__(self, markup: str) -> None:
        self._parts = list(_cut(markup))
        self.texts = [part.text for part in self._parts if isinstance(part, Fragment)]

    def with_texts(self, translations: Sequence[str]) -> str:
        texts = iter(translations)
        return "".join(p if isinstance(p, str) else p.with_text(next(texts)) for p in self._parts)


def _cut(markup: str) -> Iterator[str | Fragment]:
    done = 0
    for match in _HTML.finditer(markup):
        if (match["name"] or match["whole"] or "span").lower() not in _HTML_INLINE:
            yield from (Fragment(markup[done : match.start()], is_html=True), match[0])
            done = match.end()
    yield Fragment(markup[done:], is_html=True)
