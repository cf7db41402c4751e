"""What one sentence's translation must contain, and how the model gets to see it.

A model reads and writes short placeholders and terms as they are. Any other, such as an address or
what its vocabulary cannot spell, it gets as a *stand-in*: a number that the sentence does not have.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, count
from typing import NamedTuple

from ..errors import InputError
from ..search.engine import Ids, Unmet
from ..text.lines import normalize
from ..text.placeholders import Finder, Order, Placeholder, order_of
from ..vocabulary.base import Vocabularies
from .glossary import occurrences

LONGEST_LITERAL = 24  # characters
_ANCHOR = "1"  # to encode text as the continuation of a word
_ALNUM = "0-9A-Za-zÀ-ɏ"


class Item(NamedTuple):
    """A placeholder or a term in a source."""

    source: str
    target: str
    kind: str  # "term", or a placeholder's


class Speller:
    def __init__(self, vocabularies: Vocabularies) -> None:
        self._source, self._target = vocabularies.sources[0], vocabularies.target
        self._lead = len(self._target.encode([""])[0]) - 1  # such as a language's mark
        self.ids = lru_cache(4096)(self._ids)
        self.can_spell = lru_cache(4096)(self._can_spell)

    def text(self, ids: Sequence[int]) -> str:
        return self._target.detokenize(self._target.decode([list(ids)])[0])

    def stand_ins(self, sentence: str) -> Iterator[str]:
        """Numbers or, in a vocabulary without them, its rarest words."""
        numbers = (str(n) for n in range(21, 1000) if "0" not in str(n))
        words = (self.text([token]) for token in reversed(range(len(self._target))))
        taken = [sentence]
        for each in chain(numbers, filter(re.compile(f"[{_ALNUM}]+").fullmatch, words)):
            if not any(each in text or text in each for text in taken) and self.can_spell(each):
                taken.append(each)
                yield each
        raise InputError("this model's vocabulary has too few words to stand in for placeholders")

    def _ids(self, text: str, spaced: bool) -> Ids:
        """To follow other text, after a space or without one. It need not succeed."""
        anchor, whole = self._target.encode([_ANCHOR, _ANCHOR + " " * spaced + text])
        if whole[: len(anchor) - 1] == anchor[:-1] and len(whole) > len(anchor):
            return tuple(whole[len(anchor) - 1 : -1])
        return tuple(self._target.encode([text])[0][self._lead : -1])

    def _can_spell(self, text: str) -> bool:
        readable = not self._source.dropped([text])
        return readable and self.text(self.ids(text, True)) == text


@dataclass
class _Slot:
    item: Item
    spelling: str
    order: Order
    tight: tuple[bool, bool]  # whether the source has no space before it, and none after


class Protection:
    """The `Constraints` of a sentence in which the keys of `items` stand for them."""

    def __init__(
        self, masked: str, items: Mapping[str, Item], finder: Finder, speller: Speller
    ) -> None:
        self._finder, self._speller = finder, speller
        self._slots: list[_Slot] = []
        self._terms: Counter[str] = Counter()
        both = "".join(items[c].source + items[c].target if c in items else c for c in masked)
        stand_ins, shown = speller.stand_ins(both), list(masked)
        for at, item in ((at, items[c]) for at, c in enumerate(masked) if c in items):
            shown[at] = spelling = item.target
            before, after = masked[at - 1 : at].strip(), masked[at + 1 : at + 2].strip()
            if not self._is_literal(item):
                spelling = next(stand_ins)
                edges = (" " * (edge.isalnum() or edge in items) for edge in (before, after))
                shown[at] = spelling.join(edges)
            if item.kind == "term" and spelling == item.target:
                self._terms[spelling] += 1
            else:
                self._slots.append(_Slot(item, spelling, Order(), (bool(before), bool(after))))
        self.source = normalize("".join(shown))  # as the model reads it
        placeholders = [Placeholder(slot.item.target, 0, slot.item.kind) for slot in self._slots]
        for slot, order in zip(self._slots, order_of(placeholders), strict=True):
            slot.order = order
        self._standing = {s.spelling: s for s in self._slots if s.spelling != s.item.target}
        choices = "|".join(self._standing) or "(?!)"
        self._stand_in = re.compile(f"( ?)(?<![{_ALNUM}])({choices})(?![{_ALNUM}])( ?)")
        self._cached_unmet = lru_cache(256)(self._unmet)

    def unmet(self, ids: Ids) -> Unmet | None:
        return self._cached_unmet(ids)

    def _is_literal(self, item: Item) -> bool:
        if item.kind == "term":
            return self._speller.can_spell(item.target) and not self._finder(item.target)
        plain = item.target.isascii() and len(item.target) <= LONGEST_LITERAL
        return (
            plain and item.kind not in ("address", "own") and self._speller.can_spell(item.target)
        )

    def restore(self, text: str) -> str:
        """A tag that clung to its content in the source does so again."""
        parts, done, clings = list[str](), 0, False
        for match in self._stand_in.finditer(text):
            slot, between = self._standing[match[2]], text[done : match.start()]
            if not between and parts and slot.order.closes and slot.tight[0]:
                parts[-1] = parts[-1].removesuffix(" ")
            before = (
                ""
                if (slot.order.closes and slot.tight[0]) or (clings and not between)
                else match[1]
            )
            clings = slot.order.opens and slot.tight[1]
            parts.append(between + before + slot.item.target + ("" if clings else match[3]))
            done = match.end()
        return "".join(parts) + text[done:]

    def bare(self) -> str:
        """All that is demanded, and nothing else."""
        return " ".join([*self._terms.elements(), *(slot.item.target for slot in self._slots)])

    def _unmet(self, ids: Ids) -> Unmet | None:
        text, spell = self._speller.text(ids), self._speller.ids
        if not (progress := self._progress(text)):
            return None
        placed, begun = progress
        owed = [spell(s.spelling, True) for at, s in enumerate(self._slots) if at not in placed]
        missing = {term: times - occurrences(term, text) for term, times in self._terms.items()}
        owed += [spell(term, True) for term, times in missing.items() for _ in range(times)]
        tokens = sum(map(len, owed))
        if begun:
            return Unmet(tokens + len(rest := spell(begun, False)), [rest])
        if text.endswith("\ufffd"):  # inside a character, which has up to three more bytes
            return Unmet(tokens + 3, [])
        ready = [self._slots[at].spelling for at in self._ready(placed)]
        ready += [term for term, times in missing.items() if times > 0]
        spacings = (True, False) if text else (True,)
        return Unmet(tokens, [*dict.fromkeys(spell(each, s) for each in ready for s in spacings)])

    def _progress(self, text: str) -> tuple[list[int], str] | None:
        """The slots that are filled, in order, and the rest of one that has been begun."""
        known = [Placeholder(m[2], m.start(2), "") for m in self._stand_in.finditer(text)]
        placed: list[int] = []
        for found in self._finder(text, known):
            ready, tail = self._ready(placed), text[found.start :]
            if fitting := [at for at in ready if self._slots[at].spelling == found.text]:
                placed.append(fitting[0])
                continue
            begun = [at for at in ready if self._slots[at].spelling.startswith(tail)]
            return (
                ([*placed, begun[0]], self._slots[begun[0]].spelling[len(tail) :])
                if begun
                else None
            )
        if known:  # put back, an address may run into its neighbours
            items = (self._slots[at].item for at in placed)
            expected = [
                text
                for item in items
                for text in (
                    [each.text for each in self._finder(item.target)]
                    if item.kind == "term"
                    else [item.target]
                )
            ]
            if [each.text for each in self._finder(self.restore(text))] != expected:
                return None
        return placed, ""

    def _ready(self, placed: list[int]) -> list[int]:
        """The slots that may be filled next."""
        around: list[int | None] = [None]
        for at in placed:
            order = self._slots[at].order
            around = [*around, at] if order.opens else around[:-1] if order.closes else around
        left = {at: slot for at, slot in enumerate(self._slots) if at not in placed}
        here = [s for s in left.values() if s.item.kind == "tag" and s.order.inside == around[-1]]
        return [
            at
            for at, slot in left.items()
            if slot.order.after not in left
            and (slot.item.kind != "tag" or slot.order.inside == around[-1])
            and not (slot.order.closes and len(here) > 1)
        ]


def masks(text: str) -> Iterator[str]:
    """Private-use characters that `text` does not have."""
    present = set(text)
    for code in count(0xF0000):
        if code > 0x10FFFF:
            raise InputError("a line has too many placeholders and terms; cut it into several")
        if chr(code) not in present:
            yield chr(code)
