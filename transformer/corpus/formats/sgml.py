"""Older WMT and IWSLT test sets: one side, in `seg` elements.

Many hold a bare & or <, even those named .xml, so no XML parser reads them.
"""

import html
import re
from collections.abc import Iterator

from ...errors import InputError
from ..lines import MAX_LINE_BYTES, read_lines
from ..streams import TextFile
from .rows import Request, Rows

_MARK = re.compile(r"(?i)<(/?)(seg|srcset|refset|tstset)(\s[^<>]*)?>|<!ENTITY")
_ID = re.compile(r"""(?i)\bid\s*=\s*["']?([^\s"'/]*)""")
_ESCAPE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});|<!\[CDATA\[(.*?)]]>")


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    number = start = total = open_sets = 0
    text: str | None = None  # of the segment that is open
    key = ""
    for lines in read_lines(file):
        found: list[tuple[str, int, str]] = []
        for line in lines:
            number, position = number + 1, 0
            for mark in _MARK.finditer(line):
                closes, tag, attributes = mark[1], (mark[2] or "").lower(), mark[3] or ""
                if not tag:
                    raise file.error(number, "entities are not expanded; put their text in place")
                if text is not None and not (closes and tag == "seg"):
                    raise _unclosed(file, start)
                if tag != "seg":
                    open_sets += -1 if closes else 1
                elif not closes:
                    named = _ID.search(attributes)
                    text, start, key = "", number, named[1] if named else ""
                    position = mark.end()
                elif text is None:
                    raise file.error(number, "a </seg> without its <seg>; mend that line")
                if text is not None and (closes or attributes.endswith("/")):
                    found.append((_unescaped(text + line[position : mark.start()]), start, key))
                    text = None
            if text is not None:
                text += line[position:] + " "
                if len(text) > MAX_LINE_BYTES:
                    raise _unclosed(file, start)
        if found:
            texts, starts, keys = zip(*found, strict=True)
            total += len(found)
            yield Rows([list(texts)], starts, keys)
    if text is not None:
        raise _unclosed(file, start)
    if open_sets > 0:
        raise InputError(f"{file.name} is truncated: its set is never closed; copy it again")
    if not total:
        raise InputError(f"{file.name} has no <seg> elements; check the file, or name its --format")


def _unclosed(file: TextFile, line: int) -> InputError:
    return file.error(line, "this <seg> is never closed; mend that line")


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda each: html.unescape(each[0]) if each[1] is None else each[1], text)
