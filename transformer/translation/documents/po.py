"""gettext catalogues. They are edited line by line, as polib would rewrap every entry."""

import gettext
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import polib

from ...corpus.streams import TextFile
from ...log import log
from ...text.placeholders import placeholders_and_numbers
from .base import Edit, Filled, Translate, edited, whole_text

_LINE = re.compile(
    r'\s*(?:(#.*)|(msg(?:ctxt|id|id_plural|str(?:\[\d+\])?))?\s*"((?:[^"\\]++|\\.)*+)")?\s*'
)
_ESCAPES = str.maketrans({"\a": r"\a", "\b": r"\b", "\f": r"\f", "\v": r"\v"})


@dataclass
class _Entry:
    line: int = 0  # of its msgid
    start: int | None = None  # where its flags belong
    flags: int | None = None  # where the text of its flags starts, if it has any
    is_fuzzy: bool = False
    strings: dict[str, Edit] = field(default_factory=dict)  # by keyword, with their places

    def text(self, keyword: str) -> str:
        return polib.unescape(self.strings[keyword].text) if keyword in self.strings else ""

    @property
    def forms(self) -> list[str]:
        return [keyword for keyword in self.strings if keyword.startswith("msgstr")]


def fill(file: TextFile, translate: Translate) -> Filled:
    text = whole_text(file)
    entries, newline = list(_entries(file, text)), "\r\n" if "\r\n" in text else "\n"
    header = next((each for each in entries if not each.text("msgid")), _Entry())
    facts = dict(re.findall(r"(?m)^([\w-]+): *(.*)", header.text("msgstr")))
    plurals = _Plurals(file, facts.get("Plural-Forms", ""))
    jobs = [
        (entry, forms)
        for entry in entries
        if entry.text("msgid") and (forms := _wanted(entry, plurals))
    ]
    sources = [(source, entry.line) for entry, forms in jobs for source in forms.values()]
    translations = iter(translate([each for each, _ in sources], [line for _, line in sources]))
    edits = list(_declare_utf8(text, header))
    for entry, forms in jobs:
        last = entry.strings[entry.forms[-1]].stop
        for keyword in forms:
            line = f'{keyword} "{polib.escape(next(translations)).translate(_ESCAPES)}"'
            start, stop, _ = entry.strings.get(keyword, (last, last, ""))
            edits.append(Edit(start, stop, line if start < stop else newline + line))
        if entry.flags is None:
            edits.append(Edit(entry.start or 0, entry.start or 0, f"#, fuzzy{newline}"))
        elif not entry.is_fuzzy:
            edits.append(Edit(entry.flags, entry.flags, " fuzzy,"))
    return Filled(edited(text, edits), len(jobs), facts.get("Language", ""))


def _entries(file: TextFile, text: str) -> Iterator[_Entry]:
    entry, latest = _Entry(), ""
    for number, line in enumerate(re.finditer(r"(?m)^[^\r\n]*", text), 1):
        if not (match := _LINE.fullmatch(line[0])):
            raise _not_po(file, number)
        comment, keyword, string = match.groups()
        if entry.forms and (comment or keyword in ("msgctxt", "msgid")):
            yield entry
            entry, latest = _Entry(), ""
        if comment and comment.startswith("#~"):  # the comments so far were an obsolete entry's
            entry = _Entry()
        elif entry.start is None and (keyword or (comment or "").startswith("#|")):
            entry.start = line.start()
        if comment and comment.startswith("#,"):
            entry.flags = line.start() + match.start(1) + 2
            entry.is_fuzzy |= "fuzzy" in re.split(r"[,\s]+", comment)
        elif string is not None:
            lacks_id = (keyword or "").startswith("msgstr") and not entry.line
            if keyword in entry.strings or lacks_id or not (latest := keyword or latest):
                raise _not_po(file, number)
            entry.line = number if keyword == "msgid" else entry.line
            start, _, before = entry.strings.get(latest, (line.start(), 0, ""))
            entry.strings[latest] = Edit(start, line.end(), before + string)
    if entry.strings and not entry.forms:
        raise _not_po(file, entry.line)
    if entry.forms:
        yield entry


class _Plurals:
    """Which numbers take each plural form, by the header."""

    def __init__(self, file: TextFile, rule: str) -> None:
        self._file, self._rule, self._has_warned = file, rule, False

    def numbers(self, entry: _Entry) -> list[list[int]]:
        try:
            ((count, formula),) = re.findall(
                r"nplurals\s*=\s*(\d)\s*;\s*plural\s*=([^;]+)", self._rule
            )
            form_of = gettext.c2py(formula.strip())
            return [[n for n in range(200) if form_of(n) == form] for form in range(int(count))]
        except (ValueError, ArithmeticError):
            if not self._has_warned:
                log.warning(
                    f"{self._file.name} has no valid Plural-Forms, so the first form is taken for "
                    f"the singular (as in line {entry.line:,}); msginit writes that header"
                )
            self._has_warned = True
            return [[1 + form] for form in range(len(entry.forms))]


def _wanted(entry: _Entry, plurals: _Plurals) -> dict[str, str]:
    """The source for each form that is empty."""
    singular, plural = entry.text("msgid"), entry.text("msgid_plural")
    if all(map(entry.text, entry.forms)):
        return {}
    if not plural:
        return {entry.forms[0]: singular}
    # A form that also serves 21, or all numbers, cannot do without the number's placeholder.
    alike = placeholders_and_numbers(singular) == placeholders_and_numbers(plural)
    sources = {
        f"msgstr[{form}]": singular if ns == [1] or (1 in ns and 2 not in ns and alike) else plural
        for form, ns in enumerate(plurals.numbers(entry))
    }
    return {keyword: source for keyword, source in sources.items() if not entry.text(keyword)}


def _declare_utf8(text: str, header: _Entry) -> Iterator[Edit]:
    start, stop, _ = header.strings.get("msgstr", (0, 0, ""))
    match = re.compile(r"charset=([\w.:-]+)").search(text, start, stop)
    if match and match[1].lower() not in ("utf-8", "utf8"):
        log.info(f"the result is in UTF-8, and its header says so instead of {match[1]}")
        yield Edit(*match.span(1), "UTF-8")


def _not_po(file: TextFile, line: int) -> Exception:
    return file.error(line, "not valid in a PO file; mend it, with the help of msgfmt --check")
