"""Inline codes: the parts of a message that belong to a program, such as `%s` or `<g id="1">`.

In a *masked* text, each code is one private-use character. So a message can be parsed, wrapped and
escaped as plain text, and no step can cut a code in two. `CodeTable.show` spells the codes out for
a translator. `CodeTable.recover` masks them in its translation, and mends whatever it got wrong.
"""

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from ..errors import InputError

_FIRST_MASK = 0xF0000
MASK = f"[{chr(_FIRST_MASK)}-{chr(sys.maxunicode)}]"  # a pattern for any mask
_LATIN_WORD_CHARACTER = "[0-9A-Za-zÀ-ɏ]"


class Role(Enum):
    """Where a code may stand in a translation."""

    FREE = auto()  # anywhere, as it names its argument
    ORDERED = auto()  # in the source's order among the other ordered codes
    TAG = auto()  # properly nested; or in the source's order, unless all tags are in pairs
    VERBATIM = auto()  # anywhere; but a model would take it for text, and so should not see it


@dataclass(frozen=True)
class Code:
    """One occurrence of a code."""

    text: str  # as the translator gets it
    role: Role = Role.FREE
    markup: str | None = None  # as the file has it, if that differs
    pair: str = ""  # the same for an opening tag and its closing one
    closes: bool = False


class CodeTable:
    """The codes of one message, by their masks. No mask is a character of the given `text`."""

    def __init__(self, text: str) -> None:
        taken = set(text)
        masks = map(chr, range(_FIRST_MASK, sys.maxunicode + 1))
        self._unused_masks = (mask for mask in masks if mask not in taken)
        self._codes: dict[str, Code] = {}

    def __getitem__(self, mask: str) -> Code:
        return self._codes[mask]

    def __contains__(self, character: str) -> bool:
        return character in self._codes

    def add(self, code: Code) -> str:
        """Take in a code, and return its mask."""
        mask = next(self._unused_masks, None)
        if mask is None:
            raise InputError("a message has too many placeholders and tags; cut it into several")
        self._codes[mask] = code
        return mask

    def masks_in(self, masked: str) -> list[str]:
        """List the masks in a text, in order."""
        return [character for character in masked if character in self._codes]

    def split(self, masked: str) -> Iterator[str]:
        """Cut a text into single masks and the stretches between them."""
        return filter(None, re.split(f"({MASK})", masked))

    def show(self, masked: str) -> tuple[str, list[tuple[int, int, Role]]]:
        """Return the text for a translator, and the start, stop and role of each code in it."""
        text = ""
        spans = []
        for part in self.split(masked):
            if part in self._codes:
                code = self._codes[part]
                spans.append((len(text), len(text) + len(code.text), code.role))
                text += code.text
            else:
                text += part
        return text, spans

    def write(self, masked: str, escape: Callable[[str], str] = str) -> str:
        """Return the text for a file: the codes' own markup, and the rest passed to `escape`."""
        parts = []
        for part in self.split(masked):
            code = self._codes.get(part)
            if code is None:
                parts.append(escape(part))
            else:
                parts.append(code.text if code.markup is None else code.markup)
        return "".join(parts)

    def recover(self, translation: str, source: str) -> str:
        """Mask a `translation` so that it has each code of the masked `source` once, in its role.

        A repeated code is dropped and a lost one is appended. If the order is not allowed, the
        codes fill the same places in the source's order.
        """
        expected = self.masks_in(source)
        translation = "".join(character for character in translation if character not in self)
        if not expected:
            return translation
        masked = self._mask_occurrences(translation, source, expected)
        present = set(masked)
        masked += "".join(f" {mask}" for mask in expected if mask not in present)
        if self._is_allowed_order(self.masks_in(masked), expected):
            return masked
        in_order = iter(expected)
        return "".join(next(in_order) if character in self else character for character in masked)

    def _mask_occurrences(self, translation: str, source: str, expected: list[str]) -> str:
        """Replace the text of each of the `expected` codes by its mask, where it first occurs."""
        unplaced: dict[str, list[str]] = {}
        for mask in expected:
            unplaced.setdefault(self[mask].text, []).append(mask)
        words = {self[mask].text for mask in expected if self[mask].role is Role.VERBATIM}
        open_pairs: list[str] = []

        def place(match: re.Match[str]) -> str:
            candidates = unplaced[match[0]]
            if not candidates:
                return match[0] if match[0] in source or match[0] in words else ""
            # All closing tags of a kind look alike; take the one that closes the latest pair.
            closing = (mask for mask in candidates if [self[mask].pair] == open_pairs[-1:])
            mask = next(closing, candidates[0])
            candidates.remove(mask)
            if self[mask].closes:
                del open_pairs[-1:]
            elif self[mask].pair:
                open_pairs.append(self[mask].pair)
            return mask

        longest_first = sorted(unplaced, key=len, reverse=True)
        patterns = [
            _whole_word(text) if text in words else re.escape(text) for text in longest_first
        ]
        return re.sub("|".join(patterns), place, translation)

    def _is_allowed_order(self, masks: list[str], expected: list[str]) -> bool:
        def having(role: Role, sequence: list[str]) -> list[str]:
            return [mask for mask in sequence if self[mask].role is role]

        if having(Role.ORDERED, masks) != having(Role.ORDERED, expected):
            return False
        tags = having(Role.TAG, masks)
        return tags == having(Role.TAG, expected) or self._are_nested_pairs(tags)

    def _are_nested_pairs(self, tags: list[str]) -> bool:
        open_pairs: list[str] = []
        for code in map(self.__getitem__, tags):
            if not code.pair:
                return False
            if not code.closes:
                open_pairs.append(code.pair)
            elif not open_pairs or open_pairs.pop() != code.pair:
                return False
        return not open_pairs


def _whole_word(text: str) -> str:
    """Return a pattern for `text` that does not match inside a longer word."""
    pattern = re.escape(text)
    if text[0].isalnum():
        pattern = f"(?<!{_LATIN_WORD_CHARACTER}){pattern}"
    if text[-1].isalnum():
        pattern = f"{pattern}(?!{_LATIN_WORD_CHARACTER})"
    return pattern
