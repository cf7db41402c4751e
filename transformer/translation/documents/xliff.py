"""XLIFF 1.2 and 2. Elements are edited in place, so that all around them stays as it was."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import quoteattr

from ...corpus.streams import TextFile
from ...log import log
from ...text.lines import is_blank
from .base import Edit, Filled, Translate, edited, whole_text
from .markup import Fragment

_START_TAG = re.compile(r"""<[^\s/>]+(?:"[^"]*"|'[^']*'|[^"'>])*+>""")
_UNTOUCHED = ("new", "needs-translation", "initial")  # whose target may be a copy of the source


@dataclass
class _Element:
    name: str  # with any prefix
    attributes: dict[str, str]
    inherited: dict[str, str]  # its own among them
    line: int
    start: int
    content: int  # where its start tag ends
    content_end: int = 0
    stop: int = 0
    children: dict[str, "_Element"] = field(default_factory=dict)  # by name, without a prefix


def fill(file: TextFile, translate: Translate) -> Filled:
    text = whole_text(file)
    jobs, language = [], ""
    for unit in _units(file, text):
        source, target = (
            unit.children.get("seg-source") or unit.children["source"],
            unit.children.get("target"),
        )
        original, old = (text[e.content : e.content_end] if e else "" for e in (source, target))
        facts = unit.inherited | (target.attributes if target else {})
        language = language or facts.get("target-language") or facts.get("trgLang", "")
        is_open = is_blank(old) or (old == original and facts.get("state") in _UNTOUCHED)
        if is_open and not is_blank(original) and facts.get("translate") != "no":
            jobs.append((unit, source, Fragment(original, is_html=False)))
    translations = translate([each.text for *_, each in jobs], [unit.line for unit, *_ in jobs])
    edits = list(_declare_utf8(text))
    for (unit, source, fragment), translation in zip(jobs, translations, strict=True):
        edits += _edits(text, unit, source, fragment.with_text(translation))
    return Filled(edited(text, edits), len(jobs), language)


def _edits(text: str, unit: _Element, source: _Element, content: str) -> Iterator[Edit]:
    target, name = unit.children.get("target"), re.sub("[^:]+$", "target", source.name)
    attributes = dict(target.attributes) if target else {}
    if unit.name.endswith("segment"):  # version 2, where "reviewed" comes after this state
        marks = {"state": "translated", "subState": "h5nmt:needs-review"}
        yield Edit(unit.start, unit.content, _start_tag(unit.name, unit.attributes | marks))
    else:
        attributes |= {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
    element = f"{_start_tag(name, attributes)}{content}</{name}>"
    if target:
        yield Edit(target.start, target.stop, element)
    else:
        before = text[unit.content : source.start]
        indent = re.findall(r"\r?\n[ \t]*$|$", before)[0]
        yield Edit(source.stop, source.stop, indent + element)


def _start_tag(name: str, attributes: dict[str, str]) -> str:
    return "".join([f"<{name}", *(f" {k}={quoteattr(v)}" for k, v in attributes.items()), ">"])


def _units(file: TextFile, text: str) -> list[_Element]:
    # Latin-1 with "?" for the rest has a byte for each character, so offsets are the same.
    skipped = len(text) - len(text.lstrip())
    parser, units = expat.ParserCreate("ISO-8859-1"), []
    around = [_Element("", {}, {}, 0, 0, 0)]

    def line() -> int:
        return parser.CurrentLineNumber + text.count("\n", 0, skipped)

    def start(name: str, _: dict[str, str]) -> None:
        match = _START_TAG.match(text, skipped + parser.CurrentByteIndex)
        assert match
        if len(around) == 1 and name.rpartition(":")[2] != "xliff":
            raise file.error(line(), f"the document is a <{name}>, not an <xliff>")
        own = _attributes(match[0])
        around.append(_Element(name, own, around[-1].inherited | own, line(), *match.span()))

    def end(name: str) -> None:
        element, at = around.pop(), skipped + parser.CurrentByteIndex
        is_empty = text.startswith("/>", element.content - 2)
        element.content_end = element.content if is_empty else at
        element.stop = element.content if is_empty else text.index(">", at) + 1
        around[-1].children[local := name.rpartition(":")[2]] = element
        if local in ("trans-unit", "segment") and "source" in element.children:
            units.append(element)

    def refuse_entity(name: str, *details: object) -> None:
        raise file.error(line(), f"the entity {name!r} is not expanded; put its text in its place")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(text[skipped:].encode("latin-1", "replace"), True)
    except expat.ExpatError as error:
        problem = f"not well-formed XML ({expat.ErrorString(error.code)}); mend it"
        raise file.error(line(), problem) from None
    return units


def _attributes(start_tag: str) -> dict[str, str]:
    found = re.findall(r"""([^\s=<]+)\s*=\s*(?:"([^"]*)"|'([^']*)')""", start_tag)
    return {name: html.unescape(double or single) for name, double, single in found}


def _declare_utf8(text: str) -> Iterator[Edit]:
    match = re.match(r"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""", text)
    if match and match[1].lower() != "utf-8":
        log.info(f"the result is in UTF-8, and its declaration says so instead of {match[1]}")
        yield Edit(*match.span(1), "UTF-8")
