"""Telling the model's drafts from those that a person has corrected without removing their mark.

A catalogue that was filled in has a comment with a checksum of each draft.
"""

import re
import zlib
from collections.abc import Iterable

_LABEL = "h5nmt drafts:"
_HEADER_COMMENTS = re.compile(r"\A(?:#(?![,.:|~]).*\n)*")
_RECORD = re.compile(rf"(?m)(?:^# |<!-- ){_LABEL}((?: [0-9a-f]{{8}})*)(?: -->)?(?:\r?\n)?")


def checksum(*texts: str) -> str:
    """Return the checksum of a translation, or of all its plural forms."""
    joined = "\0".join(texts)
    return f"{zlib.crc32(joined.encode()):08x}"


def recorded(catalogue: str) -> set[str] | None:
    """Return the checksums in a catalogue's text, or None if it has no such record."""
    lines = _RECORD.findall(catalogue)
    return set(" ".join(lines).split()) if lines else None


def with_record(catalogue: str, checksums: Iterable[str], is_po: bool) -> str:
    """Add checksums to those in a catalogue's text."""
    record = " ".join([_LABEL, *sorted({*checksums, *(recorded(catalogue) or ())})])
    line_end = "\r\n" if "\r\n" in catalogue else "\n"
    text = _RECORD.sub("", catalogue)
    if is_po:  # PO editors keep the header's comments, and drop those after the last message
        return _HEADER_COMMENTS.sub(lambda match: f"{match[0]}# {record}{line_end}", text)
    return f"{text.rstrip()}{line_end}<!-- {record} -->{line_end}"
