"""Putting inline tags against the words that they enclose. Models write `<b> bold </b>`."""

import re
from collections.abc import Collection

_WORD = r"[^\s<>%{}]*\w[^\s<>%{}]*"  # with any punctuation, but no placeholder that has an order


def with_tags_closed_up(sentence: str, opening: Collection[str], closing: Collection[str]) -> str:
    """Move the spaces after the `opening` tags, and those before the `closing` ones, outside."""
    if opening:
        tags = _any_of(opening)
        # At the sentence's end, it would enclose only the space before the next sentence.
        sentence = re.sub(rf"(?<!\S)({_WORD}) ?({tags})\Z", r"\2\1", sentence)
        sentence = re.sub(rf" ?(?:{tags} ?)+", lambda run: _opened(run, tags), sentence)
    if closing:
        tags = _any_of(closing)
        sentence = re.sub(rf"\A({tags}) ?({_WORD})(?!\S)", r"\2\1", sentence)
        sentence = re.sub(rf"(?: ?{tags})+ ?", lambda run: _closed(run, tags), sentence)
    return sentence


def _any_of(tags: Collection[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, tags))})"


def _opened(run: re.Match[str], tags: str) -> str:
    joined = "".join(re.findall(tags, run[0]))
    needs_space = joined != run[0] and run.start() > 0
    return f" {joined}" if needs_space else joined


def _closed(run: re.Match[str], tags: str) -> str:
    joined = "".join(re.findall(tags, run[0]))
    following = run.string[run.end() : run.end() + 1]
    needs_space = joined != run[0] and following not in ("", ".", ",", ")")
    return f"{joined} " if needs_space else joined
