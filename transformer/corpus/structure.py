"""Warns of structure that is being read as text: tables, markup, JSON, subword pieces."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..log import log

SAMPLE_LINES = 1_000


@dataclass(frozen=True)
class Sign:
    """Something about many lines that suggests that a file is being misread."""

    pattern: re.Pattern[str]
    share: float  # of the lines, above which it is no accident
    problem: str  # can follow "30 of its 40 lines"
    advice: str


def _subword_sign(pattern: str, share: float, mark: str) -> Sign:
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
PIECES = {"@@": _subword_sign(r"\S@@( |$)", 0.1, "@@"), "▁": _subword_sign(r"(^| )▁\S", 0.5, "▁")}
GARBLED = Sign(
    re.compile("[ÂÃ][\x80-\xbfŸœ–]|â€"),
    0,
    "look like UTF-8 that was read in another encoding (as in 'Ã©')",
    "mend the file, or give --encoding FILE=utf-8",
)
KEYS = Sign(
    re.compile(r"\A[A-Za-z][\w-]*([._][A-Za-z0-9][\w-]*)+\Z", re.ASCII),
    0.5,
    "look like keys (as 'cart.empty' does), but are read as text",
    "export the catalogue with the source language's texts as its sources",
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
        self._name = name
        self._signs = signs
        self._sample: list[tuple[int, str]] = []

    def add(self, texts: Sequence[str], lines: Sequence[int]) -> None:
        """Take further `texts`, with their line numbers, and warn once the sample is full."""
        if not self._signs:
            return
        room = SAMPLE_LINES - len(self._sample)
        for line, text in zip(lines[:room], texts, strict=False):
            if text.strip():
                self._sample.append((line, _shortened(text)))
        if len(self._sample) == SAMPLE_LINES:
            self.finish()

    def finish(self) -> None:
        """Warn of the signs in the sample, unless that has been done."""
        total = len(self._sample)
        sample = f"the first {total:,}" if total == SAMPLE_LINES else f"its {total:,}"
        for sign in self._signs:
            lines = [line for line, text in self._sample if sign.pattern.search(text)]
            if len(lines) > sign.share * total:
                log.warning(
                    f"{self._name}: {len(lines):,} of {sample} lines {sign.problem} "
                    f"(the first is line {lines[0]:,}); {sign.advice}"
                )
        self._signs = ()


def _shortened(text: str) -> str:
    """Keep what the signs need of a long line: its start, its end, and any tab between them."""
    if len(text) < 400:
        return text
    middle = "\t" if "\t" in text[200:-200] else " "
    return text[:200] + middle + text[-200:]
