"""Opens a file, a pipe or standard input, and decodes it in one pass and in bounded chunks.

xopen undoes any compression. charset-normalizer finds byte-order marks and declared encodings, and
tells UTF-8 from the encoding that the user named.
"""

import codecs
import io
import os
import re
import selectors
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any

from ..errors import InputError
from ..log import log, quietly

STDIN = "-"
CHUNK_BYTES = 1 << 18
HEAD_CHARACTERS = 1 << 14
MAX_WHOLE_FILE_CHARACTERS = 1 << 28
ENCODING_ADVICE = "name the file's encoding with --encoding (such as cp1252 or utf-16-le)"

_BINARY_SIGNATURES = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet (xlsx, ods); unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an old Office file (xls, doc); save it as CSV or as text",
    rb"7z\xbc\xaf": "a 7z archive; unpack it first",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "a tar archive; unpack it first",
    rb"PAR1\x15": "a Parquet file; give it uncompressed, as NAME.parquet or with --format parquet",
    rb"\xde\x12\x04\x95": "a compiled catalogue (mo); give the PO file, which msgunfmt restores",
}


def display_name(path: str) -> str:
    """Return what messages call the file at `path`."""
    return "standard input" if path == STDIN else path


class TextFile:
    """A text file that is opened at once and read once, each chunk as soon as its bytes arrive.

    Args:
        path: A file, a named pipe, or "-" for standard input.
        encoding: The encoding to use if the file turns out not to be UTF-8.
        exact: Use `encoding` even if the file could be UTF-8. A byte-order mark still wins.
        self_declared: The file may name its own encoding, as XML and PO files do.
    """

    def __init__(
        self,
        path: str,
        encoding: str | None = None,
        exact: bool = False,
        self_declared: bool = False,
    ) -> None:
        self.path = path
        self.name = display_name(path)
        try:
            "".encode(encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise InputError(
                f"unknown --encoding {encoding!r}; try cp1252, gbk or utf-16-le"
            ) from None
        self._encoding = encoding
        self._exact = exact
        self._self_declared = self_declared
        with self._explaining_errors():
            raw = _open_raw(path)
        self._chunks = self._decode(self._read_bytes(raw))

    @cached_property
    def head(self) -> str:
        """The start of the text, for telling its format. `chunks` still yields it."""
        text = ""
        for chunk in self._chunks:
            text += chunk
            if len(text) >= HEAD_CHARACTERS:
                break
        self._chunks = chain([text], self._chunks)
        return text.removeprefix("\ufeff")[:HEAD_CHARACTERS]

    def chunks(self) -> Iterator[str]:
        """Yield the text in chunks, which may end anywhere."""
        return self._chunks

    def read(self) -> str:
        """Return the whole text, without a byte-order mark. `chunks` still yields it."""
        chunks = []
        size = 0
        for chunk in self._chunks:
            chunks.append(chunk)
            size += len(chunk)
            if size > MAX_WHOLE_FILE_CHARACTERS:
                raise InputError(
                    f"{self.name} has over {MAX_WHOLE_FILE_CHARACTERS:,} characters; split it"
                )
        text = "".join(chunks).removeprefix("\ufeff")
        self._chunks = iter([text])
        return text

    def error(self, line: int, problem: str) -> InputError:
        """Make the error for a `problem` at a `line` of this file, counted from 1."""
        return InputError(f"{self.name}, line {line:,}: {problem}")

    def _read_bytes(self, raw: Any) -> Iterator[bytes]:
        """Yield the decompressed bytes. The first chunk ends with a whole line, or an XML tag."""
        from xopen import xopen

        with self._explaining_errors():
            if self.path != STDIN:
                _wait_for_writer(raw)
            source = _TrackedReader(raw)
            try:
                stream: Any = xopen(source, "rb", threads=0)
                head = stream.read(CHUNK_BYTES) if raw.seekable() else stream.read1(CHUNK_BYTES)
                if self._encoding or self._self_declared:
                    head += _rest_of_line(head, stream)
                yield head
                while chunk := stream.read1(CHUNK_BYTES):
                    yield chunk
                if source.has_unused_data:
                    raise ValueError("other data follows a compressed stream")
            finally:
                if self.path != STDIN:
                    source.close()
                elif not raw.closed:
                    source.detach()

    def _decode(self, chunks: Iterator[bytes]) -> Iterator[str]:
        """Yield the text of `chunks`, or raise an error with the line of the first bad byte."""
        head = next(chunks)
        for signature, description in _BINARY_SIGNATURES.items():
            if re.match(signature, head):
                raise InputError(f"{self.name} is {description}")
        encoding = self._choose_encoding(head)
        decoder = codecs.getincrementaldecoder(encoding)()
        line_feeds = 0
        carriage_returns = 0  # they end the lines of a file without line feeds
        for chunk in chain([head], chunks, [b""]):
            pending, state = decoder.getstate()
            try:
                text = decoder.decode(chunk, final=not chunk)
            except UnicodeError as error:
                decoder.setstate((b"", state))
                valid = decoder.decode((pending + chunk)[: getattr(error, "start", 0)])
                breaks = line_feeds + valid.count("\n") or carriage_returns + valid.count("\r")
                raise self.error(breaks + 1, self._undecodable(encoding)) from None
            line_feeds += text.count("\n")
            if not line_feeds:
                carriage_returns += text.count("\r")
            yield text

    def _choose_encoding(self, head: bytes) -> str:
        """Choose by a byte-order mark, or else between UTF-8 and the declared or given encoding.

        One `--encoding` serves all the files of a command, so it must not garble those in UTF-8.
        """
        from charset_normalizer import from_bytes
        from charset_normalizer.utils import any_specified_encoding, identify_sig_or_bom

        marked, _ = identify_sig_or_bom(head)
        if marked in ("utf_8", "utf_16", "utf_32"):
            return marked.replace("_", "-")
        legacy = self._encoding
        if self._self_declared and not self._exact:
            declared = any_specified_encoding(head)
            if declared and "utf" not in declared:
                legacy = declared
        if self._exact or not legacy:
            return legacy or "utf-8"

        candidates = ["utf_8", codecs.lookup(legacy).name]
        best = from_bytes(head, cp_isolation=candidates, preemptive_behaviour=False).best()
        chosen = "utf-8" if best is not None and best.encoding == "utf_8" else legacy
        # Any bytes fit a single-byte encoding, so preferring one is weak evidence against UTF-8.
        if best is not None and not best.multi_byte_usage and _is_utf8_beyond_ascii(head):
            raise InputError(
                f"{self.name} fits both encodings, UTF-8 and {legacy}; "
                f"give {self._encoding_flag(legacy)} or {self._encoding_flag('utf-8')}"
            )
        if not head.isascii() or chosen != "utf-8":
            log.info(f"{self.name} is read as {chosen}; --encoding FILE=NAME overrides that")
        return chosen

    def _undecodable(self, encoding: str) -> str:
        """Say what to do about bytes that are not valid in `encoding`."""
        if self._encoding and not self._exact:
            advice = f"name this file's encoding with {self._encoding_flag('NAME')}"
        else:
            advice = ENCODING_ADVICE
        return f"not valid {encoding}; mend that line, or {advice}"

    def _encoding_flag(self, encoding: str) -> str:
        """Spell the flag that gives exactly this file an encoding."""
        separator = "=" if self.path == STDIN else " "  # or its "-" would start another flag
        return f"--encoding{separator}{self.path}={encoding}"

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn the errors of the system and of the decompressors into messages."""
        try:
            yield
        except EOFError:
            raise InputError(
                f"{self.name} is truncated: its compressed data ends early; copy it again"
            ) from None
        except Exception as error:  # each decompressor has an exception of its own
            if reason := getattr(error, "strerror", None):
                raise InputError(f"cannot read {self.name}: {reason}") from None
            raise InputError(
                f"{self.name} starts like a compressed file, but is damaged ({error}); "
                "copy or fetch it again"
            ) from None


def first_look(path: str, encoding: str | None, exact: bool) -> str | None:
    """Return the start of a file that will be opened again, or None for a pipe."""
    if path == STDIN or not os.path.isfile(path):
        return None
    with quietly():
        return TextFile(path, encoding, exact).head


class _TrackedReader(io.BufferedReader):
    """Notes whether a decompressor stopped before the end of its input.

    Python's bz2 and lzma silently drop a later stream that is damaged or follows padding.
    """

    has_unused_data = False
    name = None  # xopen would trust the extension of a name, rather than the content

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        self.has_unused_data = bool(data)
        return data

    def read1(self, size: int = -1, /) -> bytes:
        data = super().read1(size)
        self.has_unused_data = bool(data)
        return data


def _open_raw(path: str) -> Any:
    """Open without waiting for a pipe's writer, who may be waiting for another pipe of ours."""
    if path == STDIN:
        return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def _wait_for_writer(raw: io.FileIO) -> None:
    """Block until there is data. A named pipe that has no writer yet would look empty."""
    with selectors.PollSelector() as selector:
        selector.register(raw, selectors.EVENT_READ)
        selector.select()
    os.set_blocking(raw.fileno(), True)


def _rest_of_line(head: bytes, stream: io.BufferedIOBase) -> bytes:
    """Read on to where no character is cut in two, which would rule out the right encoding."""
    rest = b""
    last = head[-1:]
    while last not in (b"", b"\n", b"\r", b">") and len(rest) < 1 << 16:
        last = stream.read(1)
        rest += last
    return rest


def _is_utf8_beyond_ascii(data: bytes) -> bool:
    return not data.isascii() and data.decode(errors="ignore").encode() == data
