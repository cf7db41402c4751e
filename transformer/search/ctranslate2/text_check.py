"""What torch's search ensures by its rules: an output is valid text, and shows something."""

import codecs
import re

from ...vocabulary.base import Vocabulary
from ..engine import Ids

_CONTROL_OR_STRAY_BYTE = re.compile("[\x00-\x1f\x7f-\x9f\udc80-\udcff]")


class TextCheck:
    """Checks ids of the `target` vocabulary."""

    def __init__(self, target: Vocabulary) -> None:
        self._spellings = target.spellings()
        self._unwritable = set(target.unwritable)
        self._blank = set(target.blank_ids)
        self._suspect = self._unwritable | {
            token
            for token, spelling in enumerate(self._spellings)
            if _CONTROL_OR_STRAY_BYTE.search(spelling.decode(errors="surrogateescape"))
        }

    def missing_tokens(self, ids: Ids) -> int | None:
        """Return how many more tokens it takes to make text of these; None if none can."""
        if self._suspect.isdisjoint(ids):
            return int(self._blank.issuperset(ids))
        if not self._unwritable.isdisjoint(ids):
            return None
        spelling = b"".join(self._spellings[token] for token in ids)
        text, used = codecs.utf_8_decode(spelling, "surrogateescape", False)
        if _CONTROL_OR_STRAY_BYTE.search(text):
            return None
        begun = spelling[used:]
        if begun:  # its first byte tells the character's length
            return 2 + (begun[0] >= 0xE0) + (begun[0] >= 0xF0) - len(begun)
        return int(self._blank.issuperset(ids))
