"""Telling the model's drafts from those that a person has corrected without removing their mark.

A catalogue that was filled in ends with comments that hold a checksum of each draft.
"""

import re
import zlib
from collections.abc import Iterable

CHECKSUMS_PER_LINE = 6
PO_COMMENT = "# {}"
XML_COMMENT = "<!-- {} -->"

_LABEL = "h5nmt drafts:"
_RECORD = re.compile(rf"(?m)(?:^# |<!-- ){_LABEL}((?: [0-9a-f]{{8}})*)(?: -->)?(?:\r?\n)?")


def checksum(*texts: str) -> str:
    """Return the checksum of a translation, or of all its plural forms."""
    joined = "\0".join(texts)
    return f"{zlib.crc32(joined.encode()):08x}"


def recorded(catalogue: str) -> set[str] | None:
    """Return the checksums in a catalogue's text, or None if it has no such record."""
    lines = _RECORD.findall(catalogue)
    return set(" ".join(lines).split()) if lines else None


def with_record(catalogue: str, checksums: Iterable[str], comment: str) -> str:
    """Add checksums to those in a catalogue's text. `comment` is its form of a comment."""
    ordered = sorted({*checksums, *(recorded(catalogue) or ())})
    line_end = "\r\n" if "\r\n" in catalogue else "\n"
    lines = [_RECORD.sub("", catalogue).rstrip("\r\n"), ""]
    for start in range(0, max(len(ordered), 1), CHECKSUMS_PER_LINE):
        lines.append(
            comment.format(" ".join([_LABEL, *ordered[start : start + CHECKSUMS_PER_LINE]]))
        )
    return "".join(line + line_end for line in lines)
