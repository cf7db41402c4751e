"""What a line is, and the one normal form that all text takes."""

import re
import unicodedata
from collections.abc import Iterator

from ..errors import InputError
from .streams import UndecodableError, display_name, read_text

MAX_LINE_BYTES = 1 << 20

# Spaces, controls, and the characters that Unicode defines as drawing nothing.
_INVISIBLE = re.compile(
    "[\\s\x00-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]*"
)
_ENCODING_ADVICE = "name the file's encoding with --encoding (such as cp1252 or utf-16-le)"


def is_blank(text: str) -> bool:
    return _INVISIBLE.fullmatch(text) is not None


def normalize(line: str) -> str:
    """NFC, no byte-order marks, single plain spaces; and nothing at all if nothing would show."""
    if is_blank(line):
        return ""
    if not line.isascii():
        line = unicodedata.normalize("NFC", line.replace("\ufeff", ""))
    return " ".join(line.split())


def read_lines(path: str, encoding: str | None = None) -> Iterator[list[str]]:
    """Yield a file's lines as written, without their endings, in blocks as they arrive.

    Lines end at LF or CRLF, or at CR in a file with no LF. So as not to hold such a file in memory,
    it is recognised by a first `MAX_LINE_BYTES` without LF, and a later LF is an error.
    """
    return _split(read_text(path, encoding), path)


def _split(pieces: Iterator[str], path: str) -> Iterator[list[str]]:
    ending, pending, count = "\n", "", 0

    def refuse(text_before: str, problem: str) -> InputError:
        breaks = text_before.count(ending) or (0 if count else text_before.count("\r"))
        return InputError(f"{display_name(path)}, line {count + breaks + 1:,}: {problem}")

    def too_long(line: str) -> bool:
        return len(line) > MAX_LINE_BYTES // 4 and len(line.encode()) > MAX_LINE_BYTES

    try:
        for text in pieces:
            pending += text
            if "\0" in text:
                problem = f"a NUL byte, so this is not plain text; if it is, {_ENCODING_ADVICE}"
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
        raise refuse(pending, f"not valid {error}; mend that line, or {_ENCODING_ADVICE}") from None
    if pending.strip("\ufeff"):
        yield [pending] if count else pending.removesuffix("\r").split("\r")
