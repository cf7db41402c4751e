"""Finding columns by name, and noticing a header that nobody named."""

import re
from collections.abc import Iterable, Sequence

from ...text.lines import normalize

_HEADING = re.compile(
    r"(?i)(source|target|src|tgt|trg|input|output|text|sentence|translation|reference|ref|label"
    r"|question|answer|prompt|response|summary|article|document|original|id|mr)"
    r"([ _-]?(text|sentence|\d))?"
    r"|(ar|bg|cs|da|de|el|en|es|et|fa|fi|fr|he|hi|hu|it|ja|ko|lt|lv|nl|no|pl|pt|ro|ru|sk|sl|sv|th"
    r"|tr|uk|vi|zh|eng|deu|fra|spa|ita|por|rus|zho|jpn)([-_][a-z]{2,4})?"
    r"|arabic|chinese|czech|dutch|english|french|german|hindi|italian|japanese|korean|polish"
    r"|portuguese|russian|spanish|turkish|deutsch|englisch"
)


def folded(name: str) -> str:
    """Names match without regard to case and outer spaces."""
    return normalize(name).casefold()


def matching(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` is among `names`: spelled exactly so, or else in another case."""
    exact = [index for index, each in enumerate(names) if each == name]
    return exact or [index for index, each in enumerate(names) if folded(each) == folded(name)]


def listed(names: Iterable[str]) -> str:
    """Some of the names, for a message."""
    shown = [repr(name[:30]) for name in names]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "") or "none"


def looks_like_header(first: Sequence[str], later: Sequence[Sequence[str]]) -> bool:
    """Whether the row `first` has common column names, or a word above a column of numbers."""
    names = [normalize(field).strip('"') for field in first]
    if sum(bool(_HEADING.fullmatch(name)) for name in set(names)) >= max(2, len(names) / 2):
        return True
    return len(later) >= 3 and any(
        name and not name.isdecimal() and all(field.strip().isdecimal() for field in column)
        for name, column in zip(names, zip(*later, strict=False), strict=False)
    )
