"""What one sentence's translation must contain, and how the model gets to see it.

A model reads and writes short placeholders and terms as they are. Any other item, such as an
address or what its vocabulary cannot spell, it gets as a *stand-in*: usually a number that the
sentence does not have. A *slot* is an item that must occur exactly once, whereas a term that the
model writes itself may occur more often than was asked.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ..search.engine import Ids, Unmet
from ..text.codes import Role
from ..text.placeholders import Finder, Order, Placeholder, order_of
from ..text.tag_spacing import with_tags_closed_up
from .glossary import occurrences
from .masking import Item, Masks
from .speller import LATIN_ALNUM, Speller

MAX_LITERAL_CHARACTERS = 24
MAX_CONTINUATION_BYTES = 3  # of a UTF-8 character
# Placeholders that a model takes for a word beside some punctuation, and translates.
_LIKE_A_WORD = re.compile(r"[:$%][A-Za-z_][\w.-]+[:$%]|[:$]\w+|--[\w-]+|\w+_\w+")
_NEUTRAL = "\ufffc"  # in place of an item, so that no pattern matches it
_DIGITS = re.compile(r"\d+")


@dataclass
class _Slot:
    """An item that the translation must have exactly once."""

    item: Item
    spelling: str  # as the model reads and writes it
    before: str  # the character before it in the source; "" for a space, or the start
    after: str  # likewise
    is_findable: bool  # whether the finder knows it, and so can check it in a translation
    order: Order = field(default_factory=Order)

    @property
    def has_stand_in(self) -> bool:
        return self.spelling != self.item.target

    @property
    def clings_left(self) -> bool:
        """Whether to remove a space that the model puts before it."""
        if self.item.role is Role.TAG:
            return self.item.target.startswith("</") and bool(self.before)
        return _is_in_spaced_word(self.before)

    @property
    def clings_right(self) -> bool:
        """Whether to remove one after it."""
        if self.item.role is Role.TAG:
            opens = not (self.item.target.startswith("</") or self.item.target.endswith("/>"))
            # Before punctuation, it is rather a part of a synopsis, such as `<file>`.
            return opens and self.after not in ("", *".,:;!?)]=/|'\"")
        return _is_in_spaced_word(self.after)


def _is_in_spaced_word(character: str) -> bool:
    """Tell a letter or digit of a script in which a missing space means something.

    The scripts without spaces, and Korean with its particles, lie from U+0E00 on.
    """
    return character.isalnum() and character < "\u0e00"


def _neighbours(masked: str, masks: Masks) -> Iterator[tuple[str, str]]:
    """Yield the placeholders that have no space between them, as in `{a}{b}` and `<a@b.org>`."""
    for first, second in pairwise(map(masks.items.get, masked)):
        if first and second and not {first.role, second.role} & {Role.TAG, None}:
            yield first.target, second.target


class _Progress(NamedTuple):
    """How far a hypothesis has got."""

    filled: list[int]  # the indices of the slots that it has, or has begun, in its order
    rest: str  # of the last one's spelling, if that is only begun


class Protection:
    """The `Constraints` of one sentence.

    Args:
        masked: The sentence, with a mask for each item.
        masks: What the masks stand for.
        finder: Finds placeholders. Any in the translation that is not a slot is forbidden.
        speller: The model's.
        forbid_new_numbers: Whether the translation may have only the numbers that the model reads.

    Attributes:
        source: The sentence as the model reads it, before normalisation.
    """

    def __init__(
        self,
        masked: str,
        masks: Masks,
        finder: Finder,
        speller: Speller,
        forbid_new_numbers: bool = False,
    ) -> None:
        self._finder = finder
        self._speller = speller
        self._slots: list[_Slot] = []
        self._terms: Counter[str] = Counter()  # those that the model writes as they are
        self._cache: dict[Ids, Unmet | None] = {}
        self.source = self._fill_in(masked, masks)
        self._neighbours = Counter(_neighbours(masked, masks))

        placeholders = [
            Placeholder(slot.item.target, 0, slot.item.role or Role.FREE) for slot in self._slots
        ]
        for slot, order in zip(self._slots, order_of(placeholders), strict=True):
            slot.order = order
        self._by_stand_in = {slot.spelling: slot for slot in self._slots if slot.has_stand_in}
        stand_ins = "|".join(self._by_stand_in) or "(?!)"
        self._stand_in_pattern = re.compile(
            f"(?P<before> ?)(?<![{LATIN_ALNUM}])(?P<stand_in>{stand_ins})(?![{LATIN_ALNUM}])"
            "(?P<after> ?)"
        )
        # A model that copies a stand-in badly leaves digits where the sentence had no number.
        if any(map(str.isdecimal, self._by_stand_in)) and not _DIGITS.search(masked):
            forbid_new_numbers = True
        self._allowed_numbers = _DIGITS.findall(self.source) if forbid_new_numbers else None

    def with_stand_ins(self, text: str) -> str:
        """Put the stand-ins into another text that the model reads, such as a second source."""
        for stand_in, slot in self._by_stand_in.items():
            item = rf"(?<![{LATIN_ALNUM}]){re.escape(slot.item.target)}(?![{LATIN_ALNUM}])"
            text = re.sub(item, stand_in, text, count=1)
        return text

    def restore(self, translation: str) -> str:
        """Put the items in place of their stand-ins. One that clung to a word does so again."""
        restored = self._restore(translation, lambda slot: slot.item.target)
        for (first, second), count in self._neighbours.items():
            parted = max(count - restored.count(first + second), 0)
            restored = restored.replace(f"{first} {second}", first + second, parted)
        tags = [slot for slot in self._slots if slot.item.role is Role.TAG]
        return with_tags_closed_up(
            restored,
            opening={slot.item.target for slot in tags if slot.clings_right},
            closing={slot.item.target for slot in tags if slot.clings_left},
        )

    def _restore(self, translation: str, text_of: Callable[[_Slot], str]) -> str:
        restored = ""
        done = 0
        for match in self._stand_in_pattern.finditer(translation):
            slot = self._by_stand_in[match["stand_in"]]
            restored += translation[done : match.start()] + match["before"]
            if slot.clings_left:
                restored = restored.removesuffix(" ")
            restored += text_of(slot)
            if not slot.clings_right:
                restored += match["after"]
            done = match.end()
        return restored + translation[done:]

    def without_stand_ins(self, translation: str) -> str:
        """Return the model's own words of a translation."""
        return self._stand_in_pattern.sub(" ; ", translation)

    def items_only(self) -> str:
        """Return all that is required, and nothing else."""
        return " ".join([*self._terms.elements(), *(slot.item.target for slot in self._slots)])

    def unmet(self, ids: Ids) -> Unmet | None:
        if ids not in self._cache:
            if len(self._cache) >= 256:  # a search asks again only within a step or two
                self._cache.clear()
            self._cache[ids] = self._unmet(self._speller.text(ids))
        return self._cache[ids]

    def _fill_in(self, masked: str, masks: Masks) -> str:
        """Choose how each item is spelled, note it as a slot or a term, and return the source."""
        items = masks.items_in(masked)
        if not items:
            return masked
        all_text = masks.unmask(masked) + " ".join(item.target for item in items)
        unused_stand_ins = self._speller.stand_ins(all_text)
        parts = list(masked)
        for index, character in enumerate(masked):
            item = masks.items.get(character)
            if item is None:
                continue
            before = masked[index - 1 : index].strip()
            after = masked[index + 1 : index + 2].strip()
            in_context = self._finder(before + item.target + after)
            is_findable = item.target in [placeholder.text for placeholder in in_context]
            if self._is_literal(item, is_findable):
                spelling = item.target
                parts[index] = spelling
            else:
                spelling = self._own_stand_in(item, all_text) or next(unused_stand_ins)
                # A stand-in is a word of its own.
                left = " " if before.isalnum() or before in masks.items else ""
                right = " " if after.isalnum() or after in masks.items else ""
                parts[index] = left + spelling + right
            if item.is_term and spelling == item.target:
                self._terms[spelling] += 1
            else:
                self._slots.append(_Slot(item, spelling, before, after, is_findable))
        return "".join(parts)

    def _is_literal(self, item: Item, is_findable: bool) -> bool:
        """Tell whether the model should read and write an item as it is."""
        text = item.target
        if item.role is Role.VERBATIM or not self._speller.can_spell(text):
            return False
        if item.is_term:
            return not self._finder(text)
        if not is_findable:  # as a caller's span may be
            return False
        if text.isascii() and not _LIKE_A_WORD.fullmatch(text):
            return len(text) <= MAX_LITERAL_CHARACTERS
        # Only what was frequent in training is one piece.
        return any(len(self._speller.ids(text, after_space)) == 1 for after_space in (True, False))

    def _own_stand_in(self, item: Item, all_text: str) -> str | None:
        """Return the stand-in that an item brings, unless it could mean something else here."""
        if not item.stand_in or occurrences(item.stand_in, all_text):
            return None
        alike = [slot.item for slot in self._slots if slot.spelling == item.stand_in]
        return item.stand_in if all(other == item for other in alike) else None

    def _unmet(self, text: str) -> Unmet | None:
        progress = self._progress(text)
        rest_of_number = self._rest_of_number(text)
        if progress is None or rest_of_number is None:
            return None
        spell = self._speller.ids
        missing_terms = Counter(
            {term: count - occurrences(term, text) for term, count in self._terms.items()}
        )
        missing_slots = [
            slot.spelling for index, slot in enumerate(self._slots) if index not in progress.filled
        ]
        tokens = sum(len(spell(word, True)) for word in [*missing_slots, *missing_terms.elements()])
        if progress.rest or rest_of_number:
            rest = spell(progress.rest or rest_of_number, False)
            return Unmet(tokens + len(rest), [rest])
        if text.endswith("\ufffd"):  # inside a character
            return Unmet(tokens + MAX_CONTINUATION_BYTES, [])

        next_words = [self._slots[index].spelling for index in self._next_slots(progress.filled)]
        next_words += list(+missing_terms)
        spacings = (True, False) if text else (True,)
        phrases = [spell(word, after_space) for word in next_words for after_space in spacings]
        return Unmet(tokens, list(dict.fromkeys(phrases)))

    def _progress(self, text: str) -> _Progress | None:
        """Match the placeholders of a hypothesis to the slots. Return None if one does not fit."""
        stand_ins = [
            Placeholder(match["stand_in"], match.start("stand_in"), Role.VERBATIM)
            for match in self._stand_in_pattern.finditer(text)
        ]
        filled: list[int] = []
        for placeholder in self._finder(text, stand_ins):
            spellings = {index: self._slots[index].spelling for index in self._next_slots(filled)}
            equal = [index for index, spelling in spellings.items() if spelling == placeholder.text]
            if equal:
                filled.append(equal[0])
                continue
            tail = text[placeholder.start :]
            for index, spelling in spellings.items():
                if spelling.startswith(tail):
                    return _Progress([*filled, index], spelling[len(tail) :])
            return None
        if stand_ins and not self._restores_cleanly(text, filled):
            return None
        return _Progress(filled, "")

    def _restores_cleanly(self, text: str, filled: list[int]) -> bool:
        """Tell whether the items stay themselves. Put back, an address may run into a neighbour."""
        slots = [self._slots[index] for index in filled]
        expected = [slot.item.target for slot in slots if slot.is_findable]
        restored = self._restore(
            text, lambda slot: slot.item.target if slot.is_findable else _NEUTRAL
        )
        return [placeholder.text for placeholder in self._finder(restored)] == expected

    def _rest_of_number(self, text: str) -> str | None:
        """Return the digits that a number at the text's end lacks; None if any is not allowed."""
        if self._allowed_numbers is None:
            return ""
        for match in _DIGITS.finditer(text):
            if match[0] in self._allowed_numbers:
                continue
            longer = [number for number in self._allowed_numbers if number.startswith(match[0])]
            if not longer or match.end() < len(text):
                return None
            unused = [number for number in longer if number not in text]
            return (unused or longer)[0].removeprefix(match[0])
        return ""

    def _next_slots(self, filled: list[int]) -> list[int]:
        """List the slots that may be filled next."""
        open_tags: list[int] = []
        for index in filled:
            order = self._slots[index].order
            if order.opens:
                open_tags.append(index)
            elif order.closes:
                open_tags.pop()
        innermost = open_tags[-1] if open_tags else None

        taken = set(filled)
        empty = {index: slot for index, slot in enumerate(self._slots) if index not in taken}
        tags_here = [
            index
            for index, slot in empty.items()
            if slot.item.role is Role.TAG and slot.order.inside == innermost
        ]
        return [
            index
            for index, slot in empty.items()
            if not any(earlier in empty for earlier in slot.order.after)
            and (slot.item.role is not Role.TAG or index in tags_here)
            and not (slot.order.closes and len(tags_here) > 1)  # its children come first
        ]
