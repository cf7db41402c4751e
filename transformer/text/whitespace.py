"""Which white space of a text is kept: its layout, and its no-break spaces.

*Layout* is the line breaks, indentation and alignment of a text such as code, a list or YAML.
Only a text with a line feed has any. A line of a plain file never does, so it is normalised as by
`lines.normalize` under every setting.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .lines import NO_BREAK_SPACES, is_blank, normalize

_UNUSUAL_SPACE = re.compile(r"[^\S \t\n]")
_UNUSUAL_BREAKING_SPACE = re.compile(rf"[^\S \t\n{NO_BREAK_SPACES}]")


@dataclass(frozen=True)
class Whitespace:
    """The white space that a data set or a model keeps. Any other run of it becomes one space.

    Attributes:
        layout: Whether sources and targets keep their line breaks and indentation.
        no_break_spaces: Whether targets keep their no-break spaces.
    """

    layout: bool = False
    no_break_spaces: bool = False

    def normalize_source(self, text: str) -> str:
        """Return a source in the form that the model reads."""
        if self.layout and "\n" in text:
            return normalize_layout(text)
        return normalize(text)

    def normalize_target(self, text: str) -> str:
        """Return a target, a reference or a prefix in the form that the model writes."""
        if self.layout and "\n" in text:
            return normalize_layout(text, self.no_break_spaces)
        return normalize(text, self.no_break_spaces)

    def normalize_sides(self, sides: Sequence[Sequence[str]], sources: int) -> list[list[str]]:
        """Normalise the sides of some examples, of which the first `sources` are sources."""
        normalized = []
        for index, side in enumerate(sides):
            normalize_text: Callable[[str], str]
            normalize_text = self.normalize_source if index < sources else self.normalize_target
            all_text = "".join(side)
            if not any(space in all_text for space in f"\n{NO_BREAK_SPACES}"):
                normalize_text = normalize  # the same result, and quicker for a large corpus
            normalized.append([normalize_text(text) for text in side])
        return normalized


def normalize_layout(text: str, keep_no_break_spaces: bool = False) -> str:
    """Normalise a text as `lines.normalize` does, but keep its layout.

    Lines end in LF, and keep their spaces and tabs, except at their end. Blank lines before and
    after the text are removed. Normalising the result again changes nothing.
    """
    text = unicodedata.normalize("NFC", text.replace("\ufeff", ""))
    unusual_space = _UNUSUAL_BREAKING_SPACE if keep_no_break_spaces else _UNUSUAL_SPACE
    lines = [line.rstrip() for line in unusual_space.sub(" ", text).split("\n")]
    visible = [index for index, line in enumerate(lines) if not is_blank(line)]
    if not visible:
        return ""
    if len(visible) > 1:
        return "\n".join(lines[visible[0] : visible[-1] + 1])
    # One line of code, as in "    return x\n", keeps its line feed as the sign that it has layout.
    # The spaces around " Yes\n", or around a pretty-printed XML element's text, mean nothing.
    if visible == [0] and len(lines) > 1 and lines[0].startswith(("  ", "\t")):
        return lines[0] + "\n"
    return normalize(lines[visible[0]], keep_no_break_spaces)


def on_one_line(text: str) -> str:
    """Flatten a normalised text, for output that has one line for each example."""
    return normalize(text, keep_no_break_spaces=True) if "\n" in text else text


def join_texts(texts: Sequence[str]) -> str:
    """Store normalised texts one to a line. A text's own line feeds become carriage returns.

    That loses nothing, since a normalised text has no carriage return.
    """
    joined = "\n".join(texts)
    if joined.count("\n") < len(texts):
        return joined
    return "\n".join(text.replace("\n", "\r") for text in texts)


def split_texts(joined: str) -> list[str]:
    """Undo `join_texts`."""
    return [line.replace("\r", "\n") for line in joined.split("\n")]
