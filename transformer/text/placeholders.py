"""Text that a translation must repeat as it is, and the order that it must keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from ..errors import InputError

_KINDS = {
    "address": r"(?:(?:https?|ftp)://|\bwww\.)"
    r"(?:[!#-&(-;=?-\[\]_a-z~]|[^\W\u3000-\uffff])*(?:[/=#]|[^\W\u3000-\uffff])"
    r"|(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]++@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
    "tag": r"</?\w[\w:.-]*+(?:\s*/?|\s(?=[^<>=]*=)[^<>]*)>",
    "named": r"%[A-Z]{2}\w*%?|%%|%(?:\d+\$|\([\w.]+\))FORMAT|&#?\w+;"
    r"|\{\{[^{}]*\}\}|\$?\{[^{}\s:!][^{}\s]*\}",
    "unnumbered": r"%FORMAT|\{(?:[:!][^{}\s]*)?\}",
    "numbered": r"%\d+",
    "emoji": r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[#*0-9]\ufe0f?\u20e3)\X",
    "sign": r"[%{}<>]",  # a stray one would break a format string as a wrong placeholder does
}
_FORMAT = r"[-+#0']*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?))?(?:hh|ll|[hlLqjzt])?[a-zA-Z@]"
_BUILT_IN = regex.compile(
    "|".join(f"(?P<{kind}>{each})" for kind, each in _KINDS.items()).replace("FORMAT", _FORMAT)
)
_TAG_NAME = regex.compile(r"</?([\w:.-]+)")
_NUMBER = regex.compile(r"\d+(?:[.,'’ \xa0\u202f]\d{3})*(?!\d)")


class Placeholder(NamedTuple):
    text: str
    start: int
    kind: str

    @property
    def stop(self) -> int:
        return self.start + len(self.text)


class Finder:
    """The user's `patterns` come before the built-in ones."""

    def __init__(self, patterns: Sequence[str] = (), built_in: bool = True) -> None:
        self._patterns = []
        for pattern in patterns:
            try:
                self._patterns.append(regex.compile(pattern))
            except regex.error as error:
                raise InputError(f"{pattern!r} is no regular expression ({error})") from None
        self._patterns += [_BUILT_IN] * built_in

    def __call__(self, text: str, known: Sequence[Placeholder] = ()) -> list[Placeholder]:
        """With those that are `known` already, in the order of the text."""
        found = list(known)
        for pattern in self._patterns:
            stretches = zip(
                [0, *(p.stop for p in found)], [*(p.start for p in found), len(text)], strict=True
            )
            found += [
                Placeholder(
                    match[0], match.start(), (pattern is _BUILT_IN and match.lastgroup) or "own"
                )
                for start, stop in stretches
                for match in pattern.finditer(text, start, stop)
                if match[0]
            ]
            found.sort(key=lambda each: each.start)
        return found


def placeholders_and_numbers(text: str) -> list[str]:
    """A number goes without its separators, as those differ among languages."""
    found = [match[0] for match in _BUILT_IN.finditer(text) if match.lastgroup != "sign"]
    digits = (filter(str.isdecimal, each) for each in _NUMBER.findall(_BUILT_IN.sub(" ; ", text)))
    return found + ["".join(str(int(digit)) for digit in each) for each in digits]


@dataclass
class Order:
    """Where a placeholder may stand. The numbers are those of others in its sentence."""

    after: int | None = None
    inside: int | None = None  # for a tag: the one that is open around it
    opens: bool = False
    closes: bool = False  # `inside` is then its partner


def order_of(placeholders: Sequence[Placeholder]) -> list[Order]:
    """Pairs of tags may change places with their siblings. Other tags keep their order, and so
    do arguments without numbers."""
    partners, orders, around = _partners(placeholders), list[Order](), list[int]()
    latest: dict[object, int] = {}
    for at, each in enumerate(placeholders):
        order = Order(opens=at in partners.values(), closes=at in partners)
        if each.kind == "tag":
            order.inside = around[-1] if around else None
        if order.opens or order.closes:
            around = [*around, at] if order.opens else around[:-1]
        elif each.kind in ("tag", "unnumbered", "sign"):
            order.after, latest[each.kind, order.inside] = latest.get((each.kind, order.inside)), at
        orders.append(order)
    return orders


def _partners(placeholders: Sequence[Placeholder]) -> dict[int, int]:
    """For each closing tag, the one that it closes."""
    partners, opened = {}, list[tuple[str, int]]()
    for at, (text, _, kind) in enumerate(placeholders):
        if kind == "tag" and not text.endswith("/>") and (match := _TAG_NAME.match(text)):
            name = match[1].lower()
            if not text.startswith("</"):
                opened.append((name, at))
            elif depths := [depth for depth, (each, _) in enumerate(opened) if each == name]:
                partners[at] = opened[depths[-1]][1]
                del opened[depths[-1] :]
    return partners
