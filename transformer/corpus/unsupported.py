"""Refuses documents whose times, keys or code would be mangled if they were read as plain text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError
from .formats import extension_of
from .streams import TextFile

SAMPLE_LINES = 200


@dataclass(frozen=True)
class _Document:
    """A format that is recognised, but not read."""

    name: str
    pattern: str  # is searched for in the first lines
    converter: str
    extensions: tuple[str, ...] = ()  # one of which is needed, where the pattern is weak evidence
    only_alone: bool = False  # beside another file, it may be a side that a model is to learn


_TIKAL = "XLIFF with Okapi's tikal -x"
_SUB2PO = "PO with translate-toolkit's sub2po"
_MD2PO = "PO with translate-toolkit's md2po"
_JSON2PO = "PO with i18next-conv, or with translate-toolkit's json2po"
_JSON_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_DOCUMENTS = (
    _Document("WebVTT subtitles", r"\AWEBVTT\b", _TIKAL),
    _Document("SubRip subtitles", r"\A(\d+ *\n)?[\d:]+[,.]\d+ *--> *\d", _SUB2PO),
    _Document("SubStation Alpha subtitles", r"\A\[Script Info\]", _SUB2PO),
    _Document("SubViewer subtitles", r"\A\d+:\d\d:\d\d\.\d+,\d+:\d\d:\d\d\.\d+$", _SUB2PO),
    _Document("MicroDVD subtitles", r"\A\{\d+\}\{\d+\}", _SUB2PO, (".sub",)),
    _Document("TTML subtitles", r"\A(?=<)(?s:.*?)<tt\s[^>]*xmlns", _TIKAL),
    _Document(
        "Android strings",
        r"\A(<\?xml.*?\?>|<!--(?s:.*?)-->|\s)*+<resources[\s>]",
        f"{_TIKAL} -fc okf_xml-AndroidStrings",
    ),
    _Document(
        "Markdown",
        r"^ {0,3}(#{1,6} |```|~~~|[-*+>] |\d+\. |\|.*\||[=-]{3,}$)|\]\(.*\)|\*\*\S|`[^`\n]+`",
        _MD2PO,
        (".md", ".markdown", ".mdx", ".rmd", ".qmd"),
        only_alone=True,
    ),
    _Document("Markdown", r"\A#{1,6} \S(?s:.*?)^```\w*\n(?s:.*?)^```$", _MD2PO, only_alone=True),
    _Document(
        "JSON messages, as of i18next",
        rf"\A\{{ *\n\s*{_JSON_STRING}\s*:\s*[\"{{]",
        _JSON2PO,
        only_alone=True,
    ),
    _Document(
        "JSON messages, as of i18next",
        rf"\A\{{\s*{_JSON_STRING}\s*:\s*[\"{{].*\s*\Z",
        _JSON2PO,
        (".json", ".arb"),
        only_alone=True,
    ),
)


def refuse(file: TextFile, first_lines: Sequence[str], is_alone: bool) -> None:
    """Raise an error that names the format of `file`, if its `first_lines` show a known one.

    `is_alone` says that the file is the only one, and is to give sources.
    """
    sample = "\n".join(line.rstrip("\r")[:1000] for line in first_lines[:SAMPLE_LINES])
    sample = sample.lstrip("\ufeff \t\n")
    extension = extension_of(file.path)
    for document in _DOCUMENTS:
        if document.extensions and extension not in document.extensions:
            continue
        if document.only_alone and not is_alone:
            continue
        if re.search(document.pattern, sample, re.MULTILINE):
            raise InputError(
                f"{file.name} holds {document.name}, whose structure would be taken for text; "
                f"convert it to {document.converter} and give that file, or give --format text "
                "if each line really is an example"
            )
