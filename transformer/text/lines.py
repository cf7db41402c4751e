"""The one normal form that all text takes."""

import re
import unicodedata

# Spaces, controls, and the characters that Unicode defines as drawing nothing.
_INVISIBLE = re.compile(
    "[\\s\x00-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]*"
)
NO_BREAK_SPACES = "\xa0\u2007\u202f"
NO_BREAK_SPACE = re.compile(f"[{NO_BREAK_SPACES}]")
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff]")
_SPACES = re.compile(r"\s+")


def is_blank(text: str) -> bool:
    """Tell whether nothing of `text` would show on a screen."""
    return _INVISIBLE.fullmatch(text) is not None


def normalize(line: str, keep_no_break_spaces: bool = False) -> str:
    """Return `line` in NFC, with single spaces and no byte-order marks; or "" if it is blank.

    With `keep_no_break_spaces`, a run of spaces that holds a no-break space becomes that one.
    """
    if is_blank(line):
        return ""
    if not line.isascii():
        line = unicodedata.normalize("NFC", line.replace("\ufeff", ""))
        if keep_no_break_spaces and NO_BREAK_SPACE.search(line):
            return _SPACES.sub(_collapse_spaces, line.strip())
    if line.isprintable() and "  " not in line:  # most lines, and quicker than splitting them
        return line.strip()
    return " ".join(line.split())


def _collapse_spaces(run: re.Match[str]) -> str:
    no_break = NO_BREAK_SPACE.search(run[0])
    return no_break[0] if no_break else " "
