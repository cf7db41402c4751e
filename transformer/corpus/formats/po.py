"""Reads gettext catalogues.

`parse_messages` serves both `read`, which gives training pairs, and the filling in of a catalogue.
It is our own, as polib leaves octal and hexadecimal escapes undecoded, and cannot tell which lines
a string was on.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from ...errors import InputError
from ...log import WarningCounter
from ...text.lines import is_blank
from ...text.placeholders import placeholders_and_numbers
from ..lines import read_lines
from ..streams import TextFile
from .languages import TARGET, none_found, sides_of_pair, wanted_codes
from .plural_forms import PluralForms
from .rows import Record, Request, Rows, in_blocks

_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
_STATEMENT = re.compile(
    r"(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d+\])?)?"
    rf"(?P<strings>(?:\s*{_STRING.pattern})+)\s*(?:#.*)?"
)
_ESCAPE = re.compile(r"(?P<bytes>(?:\\[0-7]{1,3}|\\x[0-9a-fA-F]+)+)|\\(?P<letter>.)")
_CHARACTER_OF_LETTER = dict(zip('abfnrtv\\"', '\a\b\f\n\r\t\v\\"', strict=True))
_ESCAPE_OF_CHARACTER = {code: f"\\{code:03o}" for code in [*range(0x20), 0x7F]} | {
    ord(character): f"\\{letter}" for letter, character in _CHARACTER_OF_LETTER.items()
}


@dataclass
class Message:
    """One entry of a catalogue. Lines are counted from 1."""

    line: int = 0  # of its msgid
    is_obsolete: bool = False
    comments: dict[int, str] = field(default_factory=dict)  # by line, each with its "#"
    strings: dict[str, str] = field(default_factory=dict)  # by keyword, without escapes
    lines: dict[str, range] = field(default_factory=dict)  # where each of the `strings` is

    @property
    def singular(self) -> str:
        return self.strings.get("msgid", "")

    @property
    def plural(self) -> str | None:
        return self.strings.get("msgid_plural")

    @property
    def translations(self) -> dict[str, str]:
        """The `msgstr`, or each `msgstr[n]`, by keyword."""
        return {key: text for key, text in self.strings.items() if key.startswith("msgstr")}

    @property
    def flags(self) -> list[str]:
        comments = [text[2:] for text in self.comments.values() if text.startswith("#,")]
        return " ".join(comments).replace(",", " ").split()

    @property
    def is_header(self) -> bool:
        return not self.singular and "msgctxt" not in self.strings and not self.is_obsolete


def header_field(header: str, name: str) -> str:
    """Return the value of a field such as `Language` in the `msgstr` of a header."""
    match = re.search(rf"(?mi)^{name}:(.*)", header)
    return match[1].strip() if match else ""


def parse_messages(file: TextFile, lines: Iterable[str]) -> Iterator[Message]:
    """Yield the messages in the `lines` of `file`, the header and obsolete ones among them."""
    message = Message()
    keyword = ""  # whose string a line without a keyword continues
    for number, line in enumerate(lines, 1):
        line = line.removeprefix("\ufeff").strip()
        if not line:
            continue
        is_obsolete = line.startswith("#~")
        statement = _STATEMENT.fullmatch(line[2:].lstrip() if is_obsolete else line)
        if not statement and not line.startswith("#"):
            raise _not_po(file, number)
        new_keyword = statement["keyword"] if statement else None

        begins_message = not statement or new_keyword in ("msgctxt", "msgid")
        # An obsolete message is a comment to gettext's users, so it may well be incomplete.
        follows_obsolete = message.is_obsolete and not is_obsolete
        if (begins_message and keyword.startswith("msgstr")) or follows_obsolete:
            yield message
            message = Message()
            keyword = ""
        if not statement or (is_obsolete and not _may_follow(new_keyword, keyword, message)):
            message.comments[number] = line
            continue
        if not _may_follow(new_keyword, keyword, message):
            raise _not_po(file, number)

        if new_keyword:
            keyword = new_keyword
            message.strings[keyword] = ""
            message.lines[keyword] = range(number, number)
            message.is_obsolete = is_obsolete
        if new_keyword == "msgid":
            message.line = number
        message.strings[keyword] += "".join(map(_unescape, _STRING.findall(statement["strings"])))
        message.lines[keyword] = range(message.lines[keyword].start, number + 1)
    if keyword.startswith("msgstr"):
        yield message
    elif keyword and not message.is_obsolete:
        raise _not_po(file, message.lines[keyword].start)


def quote(text: str) -> str:
    """Write `text` as a string of a PO file."""
    return f'"{text.translate(_ESCAPE_OF_CHARACTER)}"'


def _may_follow(keyword: str | None, previous: str, message: Message) -> bool:
    """Tell whether the grammar allows a `keyword`, or a bare string, after the `previous` one."""
    if keyword is None:
        return bool(previous)
    if keyword == "msgctxt":
        return not previous
    if keyword == "msgid":
        return previous in ("", "msgctxt")
    if keyword in ("msgid_plural", "msgstr"):
        return previous == "msgid"
    return message.plural is not None and keyword == f"msgstr[{len(message.translations)}]"


def _unescape(string: str) -> str:
    return _ESCAPE.sub(_escaped_text, string) if "\\" in string else string


def _escaped_text(escape: re.Match[str]) -> str:
    """Return what an escape stands for. Numbers are bytes, several of which may be one letter."""
    if escape["letter"]:
        return _CHARACTER_OF_LETTER.get(escape["letter"], escape[0])
    numbers = escape["bytes"].split("\\")[1:]
    values = [int(number[1:], 16) if number[0] == "x" else int(number, 8) for number in numbers]
    data = bytes(value % 256 for value in values).replace(b"\0", b"")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _not_po(file: TextFile, line: int) -> InputError:
    return file.error(line, "not valid in a PO file; mend it, with the help of msgfmt --check")


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield a row for each finished message, and up to two for one with plural forms."""
    return in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted = wanted_codes(file, request)
    warnings = WarningCounter(file.name, "message")
    language = ""
    plural_forms = None
    sides = sides_of_pair(request, wanted, ("", language))
    has_rows = False
    for message in parse_messages(file, chain.from_iterable(read_lines(file))):
        if message.is_header:
            header = message.strings.get("msgstr", "")
            language = header_field(header, "Language")
            plural_forms = PluralForms.parse(header_field(header, "Plural-Forms"))
            sides = sides_of_pair(request, wanted, ("", language))
            if not sides:
                raise none_found(file, wanted, [language])
            continue
        pairs = []
        if message.is_obsolete:
            warnings.add("marked as obsolete left out", message.line)
        elif TARGET not in sides:
            pairs = [(source, "") for source in (message.singular, message.plural) if source]
        elif all(map(is_blank, message.translations.values())):
            warnings.add("without a translation left out", message.line)
        elif "fuzzy" in message.flags:
            warnings.add("marked as fuzzy left out", message.line)
        elif message.plural is None:
            pairs = [(message.singular, message.strings["msgstr"])]
        else:
            pairs = _plural_pairs(message, plural_forms)
            if not pairs:
                warnings.add("whose forms do not fit the Plural-Forms left out", message.line)
        for pair in pairs:
            has_rows = True
            yield message.line, [pair[side] for side in sides]
    warnings.report()
    if not has_rows:
        raise none_found(file, wanted, [language])


def _plural_pairs(message: Message, plural_forms: PluralForms | None) -> list[tuple[str, str]]:
    """Pair `msgid` with the form for 1, and `msgid_plural` with the form for 5."""
    forms = list(message.translations.values())
    plural = message.plural or ""
    if plural_forms is None:
        # Without a rule gettext takes that of English, which has two forms.
        return [(message.singular, forms[0]), (plural, forms[1])] if len(forms) == 2 else []
    if len(forms) != len(plural_forms):
        return []
    form_for_one = plural_forms.form_of(1)
    pairs = [(plural, forms[plural_forms.form_of(5)])]
    # A form that also serves 21 has the number's placeholder, which "One book" lacks.
    extra_placeholders = len(placeholders_and_numbers(forms[form_for_one])) > len(
        placeholders_and_numbers(message.singular)
    )
    if plural_forms.numbers[form_for_one] == (1,) or not extra_placeholders:
        pairs.insert(0, (message.singular, forms[form_for_one]))
    return pairs
