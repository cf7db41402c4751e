"""What a line is, and the one normal form that all text takes."""

import re
import unicodedata
from collections.abc import Iterator

from ..corpus.streams import ENCODING_ADVICE, TextFile, UndecodableError
from ..errors import InputError

MAX_LINE_BYTES = 1 << 20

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
    return _INVISIBLE.fullmatch(text) is not None


def normalize(line: str, keep_no_break_spaces: bool = False) -> str:
    """NFC, no byte-order marks, single spaces; and nothing at all if nothing would show."""
    if is_blank(line):
        return ""
    if not line.isascii():
        line = unicodedata.normalize("NFC", line.replace("\ufeff", ""))
        if keep_no_break_spaces and NO_BREAK_SPACE.search(line):
            return _SPACES.sub(_one_space, line.strip())
    if line.isprintable() and "  " not in line:  # most lines, and quicker than splitting them
        return line.strip()
    return " ".join(line.split())


def _one_space(run: re.Match[str]) -> str:
    no_break = NO_BREAK_SPACE.search(run[0])
    return no_break[0] if no_break else " "


def read_lines(file: TextFile) -> Iterator[list[str]]:
    """Yield a file's lines as written, without their endings, in blocks as they arrive.

    Lines end at LF or CRLF, or at CR in a file with no LF. So as not to hold such a file in memory,
    it is recognised by a first `MAX_LINE_BYTES` without LF, and a later LF is an error.
    """
    ending, pending, count = "\n", "", 0

    def refuse(text_before: str, problem: str) -> InputError:
        breaks = text_before.count(ending) or (0 if count else text_before.count("\r"))
        return file.error(count + breaks + 1, problem)

    def too_long(line: str) -> bool:
        return len(line) > MAX_LINE_BYTES // 4 and len(line.encode()) > MAX_LINE_BYTES

    try:
        for text in file.pieces():
            pending += text
            if "\0" in text:
                problem = f"a NUL byte, so this is not plain text; if it is, {ENCODING_ADVICE}"
                raise refuse(pending.partition("\0")[0], problem)
            if ending == "\r" and "\n" in text:
                problem = "an LF after lines that end in CR; convert the file to one line ending"
                raise refuse(pending.partition("\n")[0], problem)
            if not count and "\n" not in pending and "\r" in pending and too_long(pending):
                ending = "\r"
            *lines, pending = pending.split(ending)
            # Pieces are far below the limit, so only a line that spans several can pass it.
            if too_long(lines[0] if lines else pending):
                problem = f"longer than {MAX_LINE_BYTES:,} bytes; put one sentence on each line"
                raise refuse("", problem)
            if lines:
                count += len(lines)
                yield lines
    except UndecodableError as error:
        raise refuse(pending, error.problem) from None
    if pending.strip("\ufeff"):
        yield [pending] if count else pending.removesuffix("\r").split("\r")
