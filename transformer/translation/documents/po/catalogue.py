"""Edits a PO file line by line, so that all else in it stays as it was written."""

import re
from collections.abc import Iterable
from itertools import chain

from ....corpus.formats import po
from ....corpus.formats.plural_forms import PluralForms
from ....corpus.lines import read_lines
from ....corpus.streams import TextFile
from ....log import log
from ..languages import language_tag

Key = tuple[str | None, str]  # a message's context and its msgid


class Catalogue:
    """A PO file's lines and messages, and the edits to be made to its lines."""

    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        file.read()  # refuses a file that is too large to hold
        self._lines = list(chain.from_iterable(read_lines(file)))
        self._line_end = "\r" if self._lines and self._lines[0].endswith("\r") else ""
        self._replacements: dict[int, list[str]] = {}  # by line number
        self._insertions: dict[int, list[str]] = {}  # by the number of the line that follows
        self._appended: list[str] = []
        entries = list(po.parse_messages(file, self._lines))
        self.header = next((entry for entry in entries if entry.is_header), po.Message())
        self.entries = [entry for entry in entries if entry is not self.header]

    def lines_at(self, numbers: Iterable[int]) -> list[str]:
        """Return some of the file's lines as they were written, without their endings."""
        return [self._lines[number - 1].removesuffix("\r") for number in numbers]

    def replace(self, numbers: range, lines: list[str]) -> None:
        """Put `lines` in place of the lines with these `numbers`."""
        for number in numbers:
            self._replacements[number] = []
        self._replacements[numbers.start] = lines

    def insert(self, before: int, lines: list[str]) -> None:
        """Add `lines` before the line with that number, and after any added there earlier."""
        self._insertions.setdefault(before, []).extend(lines)

    def prepend(self, lines: list[str]) -> None:
        """Add `lines` before all others."""
        self._insertions[1] = lines + self._insertions.get(1, [])

    def append(self, lines: list[str]) -> None:
        """Add `lines` after all others."""
        self._appended += lines

    def text(self) -> str:
        """Return the file with all edits."""
        result = []
        for number in range(1, len(self._lines) + 2):
            new_lines = self._insertions.get(number, []) + self._replacements.get(number, [])
            result += [line + self._line_end for line in new_lines]
            if number not in self._replacements:
                result += self._lines[number - 1 : number]
        result += [line + self._line_end for line in self._appended]
        return "".join(f"{line}\n" for line in result)


class Header:
    """A catalogue's header, which is rewritten only if a field has to change."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.text = catalogue.header.strings.get("msgstr", "")

    def field(self, name: str) -> str:
        """Return the value of a field, or a blank."""
        return po.header_field(self.text, name)

    def set_field(self, name: str, value: str) -> None:
        """Change a field, or add it at the end."""
        line = f"{name}: {value}"
        self.text, count = re.subn(rf"(?mi)^{name}:.*", lambda _: line, self.text)
        if not count:
            self.text = "".join(f"{field}\n" for field in [*self.text.splitlines(), line])

    def forget_language(self) -> None:
        """Remove the fields that a template has not yet."""
        self.text = re.sub(r"(?mi)^(?:Language|Plural-Forms):.*\n?", "", self.text)

    def complete(self, target_lang: str | None, has_plurals: bool) -> PluralForms:
        """Declare UTF-8, add what a template lacks and msgfmt needs, and return the plural rule."""
        charset = self.field("Content-Type").partition("charset=")[2]
        if charset.lower() not in ("utf-8", "utf8"):
            if charset not in ("", "CHARSET"):
                log.info(f"the result is in UTF-8, and its header says so instead of {charset}")
            self.set_field("Content-Type", "text/plain; charset=UTF-8")
        if target_lang and not self.field("Language"):
            self.set_field("Language", language_tag(target_lang).replace("-", "_"))
        plural_forms = PluralForms.parse(self.field("Plural-Forms"))
        if plural_forms is None and has_plurals:
            plural_forms = PluralForms.of_language(self.field("Language"))
            if plural_forms is None:
                log.warning(
                    f"{self._catalogue.name} has no valid Plural-Forms, so the result gets those "
                    "of English; name the language with --target-lang"
                )
            self.set_field("Plural-Forms", (plural_forms or PluralForms.of_english()).rule)
        return plural_forms or PluralForms.of_english()

    def write(self) -> None:
        """Put any changes into the catalogue, which gets a header if it had none."""
        entry = self._catalogue.header
        if self.text == entry.strings.get("msgstr"):
            return
        lines = ['msgstr ""', *map(po.quote, self.text.splitlines(keepends=True))]
        if "msgstr" in entry.lines:
            self._catalogue.replace(entry.lines["msgstr"], lines)
        else:
            self._catalogue.prepend(['msgid ""', *lines, ""])


def set_fuzzy(catalogue: Catalogue, entry: po.Message, is_fuzzy: bool) -> None:
    """Add or remove the flag `fuzzy`."""
    if is_fuzzy == ("fuzzy" in entry.flags):
        return
    flag_lines = {number: text for number, text in entry.comments.items() if text.startswith("#,")}
    if not is_fuzzy:
        for number, text in flag_lines.items():
            flags = [flag.strip() for flag in text[2:].split(",") if flag.strip() != "fuzzy"]
            catalogue.replace(
                range(number, number + 1), [f"#, {', '.join(flags)}"] if flags else []
            )
    elif flag_lines:
        number = max(flag_lines)  # gettext reads only the last
        catalogue.replace(range(number, number + 1), [f"#, fuzzy,{flag_lines[number][2:]}"])
    else:
        previous_sources = [n for n, text in entry.comments.items() if text.startswith("#|")]
        catalogue.insert(min([*previous_sources, string_lines(entry).start]), ["#, fuzzy"])


def key_of(entry: po.Message) -> Key:
    """Return what identifies a message in its catalogue."""
    return entry.strings.get("msgctxt"), entry.singular


def string_lines(entry: po.Message) -> range:
    """Return the numbers of an entry's lines after its comments."""
    spans = list(entry.lines.values())
    return range(spans[0].start, spans[-1].stop)


def translation_lines(entry: po.Message) -> range:
    """Return the numbers of the lines of an entry's `msgstr`, or of all its forms."""
    spans = [entry.lines[keyword] for keyword in entry.translations]
    return range(spans[0].start, spans[-1].stop)
