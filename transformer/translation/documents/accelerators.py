"""Keyboard accelerators, as in `_Open` and `E&xit`. A model gets the label without the marker."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ...text.codes import MASK
from ...text.lines import UNSPACED

MARKERS = "_&"
MAX_LABEL_CHARACTERS = 120
MAX_MENU_ITEM_WORDS = 5

_PLACEHOLDER = re.compile(r"\{[^{}]*\}|<[^<>]*>|%\([^()]*\)")
# A word of prose, as opposed to a part of an address, a path, a variable or an entity.
_WORD = re.compile(
    rf"""(?:(?<![^\s("'“„«‘¿¡\0])|(?<={MASK})|(?<=\w[-'’]))[\w&]++(?![/@=;(%]|[.:]\w)"""
)
_APPENDED = re.compile(r" ?\(([_&])([^\W_])\)")  # as Chinese, Japanese and Korean labels have it
_LABEL_ENDING = re.compile(r"(?:\.\.\.|[…:：])?\Z")
_HANGUL = re.compile("[가-힣]")


class Accelerator(NamedTuple):
    """A marker, and the letter that it stood before."""

    marker: str
    letter: str

    def put_into(self, label: str) -> str:
        """Mark one letter of a translated `label`: the same one, if it is there."""
        for word in reversed(_words(label)):  # a model may have learned to write markers
            unmarked = word[0].replace(self.marker, "") or word[0]
            label = label[: word.start()] + unmarked + label[word.end() :]
        words = _words(label)
        positions = [word.start() for word in words]  # initials come first
        positions += [position for word in words for position in range(*word.span())]
        typeable = [
            position
            for position in positions
            if label[position].isalnum()
            and not UNSPACED.match(label[position])
            and not _HANGUL.match(label[position])
        ]
        if not typeable:
            appended = f"({self.marker}{self.letter.upper()})"
            return _LABEL_ENDING.sub(lambda ending: appended + ending[0], label, count=1)
        position = min(
            typeable,
            key=lambda index: (
                label[index].lower() != self.letter.lower(),
                not label[index].isalpha(),
                not label[index].isascii(),
            ),
        )
        return label[:position] + self.marker + label[position:]


class AcceleratorFinder:
    """Tells accelerators from identifiers such as `max_size`, and from names such as `R&D`.

    Args:
        sources: All source texts of the catalogue. Its other words show that `pa_ge` is "page".
        markers: The characters that may mark an accelerator.
    """

    def __init__(self, sources: Iterable[str] = (), markers: str = MARKERS) -> None:
        self._markers = markers
        self._known_words = {word for text in sources for word in re.findall(r"\w+", text.lower())}

    def take_from(self, label: str) -> tuple[str, Accelerator | None]:
        """Return `label` without its accelerator, and that accelerator if it has one."""
        if len(label) > MAX_LABEL_CHARACTERS or "\n" in label:
            return label, None
        appended = _APPENDED.search(label)
        if appended and appended[1] in self._markers:
            return label.replace(appended[0], "", 1), Accelerator(appended[1], appended[2])
        for marker in self._markers:
            marked = [word for word in _words(label) if marker in word[0] and word[0].strip(marker)]
            if len(marked) != 1:
                continue
            before, _, after = marked[0][0].partition(marker)
            if after.isalnum() and self._is_accelerator(before, marker, after, label):
                position = marked[0].start() + len(before)
                return label[:position] + label[position + 1 :], Accelerator(marker, after[0])
        return label, None

    def _is_accelerator(self, before: str, marker: str, after: str, label: str) -> bool:
        """Judge a `marker` by the parts of its word, `before` and `after` it."""
        word = before + after
        if not before:
            return True
        if marker == "&":
            return not word.isupper() or word.lower() in self._known_words
        if not word.isalpha() or label[0].islower():  # a label starts with a capital
            return False
        if word.istitle() or word.lower() in self._known_words:
            return True
        shorter, longer = sorted([before, after], key=len)
        splits_a_word = len(shorter) <= 2 and after != "id" and longer not in self._known_words
        is_menu_item = len(label.split()) <= MAX_MENU_ITEM_WORDS and not label.endswith(".")
        return word.islower() and splits_a_word and is_menu_item


def _words(label: str) -> list[re.Match[str]]:
    without_placeholders = _PLACEHOLDER.sub(lambda match: "\0" * len(match[0]), label)
    return list(_WORD.finditer(without_placeholders))
