"""Noticing structure that is being taken for text: tables, markup, JSON, subword pieces."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..log import log

SAMPLE_LINES = 1_000


@dataclass(frozen=True)
class Sign:
    pattern: re.Pattern[str]
    share: float  # of the lines, above which it is no accident
    what: str
    advice: str


def _pieces(pattern: str, share: float, mark: str) -> Sign:
    return Sign(
        re.compile(pattern),
        share,
        f"are already cut into '{mark}' pieces",
        "BLEU on pieces is far too high: join them first, or prepare with --tokenizer words",
    )


TABS = Sign(
    re.compile(r"\S[^\S\t]*\t\s*\S"),
    0.5,
    "hold a tab, which is read as a space",
    "choose the columns of a table with --columns, and repeat --train for each further table",
)
QUOTES = Sign(
    re.compile(r'^\s*".*"\s*$'),
    0.9,
    "are in quotes, which are read as text",
    "if they mark fields, give --format csv",
)
SEPARATORS = Sign(
    re.compile("[,;|]"),
    0.9,
    "look like rows of CSV, but each is read whole",
    "choose its columns with --columns, and repeat --train for each further table",
)
PIECES = {"@@": _pieces(r"\S@@( |$)", 0.1, "@@"), "▁": _pieces(r"(^| )▁\S", 0.5, "▁")}
GARBLED = Sign(
    re.compile("[ÂÃ][\x80-\xbfŸœ–]|â€"),
    0,
    "look like UTF-8 that was read in another encoding (as in 'Ã©')",
    "mend the file, or give --encoding FILE=utf-8",
)
IN_ANY_TEXT = (*PIECES.values(), GARBLED)
IN_PLAIN_TEXT = (
    TABS,
    QUOTES,
    Sign(
        re.compile(r'^\s*([{[]\s*["{]|"[^"]*":\s)|^\s*[][{}],?\s*$'),
        0.5,
        "are JSON, which is read as text",
        "choose its fields with --columns and --format jsonl",
    ),
    Sign(
        re.compile(r"(?i)^\W?\s*<(\?xml|!doctype|(seg|doc|tuv?|url|talkid|trans-unit|html)[\s>])"),
        0,
        "are a document's markup, which is read as text",
        "remove it, or name the file's --format",
    ),
    Sign(
        re.compile(r"^\s*<[A-Za-z/].*>\s*$"),
        0.5,
        "are wrapped in tags, which are read as text",
        "remove them, or name the file's --format",
    ),
    Sign(re.compile(r'^msg(id|str) "'), 0, "are gettext's syntax", "give --format po"),
)


class StructureWatch:
    """Looks at the first lines of one side, and warns once for each sign that it finds."""

    def __init__(self, name: str, signs: Collection[Sign]) -> None:
        self._name, self._signs = name, signs
        self._sample: list[tuple[int, str]] = []

    def add(self, texts: Sequence[str], lines: Sequence[int]) -> None:
        if self._signs:
            room = SAMPLE_LINES - len(self._sample)
            for line, text in zip(lines[:room], texts, strict=False):
                if text.strip():
                    self._sample.append((line, text if len(text) < 400 else _ends(text)))
            if len(self._sample) == SAMPLE_LINES:
                self.finish()

    def finish(self) -> None:
        signs, self._signs, total = self._signs, (), len(self._sample)
        lines = f"{'the first' if total == SAMPLE_LINES else 'its'} {total:,} lines"
        for sign in signs:
            found = [line for line, text in self._sample if sign.pattern.search(text)]
            if len(found) > sign.share * total:
                log.warning(
                    f"{self._name}: {len(found):,} of {lines} {sign.what} "
                    f"(the first is line {found[0]:,}); {sign.advice}"
                )


def _ends(text: str) -> str:
    """What the signs need of a long line: its start, its end, and whether a tab is between."""
    return text[:200] + ("\t" if "\t" in text[200:-200] else " ") + text[-200:]
