"""From a file, a pipe or standard input to decoded text, in one pass and in bounded pieces."""

import codecs
import io
import os
import re
import selectors
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

from ..errors import InputError
from ..log import log, quietly

STDIN = "-"
CHUNK_BYTES = 1 << 18
HEAD_CHARACTERS = 1 << 14
_LONGEST_SAMPLE_BYTES = 1 << 21
ENCODING_ADVICE = "name the file's encoding with --encoding (such as cp1252 or utf-16-le)"

# Text that xopen, which looks at three letters only, would take for bzip2.
_LIKE_BZIP2 = re.compile(rb"(?s)BZh(?![1-9](1AY&SY|\x17rE8P\x90))(.{7}|.*\n)")
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet (xlsx, ods); unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an old Office file (xls, doc); save it as CSV or as text",
    rb"7z\xbc\xaf": "a 7z archive; unpack it first",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "a tar archive; unpack it first",
    rb"PAR1\x15": "a Parquet file; give it uncompressed, as NAME.parquet or with --format parquet",
    rb"\xde\x12\x04\x95": "a compiled catalogue (mo); give the PO file, which msgunfmt restores",
}


class UndecodableError(Exception):
    """Raised after all the text before the bad bytes, so that the reader knows their line."""

    @property
    def problem(self) -> str:
        return f"not valid {self}; mend that line, or {ENCODING_ADVICE}"


def display_name(path: str) -> str:
    return "standard input" if path == STDIN else path


class TextFile:
    """A file that is opened now, and read once, each piece as soon as its bytes arrive.

    `encoding` is for a file that turns out not to be UTF-8, unless it is `exact`. A `self_declared`
    file may name that encoding itself, as XML and PO do.
    """

    def __init__(
        self,
        path: str,
        encoding: str | None = None,
        exact: bool = False,
        self_declared: bool = False,
    ) -> None:
        self.path, self.name = path, display_name(path)
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise InputError(
                f"unknown --encoding {encoding!r}; try cp1252, gbk or utf-16-le"
            ) from None
        with _reading(self.name):
            # A named pipe must not wait for its writer, who may be waiting for another of ours.
            # And xopen goes by the content only where a file has no name, so it gets a descriptor.
            file = sys.stdin.buffer if path == STDIN else _open_at_once(path)
        chunks = _read_bytes(file, path)
        self._pieces = _decode_file(chunks, self.name, encoding, exact, self_declared)

    @cached_property
    def head(self) -> str:
        """The start of the text, which `pieces` will still yield."""
        text = ""
        try:
            for piece in self._pieces:
                text += piece
                if len(text) >= HEAD_CHARACTERS:
                    break
        except UndecodableError as error:
            self._pieces = _raising(error)
        self._pieces = chain([text], self._pieces)
        return text.removeprefix("\ufeff")[:HEAD_CHARACTERS]

    def pieces(self) -> Iterator[str]:
        return self._pieces

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line:,}: {problem}")


def first_look(path: str, encoding: str | None, exact: bool) -> str | None:
    """The start of a file that will be opened again. None for a pipe, where that would be lost."""
    if path == STDIN or not os.path.isfile(path):
        return None
    with quietly():
        return TextFile(path, encoding, exact).head


def _raising(error: Exception) -> Iterator[str]:
    yield ""
    raise error


def _open_at_once(path: str) -> Any:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return open(descriptor, "rb")
    except OSError:
        os.close(descriptor)
        raise


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise InputError(
            f"{name} is truncated: its compressed data ends early; copy it again"
        ) from None
    except Exception as error:  # each decompressor has an exception of its own
        if reason := getattr(error, "strerror", None):
            raise InputError(f"cannot read {name}: {reason}") from None
        raise InputError(f"{name} is damaged ({error}); copy or fetch it again") from None


def _read_bytes(file: Any, path: str) -> Iterator[bytes]:
    from xopen import xopen

    with _reading(display_name(path)), nullcontext() if path == STDIN else file:
        if path != STDIN:
            with selectors.PollSelector() as writer:  # until one comes, a pipe would look empty
                writer.register(file, selectors.EVENT_READ)
                writer.select()
            os.set_blocking(file.fileno(), True)
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        plain: Any = file if _LIKE_BZIP2.match(file.peek(10)) else xopen(file, "rb", threads=0)
        reader = getattr(getattr(plain, "_buffer", None), "raw", None)
        if getattr(reader, "_trailing_error", None):
            _LaterStreams(reader)
        while chunk := plain.read1(CHUNK_BYTES):
            yield chunk


class _LaterStreams:
    """Mends Python's bz2 and lzma, which drop a later stream if it is damaged or follows padding.

    It stands in for each later decompressor until bytes other than padding arrive.
    """

    eof, unused_data = True, b""

    def __init__(self, reader: Any) -> None:
        self._reader, self._begin = reader, partial(reader._decomp_factory, **reader._decomp_args)
        reader._decomp_factory, reader._trailing_error = lambda **_: self, ()

    def decompress(self, data: bytes, most: int) -> bytes:
        if not (data := data.lstrip(b"\0")):
            return b""
        self._reader._decompressor = self._begin()
        return self._reader._decompressor.decompress(data, most)


def _decode_file(
    chunks: Iterator[bytes], name: str, encoding: str | None, exact: bool, self_declared: bool
) -> Iterator[str]:
    from charset_normalizer.utils import any_specified_encoding, identify_sig_or_bom

    first = next(chunks, b"")
    chunks = chain([first], chunks)
    for signature, kind in _NOT_TEXT.items():
        if re.match(signature, first):
            raise InputError(f"{name} is {kind}")
    marked = identify_sig_or_bom(first)[0]
    declared = any_specified_encoding(first) if self_declared and not exact else None
    if declared and "utf" not in declared:
        encoding = declared
    if marked in ("utf_8", "utf_16", "utf_32"):
        yield from _decode(chunks, marked.replace("_", "-"))
    elif exact or not encoding:
        yield from _decode(chunks, encoding or "utf-8")
    else:
        # One `--encoding` serves all the files of a command, and must not garble those in UTF-8.
        for chunk in chunks:
            if _reads_as_ascii(chunk, encoding):
                yield chunk.decode()
                continue
            lines, rest = _to_end_of_line(chunk, chunks)
            chosen = _choose_encoding(lines, encoding)
            log.info(f"{name} is read as {chosen}; --encoding FILE=NAME settles it for one file")
            yield from _decode(chain([lines, rest], chunks), chosen)


def _to_end_of_line(data: bytes, chunks: Iterator[bytes]) -> tuple[bytes, bytes]:
    """`data` with the rest of its last line, so that no character is cut; and the surplus."""
    while not data.endswith((b"\n", b"\r")) and (more := next(chunks, b"")):
        if end := re.search(rb"[\r\n>]", more):  # an XML file may be a single line
            return data + more[: end.end()], more[end.end() :]
        data += more
        if len(data) > _LONGEST_SAMPLE_BYTES:
            break
    return data, b""


def _reads_as_ascii(data: bytes, encoding: str) -> bool:
    return data.isascii() and data.decode(encoding, "replace") == data.decode()


def _choose_encoding(data: bytes, encoding: str) -> str:
    """UTF-8 or `encoding`, going by the first lines on which they differ."""
    from charset_normalizer import from_bytes

    if b"\0" in data:  # UTF-16 or UTF-32, which cannot be cut into lines as bytes
        return encoding
    telling = (line for line in data.splitlines() if not _reads_as_ascii(line, encoding))
    sample = b"\n".join(islice(telling, 1000)) or data
    if sample.isascii() and _reads_as_ascii(b"a", encoding):  # escapes, as in ISO 2022
        return encoding
    # The library takes rare accents and signs for noise, so as valid UTF-8 they have no rival.
    text = sample.decode(errors="replace")
    is_latin = re.search("[A-Za-z]", text) or not re.search(r"[^\W\0-\xff]", text)
    alone = is_latin and not sample.isascii()
    candidates = ["utf_8"] if alone else ["utf_8", codecs.lookup(encoding).name]
    best = from_bytes(sample, cp_isolation=candidates, preemptive_behaviour=False).best()
    return "utf-8" if best and best.encoding == "utf_8" else encoding


def _decode(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in chain(chunks, [None]):
        pending, state = decoder.getstate()
        try:
            yield decoder.decode(chunk or b"", final=chunk is None)
        except UnicodeError as error:
            decoder.setstate((b"", state))
            yield decoder.decode((pending + (chunk or b""))[: getattr(error, "start", 0)])
            raise UndecodableError(encoding) from None
