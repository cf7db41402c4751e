"""Placeholders: text that a translation must repeat as it is, and the order that it must keep."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import regex

from ..errors import InputError
from .codes import Role
from .numbers import find_numbers

# What follows the `%` and any argument number of a printf directive.
_CONVERSION = (
    r"[-+#0']*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?)?)?"
    r"(?:<PRI\w+>|(?:hh|ll|[hlLqjzt])?[a-zA-Z@])"
)
_URL_PART = r"[^\W\u3000-\uffff]|\$?\{[\w.]*\}|\{\{[\w.]+\}\}"  # a letter, or an argument
_SUFFIXES = """com org net edu gov io cfg conf css csv docx exe htm html ini jpg js json log md pdf
php png py sh svg toml txt xlsx xml yaml yml zip""".split()  # noqa: SIM905
_ADDRESSES = [
    # A URL ends before punctuation, and before Chinese or Japanese text.
    r"(?:(?:https?|ftp)://|\bwww\.)"
    rf"(?:[!#-&(-;=?-\[\]_a-z~]|{_URL_PART})*(?:[/=#]|{_URL_PART})",
    r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]++@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+",
    r"(?<![^\s(])@[A-Za-z_][A-Za-z0-9_]++(?:@[\w-]+(?:\.[\w-]+)+)?",  # a mention
    # A domain or a file, such as example.com/help and config.yaml.
    rf"(?<![A-Za-z0-9À-ɏ_.%$:-])(?:[A-Za-z0-9_-]++\.)+(?:{'|'.join(_SUFFIXES)})(?![A-Za-z0-9À-ɏ])"
    r"(?:/[A-Za-z0-9_./-]*[A-Za-z0-9/])?",
]
_PATH_REST = r"(?:[\w.*-]*+{0})*[\w.*-]*(?<!\.)"
_CODE = [
    r"(?<![^\s(\"'“„«‘=])(?:[~.]|\.\.|/[A-Za-z.][\w.-]*+)/(?=[\w.])" + _PATH_REST.format("/"),
    r"(?<!\w)[A-Z]:\\" + _PATH_REST.format(r"\\"),
    r"(?<![\w`])`(?!\s)[^`'\n]{1,200}+(?<!\s)`(?![\w`])",
]
_TAGS = [r"</?\w[\w:.-]*+(?:\s*/?|\s(?=[^<>=]*=)[^<>]*)>"]
_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_NAMED_ARGUMENTS = [
    # Symfony's %name%. What follows it tells it from two directives, as in %dx%d and %ld%%.
    rf"%(?=\w\w){_NAME}(?:[.-]{_NAME})*+%(?![A-Za-z0-9]|\.\d|%(?![A-Za-z_]))",
    r"%[A-Z]{2}\w*",  # LibreOffice's %PRODUCTNAME
    r"%%",
    rf"%(?:\d+\$|\([\w.]+\)|<(?!PRI)\w+>){_CONVERSION}",  # %1$s, Python's %(a)s, Ruby's %<a>s
    r"%L?\d++(?![a-zA-Z@]|\.\d*[a-zA-Z])(?:%(?![\w%]))?",  # Qt's %1 and %L1, Boost's %1%
    r"%#@\w+@",  # Apple's plurals
    r"&#?\w+;",
    r"\{\{\{[^{}]*\}\}\}|\{\{[^{}]*\}\}|\{%[^{}]*%\}",  # Mustache, Jinja
    r"[$%#]?\{[^{}\s:!][^{}\s]*\}",  # {name}, {0:N2}, ${name}, Ruby's %{name} and #{name}
    r"\{\s*(?:[$-][\w.-]+|[A-Z]+\([^{}]*\))\s*\}",  # Fluent's { $name }, { -term }, { NUMBER($n) }
    r"\{\s*[\w.]+\s*(?:,\s*(?:number|date|time)\b[^{}]*)?\}",  # ICU's { name }, {n, number}
    r"\$t?\([\w.:-]+\)",  # $(name), i18next's $t(key)
    rf"(?<![A-Za-z0-9$])\${_NAME}(?:\$(?![A-Za-z_]))?",  # $name, Chrome's $name$
    r"(?<!\S):[a-z][a-z0-9_]++:(?![\w:])",  # an emoji's short name
    rf"(?<![A-Za-z0-9À-ɏ:/)\]}}]):{_NAME}(?![À-ɏ])",  # Laravel's :name
    r"\[X\d+X\]",  # Weblate's
    r"###[A-Z_]+###",  # WordPress's
]
# In prose, a double hyphen may be a dash, and an underscore may join the syllables of a word.
_PROGRAM_NAMES = [
    r"(?<![\w-])--[a-z][a-z0-9]*+(?:-[a-z0-9]++)*+",
    r"(?<![\w-])(?:[a-z][a-z0-9]*+(?:_[a-z0-9]++)++|[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)++)(?!\w)",
]
_UNNUMBERED_ARGUMENTS = [f"%{_CONVERSION}", r"\{(?:[:!][^{}\s]*)?\}"]
_EMOJI = [r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[#*0-9]\ufe0f?\u20e3)\X"]
# A stray one of these would break a format string as a wrong placeholder does.
SIGNS = "%{}<>"
# What looks like a placeholder, but in prose is the translation's to change or leave out.
_PROSE = [
    r"&(?:apos|quot);",  # as Moses writes them
    r"(?<=\d)%[a-z]{2,}+(?!%)",  # 100%ig
]
# Each built-in pattern needs one of these, which are far quicker to look for. Most prose has none.
_HINT = regex.compile(
    r"[%{}<>&@$:/`\[#_\u20e3\p{Extended_Pictographic}\p{Regional_Indicator}]|--|\.\S"
)
_GROUP_ROLES = {
    "address": Role.VERBATIM,
    "code": Role.VERBATIM,
    "tag": Role.TAG,
    "named": Role.FREE,
    "unnumbered": Role.ORDERED,
    "emoji": Role.FREE,
    "sign": Role.ORDERED,
}
_TAG = regex.compile("|".join(_TAGS))
_ADDRESS_OR_CODE = regex.compile("|".join([*_ADDRESSES, *_CODE]))
_UNNUMBERED_INSIDE = regex.compile(r"%[sd@](?![0-9A-Fa-f])|\{\}")  # %d0 is a byte of a URL
_UNIT = regex.compile(r"(?:px|pt|r?em|dpi|fps|[mµn]s|[mck]m|[mk]g|[kKMGTP]i?[Bb]|[kMG]?Hz|x)(?!\w)")
_TAG_NAME = regex.compile(r"</?([\w:.-]+)")
# The marks with which multilingual models are told the target language.
LANGUAGE_TAG = regex.compile(r">>\w+<<|<2[\w-]+>")


@cache
def _built_in_pattern(strict: bool) -> regex.Pattern[str]:
    """Compile one pattern for all kinds. A match of the group `text` is no placeholder."""
    groups = {
        "text": ["<unk>"] if strict else ["<unk>", *_PROSE],
        "address": _ADDRESSES,
        "code": _CODE,
        "tag": _TAGS,
        "named": [*_NAMED_ARGUMENTS, *_PROGRAM_NAMES] if strict else _NAMED_ARGUMENTS,
        "unnumbered": _UNNUMBERED_ARGUMENTS,
        "emoji": _EMOJI,
        "sign": [f"[{SIGNS if strict else SIGNS.replace('%', '')}]"],
    }
    return regex.compile(
        "|".join(f"(?P<{name}>{'|'.join(patterns)})" for name, patterns in groups.items())
    )


class Span(NamedTuple):
    """A stretch of a line that a caller knows to be a placeholder."""

    start: int
    stop: int
    kind: Role = Role.VERBATIM


class Placeholder(NamedTuple):
    """A placeholder in a text."""

    text: str
    start: int
    role: Role

    @property
    def stop(self) -> int:
        return self.start + len(self.text)

    @property
    def is_sign(self) -> bool:
        """Whether it is only a stray character, such as `<`."""
        return len(self.text) == 1 and self.text in SIGNS


class Finder:
    """Finds the placeholders of a text.

    Args:
        patterns: The user's regular expressions, which come before the built-in ones.
        built_in: Whether to use the built-in ones.
        strict: Whether the text may be a format string. Otherwise it is prose, in which a percent
            sign may become a word.
    """

    def __init__(
        self, patterns: Sequence[str] = (), built_in: bool = True, strict: bool = True
    ) -> None:
        self._built_in = _built_in_pattern(strict)
        self._patterns = [_compile(pattern) for pattern in patterns]
        if built_in:
            self._patterns.append(self._built_in)

    def __call__(self, text: str, known: Sequence[Placeholder] = ()) -> list[Placeholder]:
        """Return those that are `known` already, and those between them, in the text's order."""
        placeholders = sorted(known, key=lambda placeholder: placeholder.start)
        for pattern in self._patterns:
            if pattern is self._built_in and not _HINT.search(text):
                continue
            gap_starts = [0, *(placeholder.stop for placeholder in placeholders)]
            gap_stops = [*(placeholder.start for placeholder in placeholders), len(text)]
            for start, stop in zip(gap_starts, gap_stops, strict=True):
                for match in pattern.finditer(text, start, stop):
                    role: Role | None = Role.VERBATIM
                    if pattern is self._built_in:
                        role = _GROUP_ROLES.get(match.lastgroup or "")
                    if role and match[0]:
                        placeholders.append(Placeholder(match[0], match.start(), role))
            placeholders.sort(key=lambda placeholder: placeholder.start)
        return placeholders


def _compile(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(pattern)
    except regex.error as error:
        raise InputError(f"{pattern!r} is no regular expression ({error})") from None


def with_enclosing_markup(text: str, known: Sequence[Placeholder]) -> list[Placeholder]:
    """Replace `known` placeholders by any tag or address around them, as in `<a href="%s">`.

    Otherwise its other parts would be taken for words.
    """
    placeholders = list(known)
    tags = _TAG.finditer(without_placeholders(text, known))
    enclosing = [(match.span(), Role.TAG) for match in tags]
    enclosing += [(match.span(), Role.VERBATIM) for match in _ADDRESS_OR_CODE.finditer(text)]
    for (start, stop), role in enclosing:
        inner = [other for other in placeholders if other.start < stop and start < other.stop]
        if not inner or inner[0].start <= start or stop < inner[-1].stop:
            continue
        if all(placeholder.role is not Role.TAG for placeholder in inner):
            index = placeholders.index(inner[0])
            placeholders[index : index + len(inner)] = [Placeholder(text[start:stop], start, role)]
    return placeholders


def with_units(text: str, placeholders: Sequence[Placeholder]) -> list[Placeholder]:
    """Extend arguments by the units that cling to them, as in `%1px`, `%dKiB` and `%ux%u`."""
    blanked = without_placeholders(text, placeholders)
    extended: list[Placeholder] = []
    is_after_unit = False
    for placeholder in placeholders:
        start = placeholder.start
        role = placeholder.role
        is_argument = role in (Role.FREE, Role.ORDERED) and not placeholder.is_sign
        if is_argument and is_after_unit and extended[-1].stop == start:
            previous = extended.pop()
            start = previous.start
            role = role if role is previous.role else Role.ORDERED
        unit = _UNIT.match(blanked, placeholder.stop) if is_argument else None
        is_after_unit = unit is not None
        stop = unit.end() if unit else placeholder.stop
        extended.append(Placeholder(text[start:stop], start, role))
    return extended


def without_placeholders(text: str, placeholders: Sequence[Placeholder]) -> str:
    """Blank out the placeholders of a text, so that all else stays where it is."""
    characters = list(text)
    for placeholder in placeholders:
        characters[placeholder.start : placeholder.stop] = "\0" * len(placeholder.text)
    return "".join(characters)


def placeholders_and_numbers(text: str) -> list[str]:
    """List the placeholders of a text, and then its numbers' digits, for comparing two texts."""
    placeholders = [placeholder for placeholder in Finder()(text) if not placeholder.is_sign]
    numbers = find_numbers(without_placeholders(text, placeholders))
    digits = [group for number in numbers for group in number.groups]
    return [placeholder.text for placeholder in placeholders] + digits


@dataclass
class Order:
    """Where a placeholder may stand. The numbers are the indices of others in its sentence."""

    after: list[int] = field(default_factory=list)  # those that must come before it
    inside: int | None = None  # for a tag: the tag that is open around it
    opens: bool = False  # whether it is a tag with a closing partner
    closes: bool = False  # whether it is that partner; `inside` is then the opening tag


def order_of(placeholders: Sequence[Placeholder]) -> list[Order]:
    """Work out where each of a sentence's placeholders may stand in a translation.

    A pair of tags may change places with its siblings. Other tags keep their order, and so do
    arguments without numbers, also within a tag or an address.
    """
    opening_of = _opening_tags(placeholders)
    openings = set(opening_of.values())
    orders = []
    open_tags: list[int] = []
    latest: dict[tuple[Role, int | None], int] = {}  # by role and the tag around
    for index, placeholder in enumerate(placeholders):
        order = Order(opens=index in openings, closes=index in opening_of)
        if placeholder.role is Role.TAG and open_tags:
            order.inside = open_tags[-1]
        sequences: list[tuple[Role, int | None]] = []  # in which it keeps its place
        if order.opens:
            open_tags.append(index)
        elif order.closes:
            open_tags.pop()
        elif placeholder.role is Role.TAG:
            sequences.append((Role.TAG, order.inside))
        if placeholder.role is Role.ORDERED or _UNNUMBERED_INSIDE.search(placeholder.text):
            sequences.append((Role.ORDERED, None))
        for sequence in sequences:
            if sequence in latest:
                order.after.append(latest[sequence])
            latest[sequence] = index
        orders.append(order)
    return orders


def _opening_tags(placeholders: Sequence[Placeholder]) -> dict[int, int]:
    """Map the index of each closing tag to that of the tag which it closes."""
    opening_of = {}
    open_tags: list[tuple[str, int]] = []  # their names and indices
    for index, (text, _, role) in enumerate(placeholders):
        match = _TAG_NAME.match(text)
        if role is not Role.TAG or match is None or text.endswith("/>"):
            continue
        name = match[1].lower()
        if not text.startswith("</"):
            open_tags.append((name, index))
            continue
        depths = [depth for depth, (open_name, _) in enumerate(open_tags) if open_name == name]
        if depths:
            opening_of[index] = open_tags[depths[-1]][1]
            del open_tags[depths[-1] :]
    return opening_of
