"""Telling whether a translation has the numbers of its source, in whatever form its language likes.

A good translation often rewrites a number: `1,000.5` becomes `1.000,5`, `3 pm` becomes `15 Uhr`,
and `1.5 million` becomes `150万`. A bad one changes or drops digits.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

MAX_IN_WORDS = 100  # above this, only round numbers are written in words

_THOUSANDS = r"\d{1,3}(?:(?:,\d\d)+,\d{3}|(?:[.,'’ \xa0\u2009\u202f\u066c]\d{3})+)(?!\d)"
_GROUP = re.compile(rf"{_THOUSANDS}|\d+")
_NUMBER = re.compile(rf"(?:{_GROUP.pattern})(?:[.,:/\u066b](?:{_GROUP.pattern}))*")
_AM_OR_PM = re.compile(r"\d ?[ap]\.? ?m\b|午[前後]|[上下]午|오[전후]", re.IGNORECASE)
_ASIAN_SCALES = "千万萬億亿兆천만억"
_SCALE = re.compile(
    rf"\d ?(?:[{_ASIAN_SCALES}]|[mb]ilj?[lhi]|trill|mil\b|mio|mrd|mld|mln|thousand|tausend|lakh"
    r"|crore|млн|млрд|милли|тыс|(?:k|bn)\b)",
    re.IGNORECASE,
)


class Number(NamedTuple):
    """A number, a date or a time in a text."""

    start: int
    stop: int
    # Its parts in ASCII digits, without thousands separators: "1,000.5" has "1000" and "5".
    groups: tuple[str, ...]

    @property
    def may_be_words(self) -> bool:
        """Whether a writer might spell it out, as "two", "half past three" or "a million"."""
        return len(self.groups) <= 2 and all(
            len(group) < len(str(MAX_IN_WORDS)) or len(group.strip("0")) == 1
            for group in self.groups
        )


def find_numbers(text: str) -> list[Number]:
    """List the numbers of a text, in any script's digits."""
    return [
        Number(match.start(), match.end(), tuple(map(_digits, _GROUP.findall(match[0]))))
        for match in _NUMBER.finditer(text)
    ]


def lost_numbers(source: str, translation: str) -> list[Number]:
    """List the numbers of `source` that `translation` does not have in digits."""
    return _compare(source, translation)[0]


def has_new_number(source: str, translation: str) -> bool:
    """Tell whether `translation` has digits that stand for no number of `source`."""
    return bool(_compare(source, translation)[1])


def _compare(source: str, translation: str) -> tuple[list[Number], Counter[str]]:
    """Return the source's numbers that are lost, and the translation's groups that are spare."""
    spare = Counter(group for number in find_numbers(translation) for group in number.groups)
    # Numbers that are copied claim their digits first, so that no rewriting can take those.
    not_copied = [number for number in find_numbers(source) if not _take(spare, number.groups)]
    lost = [
        number
        for number in not_copied
        if not any(_take(spare, groups) for groups in _rewritings(number, source, translation))
    ]
    del spare["0"]  # as in 15:00
    return lost, +spare


def _rewritings(number: Number, source: str, translation: str) -> Iterator[tuple[str, ...]]:
    """Yield other groups of digits that would say the same as `number`."""
    first, *others = number.groups
    others = [group for group in others if group != "0"]
    yield (first, *others)  # 3:00 as 3, and 5.00 as 5
    if len(others) == 1:
        yield first, others[0].rstrip("0")  # 2.50 as 2,5
    text = source[number.start : number.stop]
    if " " in text:  # it may be two numbers, as in "on May 5 100 people came"
        yield tuple(_digits(digits) for digits in re.findall(r"\d+", text))
    if len(first) <= 2 and int(first) <= 24 and _AM_OR_PM.search(f"{source}\n{translation}"):
        yield str((int(first) + 12) % 24), *others
    if len(first) == 4 and first.endswith("0") and source.startswith(("s", "'s"), number.stop):
        yield (first[2:],)  # the 1990s as die 90er
    if _SCALE.search(f"{source}\n{translation}"):
        significant = "".join(number.groups).strip("0")
        for match in re.finditer(rf"(?:{_NUMBER.pattern}[{_ASIAN_SCALES}]?)+", translation):
            groups = tuple(map(_digits, _GROUP.findall(match[0])))
            if "".join(groups).strip("0") == significant:
                yield groups


def _take(available: Counter[str], groups: tuple[str, ...]) -> bool:
    """Remove `groups` from those available, if all of them are there."""
    needed = Counter(groups)
    if any(available[group] < count for group, count in needed.items()):
        return False
    available.subtract(needed)
    return True


def _digits(group: str) -> str:
    """Return a group in ASCII digits, without separators and leading zeros."""
    digits = "".join(str(int(character)) for character in group if character.isdecimal())
    return digits.lstrip("0") or "0"
