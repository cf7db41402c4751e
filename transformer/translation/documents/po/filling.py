"""Fills in a gettext catalogue."""

from ....corpus import structure
from ....corpus.formats import po
from ....corpus.formats.plural_forms import PluralForms
from ....errors import InputError
from ....text.codes import CodeTable
from ....text.placeholders import placeholders_and_numbers
from ..accelerators import MARKERS, AcceleratorFinder
from ..base import MALFORMED_ICU, NO_WORDS_WRITTEN, Filled, Job
from ..directives import Directives
from ..drafts import checksum
from ..languages import may_be_same
from ..messages import Message, translate_messages
from .catalogue import Catalogue, Header, Key, key_of, set_fuzzy, translation_lines
from .reviewed import keep_reviewed


def fill(job: Job) -> Filled:
    """Translate each empty `msgstr`, and mark its message as fuzzy."""
    catalogue = Catalogue(job.source)
    header = Header(catalogue)
    if _is_in_source_language(catalogue, header.field("Language"), job):
        header.forget_language()
    kept: set[Key] = set()
    if job.earlier:
        kept = keep_reviewed(catalogue, header, Catalogue(job.earlier), job)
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
        if key_of(entry) in kept or not entry.singular or all(entry.translations.values()):
            continue
        try:
            fillings.append(_Filling(entry, plural_forms, accelerators))
        except ValueError:
            job.warnings.add(MALFORMED_ICU, entry.line)
    messages = [message for filling in fillings for message in filling.messages.values()]
    translate_messages(messages, job.translate)

    drafts = []
    for filling in fillings:
        if translations := filling.write(catalogue):
            drafts.append(checksum(*translations))
        elif filling.messages:
            job.warnings.add(NO_WORDS_WRITTEN, filling.entry.line)
    header.write()
    return Filled(catalogue.text(), len(drafts), len(kept), drafts)


def _is_in_source_language(catalogue: Catalogue, language: str, job: Job) -> bool:
    """Tell whether a catalogue serves as a template, as Django's `en/django.po` does."""
    if not job.source_lang or may_be_same(language, job.target_lang):
        return False
    is_empty = not any(any(entry.translations.values()) for entry in catalogue.entries)
    return is_empty and may_be_same(language, job.source_lang)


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

    def write(self, catalogue: Catalogue) -> list[str]:
        """Put the translations into `catalogue` if all forms have one, and return those of all."""
        texts = {}
        for source, message in self.messages.items():
            if message.translation is None:
                return []
            texts[source] = self._directives.write(message.translation, message.codes)
        if not texts:
            return []
        entry = self.entry
        translations = dict(entry.translations)
        for keyword, source in self._sources.items():
            translations[keyword] = texts[source]
            line = f"{keyword} {po.quote(texts[source])}"
            if keyword in entry.lines:
                catalogue.replace(entry.lines[keyword], [line])
            else:
                catalogue.insert(translation_lines(entry).stop, [line])
        if not any(entry.strings[keyword] for keyword in self._unused_forms):
            for keyword in self._unused_forms:  # a template has two forms, and Japanese one
                catalogue.replace(entry.lines[keyword], [])
        set_fuzzy(catalogue, entry, True)
        return list(filter(None, translations.values()))


def _warn_of_keys(name: str, entries: list[po.Message]) -> None:
    """Warn if the sources look like keys, which cannot be translated."""
    watch = structure.StructureWatch(name, [structure.KEYS])
    watch.add([entry.singular for entry in entries], [entry.line for entry in entries])
    watch.finish()
