"""From a file, a pipe or standard input to decoded text, in one pass and in bounded pieces."""

import bz2
import codecs
import lzma
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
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
    """Yield the text piece by piece, each as soon as its bytes have arrived."""
    magic, chunks = _starts_with(_read_bytes(path), [*_DECOMPRESSORS, *_ARCHIVES])
    if magic in _ARCHIVES:
        raise InputError(f"{display_name(path)} is a {_ARCHIVES[magic]} file; unpack it first")
    if magic:
        chunks = _decompress(chunks, _DECOMPRESSORS[magic], display_name(path))
    mark, chunks = _starts_with(chunks, _BYTE_ORDER_MARKS)
    yield from _decode(chunks, _BYTE_ORDER_MARKS.get(mark) or encoding or "utf-8")


def _read_bytes(path: str) -> Iterator[bytes]:
    try:
        file: Any
        with nullcontext(sys.stdin.buffer) if path == STDIN else open(path, "rb") as file:
            while chunk := file.read1(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise InputError(f"cannot read {display_name(path)}: {error.strerror}") from None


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


def _decode(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    """Decode as `encoding`, unless the first text beyond ASCII turns out to be valid UTF-8.

    One `--encoding` serves all the files of a command, and must not garble those in UTF-8.
    """
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}; try cp1252, gbk or utf-16-le") from None
    ascii_text = "a+-\\u0041~{\x1b$B"  # what UTF-7, HZ and ISO 2022 would read differently
    undecided = ascii_text.encode().decode(encoding, "replace") == ascii_text
    name = "utf-8" if undecided else encoding
    decoder = codecs.getincrementaldecoder(name)()
    for chunk in chain(chunks, [None]):
        pending, state = decoder.getstate()
        data, final = pending + (chunk or b""), chunk is None
        if undecided:
            try:
                undecided = codecs.utf_8_decode(data, "strict", final)[0].isascii()
            except UnicodeDecodeError:
                undecided, name, state = False, encoding, 0
                decoder = codecs.getincrementaldecoder(name)()
        decoder.setstate((b"", state))
        try:
            yield decoder.decode(data, final)
        except UnicodeError as error:
            decoder.setstate((b"", state))
            yield decoder.decode(data[: getattr(error, "start", 0)])
            raise UndecodableError(name) from None
