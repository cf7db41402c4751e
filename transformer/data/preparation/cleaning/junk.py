"""The signs of junk that need no learning."""

import re

import numpy as np

from ....corpus.structure import GARBLED
from .features import Pairs

MIN_REPEATS = 5  # words, or twice as many characters, before a text can count as repetitive
MAX_DISTINCT_SHARE = 0.25
WORDS_COMPARED = 30
MIN_WORDLESS_CHARACTERS = 10  # a shorter text without letters may be a date, or "%1 / %2"
MIN_SENTENCE_WORDS = 5

_DAMAGED = re.compile(rf"[\ufffd\x00-\x08\x0e-\x1f\x7f-\x9f]|{GARBLED.pattern.pattern}|[ÄÅ][™›‚¡¾]")
_NOT_PROSE = re.compile(r"(?:https?://|www\.)\S+|<[^<>]*>|&#?\w+;")
_LETTER = re.compile(r"[^\W\d_]")
_WORD = re.compile(r"(?<!\S)[^\W\d_]{1,25}[.,!?]?(?!\S)")


def is_junk(pairs: Pairs) -> np.ndarray:
    """Find the pairs with a side that is damaged, repetitive or without words."""
    return np.fromiter(map(_is_junk, pairs.sources, pairs.targets), bool)


def _is_junk(source: str, target: str) -> bool:
    if _is_damaged(source) or _is_damaged(target):
        return True
    if _is_repetitive(source) != _is_repetitive(target):  # a refrain is repeated on both sides
        return True
    if len(source) + len(target) < 2 * MIN_WORDLESS_CHARACTERS:
        return False
    return _has_no_words(source, beside=target) or _has_no_words(target, beside=source)


def _has_no_words(text: str, beside: str) -> bool:
    """Tell whether a text lacks letters, unless it may be a number that the other spells out."""
    if _has_letters(text):
        return False
    is_beside_sentence = len(beside.split()) >= MIN_SENTENCE_WORDS
    return not _has_letters(beside) or (is_beside_sentence and len(text) >= MIN_WORDLESS_CHARACTERS)


def is_junk_line(text: str) -> bool:
    """Tell whether a line of monolingual text is damaged, repetitive or without words."""
    return _is_damaged(text) or _is_repetitive(text) or not _has_letters(text)


def is_unlike_prose(text: str) -> bool:
    """Tell whether a text that is dropped anyway is better called junk than a language."""
    has_word = not text.isascii() or _WORD.search(_NOT_PROSE.sub("", text)) is not None
    return not (has_word and _has_letters(text)) or _is_repetitive(text)


def _is_damaged(text: str) -> bool:
    return not (text.isascii() and text.isprintable()) and _DAMAGED.search(text) is not None


def _has_letters(text: str) -> bool:
    """Tell whether there are any outside addresses and markup."""
    if text[:5].isalpha() and not text.startswith("http"):  # most texts, and quick
        return True
    return _LETTER.search(_NOT_PROSE.sub("", text)) is not None


def _is_repetitive(text: str) -> bool:
    words = text.split(maxsplit=WORDS_COMPARED)[:WORDS_COMPARED]
    if len(words) < MIN_REPEATS:
        return len(text) >= 2 * MIN_REPEATS and len(set(text)) <= 2
    return len(set(words)) <= MAX_DISTINCT_SHARE * len(words)
