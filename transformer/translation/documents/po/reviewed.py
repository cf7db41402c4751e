"""Carries the translations that people have reviewed from an earlier output into the new one."""

from ....corpus.formats import po
from ....errors import InputError
from ..base import Job
from ..drafts import checksum
from ..languages import may_be_same
from .catalogue import Catalogue, Header, Key, key_of, set_fuzzy, string_lines, translation_lines


def keep_reviewed(catalogue: Catalogue, header: Header, earlier: Catalogue, job: Job) -> set[Key]:
    """Copy what may be a person's work from the `earlier` output, and return those keys.

    A translation whose message has gone becomes an obsolete entry, as with msgmerge.
    """
    entries = {key_of(entry): entry for entry in catalogue.entries}
    reviewed = [old for old in earlier.entries if _must_stay(old, entries.get(key_of(old)), job)]
    if not reviewed:
        return set()
    earlier_header = Header(earlier)
    language = earlier_header.field("Language")
    if not may_be_same(language, header.field("Language") or job.target_lang):
        raise _would_be_lost(earlier, reviewed[0], f"is for the language {language}")
    if not header.field("Language") and earlier_header.text:  # the source is a template
        header.text = earlier_header.text

    kept = set()
    for old in reviewed:
        entry = entries.get(key_of(old))
        comments = [text for text in old.comments.values() if _is_translators_comment(text)]
        if entry is None:
            strings = [line.removeprefix("#~ ") for line in earlier.lines_at(string_lines(old))]
            comments += [] if _is_reviewed(old) else ["#, fuzzy"]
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
        lines = [line.removeprefix("#~ ") for line in earlier.lines_at(translation_lines(old))]
        catalogue.replace(translation_lines(entry), [prefix + line for line in lines])
        new_comments = [text for text in comments if text not in entry.comments.values()]
        catalogue.insert(min([*entry.comments, string_lines(entry).start]), new_comments)
        set_fuzzy(catalogue, entry, not _is_reviewed(old))
        kept.add(key_of(entry))
    return kept


def _is_reviewed(entry: po.Message) -> bool:
    return any(entry.translations.values()) and "fuzzy" not in entry.flags


def _must_stay(old: po.Message, entry: po.Message | None, job: Job) -> bool:
    """Tell whether an `old` translation may be a person's, and its new `entry` lacks it."""
    if entry is not None and _is_reviewed(entry):
        return _is_reviewed(old) and entry.translations != old.translations
    if _is_reviewed(old):
        return True
    texts = list(filter(None, old.translations.values()))
    if not texts or (entry is not None and entry.translations == old.translations):
        return False
    return checksum(*texts) not in (job.earlier_drafts or ())


def _is_translators_comment(comment: str) -> bool:
    return not comment.startswith(("#.", "#:", "#,", "#|", "#~"))


def _would_be_lost(earlier: Catalogue, entry: po.Message, reason: str) -> InputError:
    return InputError(
        f"{earlier.name}, line {entry.line:,}: this reviewed translation would be lost, as that "
        f"file {reason}; write the result to another file"
    )
