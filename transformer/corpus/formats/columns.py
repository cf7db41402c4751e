"""Finds columns by name, and notices a header that the user did not mention."""

import re
from collections.abc import Iterable, Sequence

from ...text.lines import normalize

MAX_LISTED_NAMES = 12

_COMMON_COLUMN_NAME = re.compile(
    r"(?i)(source|target|src|tgt|trg|input|output|text|sentence|translation|reference|ref|label"
    r"|question|answer|prompt|response|summary|article|document|original|id|mr)"
    r"([ _-]?(text|sentence|\d))?"
    r"|(ar|bg|cs|da|de|el|en|es|et|fa|fi|fr|he|hi|hu|it|ja|ko|lt|lv|nl|no|pl|pt|ro|ru|sk|sl|sv|th"
    r"|tr|uk|vi|zh|eng|deu|fra|spa|ita|por|rus|zho|jpn)([-_][a-z]{2,4})?"
    r"|arabic|chinese|czech|dutch|english|french|german|hindi|italian|japanese|korean|polish"
    r"|portuguese|russian|spanish|turkish|deutsch|englisch"
)


def folded(name: str) -> str:
    """Return the form in which names are compared: without case and outer spaces."""
    return normalize(name).casefold()


def matching(name: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the `names` that equal `name`, or else equal it in another case."""
    exact = [index for index, candidate in enumerate(names) if candidate == name]
    if exact:
        return exact
    return [index for index, candidate in enumerate(names) if folded(candidate) == folded(name)]


def listed(names: Iterable[str]) -> str:
    """Quote the first few `names` for a message."""
    quoted = [repr(name[:30]) for name in names]
    if len(quoted) > MAX_LISTED_NAMES:
        quoted[MAX_LISTED_NAMES:] = ["..."]
    return ", ".join(quoted) or "none"


def may_be_header(row: Sequence[str]) -> bool:
    """Tell whether `row` could name columns: none of its fields is a number or a sentence."""
    fields = [field.strip() for field in row]
    return not any(
        field.isdecimal() or field.endswith((".", "!", "?", "。")) or len(field.split()) > 3
        for field in fields
    )


def looks_like_header(first: Sequence[str], later: Sequence[Sequence[str]]) -> bool:
    """Tell whether the row `first` has common column names, or a word above `later` numbers."""
    names = [normalize(field).strip('"') for field in first]
    common = {name for name in names if _COMMON_COLUMN_NAME.fullmatch(name)}
    if len(common) >= max(2, len(names) / 2):
        return True
    if len(later) < 3:
        return False
    columns = zip(*later, strict=False)
    return any(
        name and not name.isdecimal() and all(field.strip().isdecimal() for field in column)
        for name, column in zip(names, columns, strict=False)
    )
