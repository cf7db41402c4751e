"""Masking: each protected item of a line becomes one private-use character.

A masked line can be normalised, and cut into sentences or pieces, without harm to its items.
"""

import sys
from collections.abc import Iterable
from typing import NamedTuple

import regex

from ..errors import InputError
from ..text.codes import Role
from ..text.lines import UNSPACED
from ..text.numbers import Number
from .speller import Speller

_FIRST_MASK = 0xF0000
_LETTER = regex.compile(r"\p{L}")
_WORD_OR_SIGN = regex.compile(
    r"(?:[A-Za-z]{1,2}+|(?<!\d)\d++)\p{No}+"  # m², CO₂, 10³
    rf"|(?:(?!{UNSPACED.pattern})[\p{{L}}\p{{M}}])+"  # a word of a script with spaces
    r"|\S"
)
_APOSTROPHE = regex.compile(r"(?<=\p{L})[’ʼ](?=\p{L})")


class Item(NamedTuple):
    """Something in a source that its translation must have.

    Attributes:
        source: Its text in the source.
        target: Its text in the translation.
        role: Where it may stand; None for a term of the glossary.
        stand_in: What the model should read in its place, if there is a good choice.
    """

    source: str
    target: str
    role: Role | None
    stand_in: str | None = None

    @property
    def is_term(self) -> bool:
        return self.role is None


class Masks:
    """The items of one line, by their masks. No mask is a character of the given `line`."""

    def __init__(self, line: str) -> None:
        self.items: dict[str, Item] = {}
        self._line = line
        self._next_code = _FIRST_MASK

    def mask(self, text: str, replacements: Iterable[tuple[int, int, Item]]) -> str:
        """Replace stretches of `text`, given in order by their start and stop, with new masks."""
        parts = []
        done = 0
        for start, stop, item in replacements:
            parts += [text[done:start], self._new_mask(item)]
            done = stop
        return "".join(parts) + text[done:]

    def unmask(self, masked: str) -> str:
        """Return the text as the source has it."""
        if not self.items:
            return masked
        return "".join(self.items[char].source if char in self.items else char for char in masked)

    def items_in(self, masked: str) -> list[Item]:
        """List the items of a masked text, in order."""
        if not self.items:
            return []
        return [self.items[character] for character in masked if character in self.items]

    def has_words(self, masked: str) -> bool:
        """Tell whether a masked text has anything to translate: a letter, or a term."""
        return bool(_LETTER.search(masked)) or any(item.is_term for item in self.items_in(masked))

    def mask_numbers(self, masked: str, numbers: Iterable[Number]) -> str:
        """Mask these numbers of a text, each with any letters that cling to it, as in "A4"."""
        stretches: list[tuple[int, int]] = []
        for start, stop, _ in sorted(numbers):
            while start > 0 and _is_ascii_alnum(masked[start - 1]):
                start -= 1
            while stop < len(masked) and _is_ascii_alnum(masked[stop]):
                stop += 1
            if stretches and start < stretches[-1][1]:
                start = stretches.pop()[0]
            stretches.append((start, stop))
        return self.mask(masked, [_verbatim(masked, start, stop) for start, stop in stretches])

    def mask_unreadable(self, masked: str, speller: Speller) -> tuple[str, list[str]]:
        """Mask the words and signs with a character that the source's vocabulary lacks.

        Returns:
            The masked text, and those characters.
        """
        if speller.cannot_read("’"):  # as an item, it would tear its word apart
            masked = _APOSTROPHE.sub("'", masked)
        characters = dict.fromkeys(masked)
        unreadable = [char for char in characters if char not in self.items]
        unreadable = [char for char in unreadable if speller.cannot_read(char)]
        if not unreadable:
            return masked, []

        replacements: list[tuple[int, int, Item]] = []
        for match in _WORD_OR_SIGN.finditer(masked):
            if not any(character in unreadable for character in match[0]):
                continue
            start, stop = match.span()
            stand_in = speller.respelled(match[0])
            # A phrase in a foreign script is one item.
            if replacements and not stand_in:
                previous_start, previous_stop, previous = replacements[-1]
                if not previous.stand_in and not masked[previous_stop:start].strip():
                    start = previous_start
                    replacements.pop()
            replacements.append(_verbatim(masked, start, stop, stand_in))
        return self.mask(masked, replacements), unreadable

    def _new_mask(self, item: Item) -> str:
        while self._next_code <= sys.maxunicode:
            mask = chr(self._next_code)
            self._next_code += 1
            if mask not in self._line:
                self.items[mask] = item
                return mask
        raise InputError("a line has too many placeholders and terms; cut it into several")


def _verbatim(
    text: str, start: int, stop: int, stand_in: str | None = None
) -> tuple[int, int, Item]:
    return start, stop, Item(text[start:stop], text[start:stop], Role.VERBATIM, stand_in)


def _is_ascii_alnum(character: str) -> bool:
    return character.isascii() and character.isalnum()
