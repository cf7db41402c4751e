"""Splits a text file into lines."""

from collections.abc import Iterator

from .streams import ENCODING_ADVICE, TextFile

MAX_LINE_BYTES = 1 << 20


def read_lines(file: TextFile) -> Iterator[list[str]]:
    """Yield a file's lines as written, without their final LF, in blocks as they arrive.

    Lines end at LF, or at CR in a file with no LF. So as not to hold such a file in memory, it is
    recognised by a first `MAX_LINE_BYTES` without LF, and a later LF is an error.
    """
    ending = "\n"
    pending = ""  # the line that has begun
    lines_read = 0

    def line_after(text: str) -> int:
        """Return the number of the line that goes on after `text`, a start of `pending`."""
        breaks = text.count(ending)
        if not breaks and not lines_read:
            breaks = text.count("\r")
        return lines_read + breaks + 1

    for chunk in file.chunks():
        pending += chunk
        if "\0" in chunk:
            raise file.error(
                line_after(pending.partition("\0")[0]),
                f"a NUL byte, so this is not plain text; if it is, {ENCODING_ADVICE}",
            )
        if ending == "\r" and "\n" in chunk:
            raise file.error(
                line_after(pending.partition("\n")[0]),
                "an LF after lines that end in CR; convert the file to one line ending",
            )
        if not lines_read and "\n" not in pending and "\r" in pending and is_too_long(pending):
            ending = "\r"
        *lines, pending = pending.split(ending)
        # Chunks are far below the limit, so only a line that spans several can pass it.
        if is_too_long(lines[0] if lines else pending):
            raise file.error(
                lines_read + 1,
                f"longer than {MAX_LINE_BYTES:,} bytes; put one sentence on each line",
            )
        if lines:
            lines_read += len(lines)
            yield lines
    if pending.strip("\ufeff"):
        yield [pending] if lines_read else pending.removesuffix("\r").split("\r")


def is_too_long(text: str) -> bool:
    """Tell whether `text` has more than `MAX_LINE_BYTES` in UTF-8."""
    return len(text) > MAX_LINE_BYTES // 4 and len(text.encode()) > MAX_LINE_BYTES
