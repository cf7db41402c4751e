"""Fills in a gettext catalogue. It is edited line by line, so that all else stays as written."""

import re
from collections.abc import Iterable
from itertools import chain

from ...corpus import structure
from ...corpus.formats import po
from ...corpus.formats.plural_forms import PluralForms
from ...corpus.lines import read_lines
from ...corpus.streams import TextFile
from ...errors import InputError
from ...log import log
from ...text.codes import CodeTable
from ...text.placeholders import placeholders_and_numbers
from .accelerators import MARKERS, AcceleratorFinder
from .base import MALFORMED_ICU, NO_WORDS_WRITTEN, Filled, Job
from .directives import Directives
from .languages import language_tag, may_be_same
from .messages import Message, translate_messages

_Key = tuple[str | None, str]  # a message's context and its msgid


class _Catalogue:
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
        return [self._lines[number - 1].removesuffix("\r") for number in numbers]

    def replace(self, numbers: range, lines: list[str]) -> None:
        for number in numbers:
            self._replacements[number] = []
        self._replacements[numbers.start] = lines

    def insert(self, before: int, lines: list[str]) -> None:
        self._insertions.setdefault(before, []).extend(lines)

    def prepend(self, lines: list[str]) -> None:
        self._insertions[1] = lines + self._insertions.get(1, [])

    def append(self, lines: list[str]) -> None:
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


def fill(job: Job) -> Filled:
    """Translate each empty `msgstr`, and mark its message as fuzzy."""
    catalogue = _Catalogue(job.source)
    header = _Header(catalogue)
    kept: set[_Key] = set()
    if job.earlier:
        kept = _keep_reviewed(catalogue, header, _Catalogue(job.earlier), job)
    if not may_be_same(header.field("Language"), job.target_lang):
        raise InputError(
            f"{catalogue.name} is for the language {header.field('Language')}, but the model "
            f"writes {job.target_lang}; use another model or catalogue, or correct --target-lang"
        )
    entries = [entry for entry in catalogue.entries if not entry.is_obsolete]
    _warn_of_keys(catalogue.name, entries)
    markers = "".join(set(header.field("X-Accelerator-Marker")) & set(MARKERS)) or MARKERS
    accelerators = AcceleratorFinder((entry.singular for entry in entries), markers)
    has_plurals = any(entry.plural is not None for entry in entries)
    plural_forms = header.complete(job.target_lang, has_plurals)

    fillings = []
    for entry in entries:
        if _key(entry) in kept or not entry.singular or all(entry.translations.values()):
            continue
        try:
            fillings.append(_Filling(entry, plural_forms, accelerators))
        except ValueError:
            job.warnings.add(MALFORMED_ICU, entry.line)
    messages = [message for filling in fillings for message in filling.messages.values()]
    translate_messages(messages, job.translate)

    translated = 0
    for filling in fillings:
        if filling.write(catalogue):
            translated += 1
        elif filling.messages:
            job.warnings.add(NO_WORDS_WRITTEN, filling.entry.line)
    header.write()
    return Filled(catalogue.text(), translated, len(kept))


class _Filling:
    """The empty forms of one entry, and the source that each is translated from."""

    def __init__(
        self, entry: po.Message, plural_forms: PluralForms, accelerators: AcceleratorFinder
    ) -> None:
        self.entry = entry
        self._directives = Directives(entry.flags, entry.singular)
        if entry.plural is None:
            sources = {"msgstr": entry.singular}
        else:
            sources = {
                f"msgstr[{form}]": self._source_for(numbers, entry.plural)
                for form, numbers in enumerate(plural_forms.numbers)
            }
        self._sources = {key: text for key, text in sources.items() if not entry.strings.get(key)}
        self._unused_forms = [key for key in entry.translations if key not in sources]
        self.messages: dict[str, Message] = {}  # by source, which several forms may share
        for source in dict.fromkeys(self._sources.values()):
            codes = CodeTable(source)
            self.messages[source] = Message(
                self._directives.mask(source, codes),
                codes,
                line=entry.line,
                accelerators=accelerators,
                directives=self._directives,
            )

    def _source_for(self, numbers: tuple[int, ...], plural: str) -> str:
        """Choose the singular or the plural as the source of the form that serves `numbers`."""
        singular = self.entry.singular
        if 1 not in numbers or 2 in numbers:
            return plural
        if numbers == (1,):
            fits = self._directives.singular_may_stand_alone(singular, plural)
        else:  # a form that also serves 0 or 21 cannot do without the number's placeholder
            fits = self._directives.are_alike(singular, plural) and (
                placeholders_and_numbers(singular) == placeholders_and_numbers(plural)
            )
        return singular if fits else plural

    def write(self, catalogue: _Catalogue) -> bool:
        """Put the translations into `catalogue` if all forms have one, and tell whether so."""
        texts = {}
        for source, message in self.messages.items():
            if message.translation is None:
                return False
            texts[source] = self._directives.write(message.translation, message.codes)
        if not texts:
            return False
        entry = self.entry
        for keyword, source in self._sources.items():
            line = f"{keyword} {po.quote(texts[source])}"
            if keyword in entry.lines:
                catalogue.replace(entry.lines[keyword], [line])
            else:
                catalogue.insert(_translation_lines(entry).stop, [line])
        if not any(entry.strings[keyword] for keyword in self._unused_forms):
            for keyword in self._unused_forms:  # a template has two forms, and Japanese one
                catalogue.replace(entry.lines[keyword], [])
        _set_fuzzy(catalogue, entry, True)
        return True


class _Header:
    """A catalogue's header, which is rewritten only if a field has to change."""

    def __init__(self, catalogue: _Catalogue) -> None:
        self._catalogue = catalogue
        self.text = catalogue.header.strings.get("msgstr", "")

    def field(self, name: str) -> str:
        return po.header_field(self.text, name)

    def set_field(self, name: str, value: str) -> None:
        line = f"{name}: {value}"
        self.text, count = re.subn(rf"(?mi)^{name}:.*", lambda _: line, self.text)
        if not count:
            self.text = "".join(f"{field}\n" for field in [*self.text.splitlines(), line])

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
        entry = self._catalogue.header
        if self.text == entry.strings.get("msgstr"):
            return
        lines = ['msgstr ""', *map(po.quote, self.text.splitlines(keepends=True))]
        if "msgstr" in entry.lines:
            self._catalogue.replace(entry.lines["msgstr"], lines)
        else:
            self._catalogue.prepend(['msgid ""', *lines, ""])


def _keep_reviewed(
    catalogue: _Catalogue, header: _Header, earlier: _Catalogue, job: Job
) -> set[_Key]:
    """Copy what is translated and not fuzzy from the `earlier` output, and return those keys.

    A translation whose message has gone becomes an obsolete entry, as with msgmerge.
    """
    reviewed = [entry for entry in earlier.entries if _is_reviewed(entry)]
    entries = {_key(entry): entry for entry in catalogue.entries}
    reviewed = [entry for entry in reviewed if not _is_same(entry, entries.get(_key(entry)))]
    if not reviewed:
        return set()
    earlier_header = _Header(earlier)
    language = earlier_header.field("Language")
    if not may_be_same(language, header.field("Language") or job.target_lang):
        raise _would_be_lost(earlier, reviewed[0], f"is for the language {language}")
    if not header.field("Language") and earlier_header.text:  # the source is a template
        header.text = earlier_header.text

    kept = set()
    for old in reviewed:
        entry = entries.get(_key(old))
        comments = [text for text in old.comments.values() if _is_translators_comment(text)]
        if entry is None:
            strings = [line.removeprefix("#~ ") for line in earlier.lines_at(_string_lines(old))]
            catalogue.append(["", *comments, *(f"#~ {line}" for line in strings if line.strip())])
            if not old.is_obsolete:
                job.warnings.add(
                    f"of {earlier.name} kept as obsolete, for lack of a source", old.line
                )
            continue
        if entry.plural != old.plural:
            raise _would_be_lost(earlier, old, "has another plural for this message")
        if _is_reviewed(entry):
            job.warnings.add(f"with another translation in {earlier.name}, which stays", entry.line)
        prefix = "#~ " if entry.is_obsolete else ""
        lines = [line.removeprefix("#~ ") for line in earlier.lines_at(_translation_lines(old))]
        catalogue.replace(_translation_lines(entry), [prefix + line for line in lines])
        new_comments = [text for text in comments if text not in entry.comments.values()]
        catalogue.insert(min([*entry.comments, _string_lines(entry).start]), new_comments)
        _set_fuzzy(catalogue, entry, False)
        kept.add(_key(entry))
    return kept


def _set_fuzzy(catalogue: _Catalogue, entry: po.Message, is_fuzzy: bool) -> None:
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
        catalogue.insert(min([*previous_sources, _string_lines(entry).start]), ["#, fuzzy"])


def _warn_of_keys(name: str, entries: list[po.Message]) -> None:
    watch = structure.StructureWatch(name, [structure.KEYS])
    watch.add([entry.singular for entry in entries], [entry.line for entry in entries])
    watch.finish()


def _key(entry: po.Message) -> _Key:
    return entry.strings.get("msgctxt"), entry.singular


def _is_reviewed(entry: po.Message) -> bool:
    return any(entry.translations.values()) and "fuzzy" not in entry.flags


def _is_same(old: po.Message, entry: po.Message | None) -> bool:
    """Tell whether `entry` already has the reviewed translation of `old`."""
    return entry is not None and _is_reviewed(entry) and entry.translations == old.translations


def _is_translators_comment(comment: str) -> bool:
    return not comment.startswith(("#.", "#:", "#,", "#|", "#~"))


def _string_lines(entry: po.Message) -> range:
    spans = list(entry.lines.values())
    return range(spans[0].start, spans[-1].stop)


def _translation_lines(entry: po.Message) -> range:
    spans = [entry.lines[keyword] for keyword in entry.translations]
    return range(spans[0].start, spans[-1].stop)


def _would_be_lost(earlier: _Catalogue, entry: po.Message, reason: str) -> InputError:
    return InputError(
        f"{earlier.name}, line {entry.line:,}: this reviewed translation would be lost, as that "
        f"file {reason}; write the result to another file"
    )
