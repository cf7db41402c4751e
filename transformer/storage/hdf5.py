"""The container of data sets, model files and states: named arrays and a JSON header.

HDF5 alone reads a zeroed or cut-off file without complaint, so every block of every array has a
checksum, and one digest covers the header and the checksums. docs/formats.md has the layout.
"""

import hashlib
import io
import json
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import h5py
import numpy as np
from numpy.typing import DTypeLike

from .. import signals
from ..errors import DamagedFileError, InputError
from .atomic import replacing
from .untrusted import open_untrusted

Kind = Literal["data", "model", "state", "export"]

VERSIONS = {"data": 1, "model": 1, "state": 1, "export": 1}
BLOCK_BYTES = 1 << 14  # covered by one checksum
_VALUES_VERIFIED_AT_ONCE = 1 << 22
_MALFORMED = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError)


class _ErrorDeferringFile(io.FileIO):
    """A file that hides write errors from HDF5, which crashes on some. `check` raises them."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        view = memoryview(data).cast("B")
        written = 0
        try:
            while written < len(view) and not self.error:
                written += super().write(view[written:])
        except OSError as error:
            self.error = error
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        """Raise the first error that was hidden, if any."""
        if self.error:
            raise self.error


def _bytes_of(values: np.ndarray) -> memoryview:
    return memoryview(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def _block_checksums(data: memoryview) -> list[int]:
    starts = range(0, len(data), BLOCK_BYTES)
    return [zlib.crc32(data[start : start + BLOCK_BYTES]) for start in starts]


def _digest(header: bytes, checksums: np.ndarray) -> str:
    return hashlib.sha256(header + checksums.tobytes()).hexdigest()


class Writer:
    """A file that `create` is writing.

    Attributes:
        meta: Anything that JSON can hold. It goes into the header.
    """

    def __init__(self, file: h5py.File, raw_file: _ErrorDeferringFile) -> None:
        self.meta: dict[str, Any] = {}
        self._file = file
        self._raw_file = raw_file
        self._group = cache(file.require_group)
        self._arrays: dict[str, dict[str, Any]] = {}
        self._checksums: list[int] = []

    def add(self, name: str, values: np.ndarray) -> None:
        """Store an array of numbers."""
        dataset = self._create_array(name, values.dtype, values.shape)
        # For the many small arrays of a state, h5py's indexing takes longer than the writing.
        dataset.id.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(values))
        self._checksums += _block_checksums(_bytes_of(values))
        self._raw_file.check()

    def add_bytes(self, name: str, data: bytes) -> None:
        """Store bytes, as an array of uint8."""
        self.add(name, np.frombuffer(data, np.uint8))

    def add_chunks(
        self, name: str, dtype: DTypeLike, size: int, chunks: Iterable[np.ndarray]
    ) -> None:
        """Store a flat array of `size` values, which arrives in chunks and may exceed memory."""
        dataset = self._create_array(name, np.dtype(dtype), (size,))
        written = 0
        partial_block = b""
        for chunk in chunks:
            chunk = chunk.astype(dtype, casting="safe", copy=False)  # HDF5 would clamp silently
            dataset[written : written + len(chunk)] = chunk
            self._raw_file.check()
            written += len(chunk)
            data = partial_block + chunk.tobytes()
            end_of_blocks = len(data) - len(data) % BLOCK_BYTES
            self._checksums += _block_checksums(memoryview(data)[:end_of_blocks])
            partial_block = data[end_of_blocks:]
        self._checksums += _block_checksums(memoryview(partial_block))
        if written != size:
            raise AssertionError(f"{name} got {written} of {size} values")

    def _create_array(self, name: str, dtype: np.dtype[Any], shape: Sequence[int]) -> h5py.Dataset:
        self._arrays[name] = {"dtype": dtype.name, "shape": shape, "block": len(self._checksums)}
        group, _, last_part = name.rpartition("/")
        return self._group(group or "/").create_dataset(last_part, shape, dtype)

    def write_header(self, kind: Kind) -> None:
        """Complete the file with its header, checksums and digest. `create` calls this."""
        version = VERSIONS[kind]
        content = {"kind": kind, "version": version, "meta": self.meta, "arrays": self._arrays}
        header = json.dumps(content).encode()
        checksums = np.array(self._checksums, "<u4")
        self._file["header"] = np.frombuffer(header, np.uint8)  # an attribute would end at 64 KB
        self._file["checksums"] = checksums
        # Text of fixed length: HDF5 keeps other text in a heap that has no checksum.
        self._file.attrs["kind"] = np.bytes_(kind)
        self._file.attrs["version"] = version
        self._file.attrs["digest"] = np.bytes_(_digest(header, checksums))


@contextmanager
def create(path: Path, kind: Kind) -> Iterator[Writer]:
    """Write a file that appears at `path` only when it is complete."""
    with (
        signals.postponed(),
        replacing(path) as temporary,
        _ErrorDeferringFile(temporary, "w+") as raw_file,
    ):
        # From version 1.10 on, HDF5's own structures have checksums.
        with h5py.File(raw_file, "w", libver=("v110", "v110")) as file:
            writer = Writer(file, raw_file)
            yield writer
            writer.write_header(kind)
        raw_file.check()


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Report an error that comes from a file's content, such as a missing key, as damage to it."""
    try:
        yield
    except _MALFORMED as error:
        detail = str(error).partition("\n")[0]
        raise DamagedFileError(
            f"{path} is damaged or not the right kind of file ({detail}); "
            "restore it from a copy, or make it again"
        ) from None


def is_foreign(path: Path, kind: Kind) -> bool:
    """Tell whether this is a working HDF5 file that h5nmt did not write as one of this kind."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return bool(file.attrs.get("kind") != kind.encode())
    except _MALFORMED:
        return False


class Reader:
    """A stored file, open for reading. Whatever it returns has passed its checksums.

    Args:
        path: The file.
        kind: The kind that it must be, if any.

    Attributes:
        kind: "data", "model", "state" or "export".
        version: The version of its format.
        meta: What the writer put into `Writer.meta`.
        digest: Identifies the whole content.
    """

    def __init__(self, path: Path, kind: Kind | None = None) -> None:
        self.path = path
        with interpreting(path):
            self._file, self._datasets = open_untrusted(path)
            try:
                self._read_header()
                self._check_header(kind)
            except BaseException:
                self.close()
                raise

    def _read_header(self) -> None:
        if "header" not in self._datasets:
            raise ValueError("h5nmt did not write it; for Neutron's files, see 'h5nmt convert'")
        header_bytes = self._datasets["header"][()].tobytes()
        self._checksums = self._datasets["checksums"][()]
        self.digest = _digest(header_bytes, self._checksums)
        if self._file.attrs["digest"] != self.digest.encode():
            raise ValueError("wrong digest")
        header = json.loads(header_bytes)
        self.kind: str = header["kind"]
        self.version: int = max(header["version"], int(self._file.attrs["version"]))
        self.meta: dict[str, Any] = header["meta"]
        self._arrays: dict[str, dict[str, Any]] = header["arrays"]

    def _check_header(self, kind: Kind | None) -> None:
        if kind is not None and self.kind != kind:
            if self.kind == "export":
                raise InputError(f"{self.path} is only a part of an export; give its folder")
            raise InputError(f"{self.path} is a {self.kind} file, but a {kind} file is needed here")
        if self.version > VERSIONS[self.kind]:
            raise InputError(f"{self.path} has format version {self.version}; upgrade h5nmt")
        for name, entry in self._arrays.items():
            dataset = self._datasets[name]
            if dataset.dtype != np.dtype(entry["dtype"]) or list(dataset.shape) != entry["shape"]:
                raise ValueError(f"{name} has the wrong type or shape")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    @property
    def content_digest(self) -> str:
        """Identifies the arrays alone, whatever `meta` says."""
        return hashlib.sha256(self._checksums.tobytes()).hexdigest()

    def shapes(self, prefix: str = "") -> dict[str, tuple[int, ...]]:
        """Return the shapes of the arrays whose names start with `prefix`, named without it."""
        return {
            name.removeprefix(prefix): tuple(entry["shape"])
            for name, entry in self._arrays.items()
            if name.startswith(prefix)
        }

    def read(self, name: str) -> np.ndarray:
        """Read a whole array."""
        with interpreting(self.path):
            values: np.ndarray = self._datasets[name][...]
            self._verify_blocks(name, values, first_block=0)
            return values

    def read_bytes(self, name: str) -> bytes:
        """Read what `Writer.add_bytes` stored."""
        return self.read(name).tobytes()

    def read_slice(self, name: str, start: int, stop: int) -> np.ndarray:
        """Read part of a flat array, and verify only the blocks that it touches."""
        with interpreting(self.path):
            dataset = self._datasets[name]
            block_size = BLOCK_BYTES // dataset.dtype.itemsize
            first_block = start // block_size
            offset = first_block * block_size
            values: np.ndarray = dataset[offset : math.ceil(stop / block_size) * block_size]
            self._verify_blocks(name, values, first_block)
            return values[start - offset : stop - offset]

    def verify(self) -> None:
        """Verify every array, without holding a long one in memory."""
        for name, shape in self.shapes().items():
            if len(shape) == 1:
                for start in range(0, shape[0], _VALUES_VERIFIED_AT_ONCE):
                    self.read_slice(name, start, start + _VALUES_VERIFIED_AT_ONCE)
            else:
                self.read(name)

    def _verify_blocks(self, name: str, values: np.ndarray, first_block: int) -> None:
        """Compare the checksums of `values`, which start at that block of the array `name`."""
        checksums = _block_checksums(_bytes_of(values))
        start = self._arrays[name]["block"] + first_block
        if checksums != self._checksums[start : start + len(checksums)].tolist():
            raise ValueError(f"wrong checksum in {name}")
