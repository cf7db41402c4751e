"""gettext catalogues. A plural message gives two examples."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polib

from ...text.lines import is_blank
from ..lines import read_lines
from ..streams import TextFile
from .languages import none_found, sides_of_pair, wanted_codes
from .rows import Record, Request, Rows, Tally, in_blocks

PART_LINES = 5_000  # polib holds all that it parses, so it gets a file in parts
_OTHER_BREAKS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # polib would end a line at these
# polib takes a string's last character for its closing quote, unseen.
_WHOLE_LINE = re.compile(r'\s*(#.*|(msg\w+(\[\d\])?\s+)?"([^"\\]++|\\.)*+")?\s*')
_CLOSING_ENTRY = '#~ msgid ""'  # polib loses the entry before a part's closing comment


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    return in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted, tally = wanted_codes(file, request), Tally(file, "message")
    language, found_any = "", False
    for offset, catalogue in _parts(file):
        language = catalogue.metadata.get("Language") or language
        if not (places := sides_of_pair(request, wanted, ("", language))):
            raise none_found(file, wanted, [language])
        for entry in catalogue:
            line = offset + max(entry.linenum - 1, 1)
            forms = [text for _, text in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
            originals = [entry.msgid, entry.msgid_plural] if entry.msgid_plural else [entry.msgid]
            if not entry.msgid:
                continue
            if entry.obsolete:
                tally.add("marked as obsolete left out", line)
            elif 1 in places and all(map(is_blank, forms)):
                tally.add("without a translation left out", line)
            elif 1 in places and entry.fuzzy:
                tally.add("marked as fuzzy left out", line)
            else:
                found_any = True
                if 1 not in places:
                    forms = originals
                elif len(forms) != len(originals):
                    tally.add("with plural forms that have no partner, and are left out", line)
                for texts in zip(originals, forms, strict=False):
                    yield line, [texts[place] for place in places]
    tally.report()
    if not found_any:
        raise none_found(file, wanted, [language])


def _parts(file: TextFile) -> Iterator[tuple[int, Any]]:
    """The parsed parts of a catalogue, each with the number of lines before it."""
    held: list[str] = []
    offset, is_whole = 0, True  # whether the latest message has come to its msgstr
    for number, line in enumerate(chain.from_iterable(read_lines(file)), 1):
        line = _OTHER_BREAKS.sub(" ", line).removeprefix("\ufeff").strip()
        if not _WHOLE_LINE.fullmatch(line):
            raise _not_po(file, number)
        if line.startswith("msg"):
            is_whole = line.startswith("msgstr")
        held.append(line)
        if len(held) >= PART_LINES and is_whole and not line:
            yield offset, _parse(file, held, offset)
            held, offset = [], number
    if not is_whole:
        raise _not_po(file, offset + len(held))
    yield offset, _parse(file, held, offset)


def _parse(file: TextFile, lines: list[str], offset: int) -> Any:
    try:
        # The first line break keeps polib from taking the text for a file's name.
        return polib.pofile("\n".join(["", *lines, _CLOSING_ENTRY]), encoding="utf-8")
    except (OSError, ValueError) as error:
        place = re.search(r"line (\d+)", str(error))
        raise _not_po(file, offset + (int(place[1]) - 1 if place else 1)) from None


def _not_po(file: TextFile, line: int) -> Exception:
    return file.error(line, "not valid in a PO file; mend it, with the help of msgfmt --check")
