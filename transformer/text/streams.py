"""From a file, a pipe or standard input to decoded text, in one pass and in bounded pieces."""

import bz2
import codecs
import lzma
import os
import selectors
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

from ..errors import InputError

STDIN = "-"
CHUNK_BYTES = 1 << 18

_BZIP2_STARTS = [
    b"BZh%d" % level + block for level in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")
]
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: zlib.decompressobj(wbits=31),
    b"\xfd7zXZ\0": lzma.LZMADecompressor,
    **dict.fromkeys(_BZIP2_STARTS, bz2.BZ2Decompressor),
}
_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"7z\xbc\xaf": "7z"}
_BYTE_ORDER_MARKS = {  # UTF-32's come first, as one of them starts like UTF-16's
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class UndecodableError(Exception):
    """Raised after all the text before the bad bytes, so that the reader knows their line."""


def display_name(path: str) -> str:
    return "standard input" if path == STDIN else path


def read_text(path: str, encoding: str | None = None) -> Iterator[str]:
    """Open the file now, and yield its text piece by piece, each as soon as its bytes arrive."""
    # Opening a named pipe must not wait for its writer, who may be waiting to open another of ours.
    with _reading(path):
        file = sys.stdin.buffer if path == STDIN else open(path, "rb", opener=_open_at_once)  # noqa: SIM115
    return _unpack(_read_bytes(file, path), path, encoding)


def _open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {display_name(path)}: {error.strerror}") from None


def _read_bytes(file: Any, path: str) -> Iterator[bytes]:
    with _reading(path), nullcontext() if path == STDIN else file:
        if path != STDIN:
            with selectors.PollSelector() as writer:  # until one comes, a pipe would look empty
                writer.register(file, selectors.EVENT_READ)
                writer.select()
            os.set_blocking(file.fileno(), True)
        while chunk := file.read1(CHUNK_BYTES):
            yield chunk


def _unpack(chunks: Iterator[bytes], path: str, encoding: str | None) -> Iterator[str]:
    magic, chunks = _starts_with(chunks, [*_DECOMPRESSORS, *_ARCHIVES])
    if magic in _ARCHIVES:
        raise InputError(f"{display_name(path)} is a {_ARCHIVES[magic]} file; unpack it first")
    if magic:
        chunks = _decompress(chunks, _DECOMPRESSORS[magic], display_name(path))
    mark, chunks = _starts_with(chunks, _BYTE_ORDER_MARKS)
    if mark or not encoding:
        yield from _decode(chunks, _BYTE_ORDER_MARKS.get(mark, "utf-8"))
    else:
        yield from _decode_as_told(chunks, encoding)


def _starts_with(
    chunks: Iterator[bytes], starts: Collection[bytes]
) -> tuple[bytes, Iterator[bytes]]:
    """Which of `starts` the stream has (or b""), and the whole stream. Reads only what it must."""
    head = b""
    for chunk in chunks:
        head += chunk
        if not any(start.startswith(head) and start != head for start in starts):
            break
    return next((start for start in starts if head.startswith(start)), b""), chain([head], chunks)


def _decompress(chunks: Iterator[bytes], begin: Callable[[], Any], name: str) -> Iterator[bytes]:
    # bz2.open and lzma.open take a damaged later stream for trailing junk and drop it silently.
    stream = None
    for data in chunks:
        while stream or (data := data.lstrip(b"\0")):
            stream = stream or begin()
            try:
                plain = stream.decompress(data, CHUNK_BYTES)
            except (OSError, zlib.error, lzma.LZMAError) as error:
                raise InputError(f"{name} is damaged ({error}); copy or fetch it again") from None
            if plain:
                yield plain
            if stream.eof:
                data, stream = stream.unused_data, None
            elif not (data := getattr(stream, "unconsumed_tail", b"")) and not plain:
                break
    if stream:
        raise InputError(f"{name} is truncated: its compressed data ends early; copy it again")


def _decode_as_told(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    """Decode as `encoding`, unless the first piece that tells them apart is rather UTF-8.

    One `--encoding` serves all the files of a command, and must not garble those in UTF-8. One with
    a stray byte counts as UTF-8 too, and so gets an error.
    """
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}; try cp1252, gbk or utf-16-le") from None
    is_wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    probe = "a+-\\u0041~{\x1b$B"  # what UTF-7, HZ and ISO 2022 would not read as ASCII
    extends_ascii = probe.encode().decode(encoding, "replace") == probe
    head = b""
    for chunk in chunks:
        head += chunk
        text, used = codecs.utf_8_decode(head, "replace", False)
        if extends_ascii and text.isascii():
            yield text
            head = head[used:]
            continue
        bad = text.count("\ufffd") - head.count("\ufffd".encode())
        good = len(text) - len(text.encode("ascii", "ignore")) - bad
        if (not bad and "\0" not in text) if is_wide else good > bad:
            encoding = "utf-8"
        break
    yield from _decode(chain([head], chunks), encoding)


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
