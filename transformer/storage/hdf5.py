"""The container of data sets, model files and states: named arrays and a JSON header.

HDF5 alone reads a zeroed or cut-off file without complaint, so every block of every array has a
checksum, and one digest covers the header and the checksums. docs/formats.md has the layout.
"""

import hashlib
import io
import json
import math
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import h5py
import numpy as np
from numpy.typing import DTypeLike

from .. import signals
from ..errors import DamagedFileError, InputError
from .atomic import replacing

Kind = Literal["data", "model", "state"]

VERSIONS = {"data": 1, "model": 1, "state": 1}
BLOCK_BYTES = 1 << 14
_MALFORMED = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError)


class _Sink(io.FileIO):
    """Keeps write errors from HDF5, which crashes on some of them; `check` raises them instead."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        view, done = memoryview(data).cast("B"), 0
        try:
            while done < len(view) and not self.error:
                done += super().write(view[done:])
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
        if self.error:
            raise self.error


def _bytes_of(values: np.ndarray) -> memoryview:
    return memoryview(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)


def _checksums(data: memoryview) -> list[int]:
    return [zlib.crc32(data[at : at + BLOCK_BYTES]) for at in range(0, len(data), BLOCK_BYTES)]


class Writer:
    """Takes arrays, and anything that JSON can hold in `meta`."""

    def __init__(self, file: h5py.File, sink: _Sink) -> None:
        self.meta: dict[str, Any] = {}
        self._file, self._sink = file, sink
        self._arrays: dict[str, dict[str, Any]] = {}
        self._sums: list[int] = []

    def _create(self, name: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> h5py.Dataset:
        self._arrays[name] = {"dtype": dtype.name, "shape": shape, "block": len(self._sums)}
        return self._file.create_dataset(name, shape, dtype)

    def add(self, name: str, values: np.ndarray) -> None:
        self._create(name, values.dtype, values.shape)[...] = values
        self._sums += _checksums(_bytes_of(values))
        self._sink.check()

    def add_bytes(self, name: str, data: bytes) -> None:
        self.add(name, np.frombuffer(data, np.uint8))

    def add_pieces(
        self, name: str, dtype: DTypeLike, size: int, pieces: Iterable[np.ndarray]
    ) -> None:
        """Write a flat array that need not fit in memory."""
        dataset = self._create(name, np.dtype(dtype), (size,))
        done, unsummed = 0, b""
        for piece in pieces:
            piece = piece.astype(dtype, casting="safe", copy=False)  # HDF5 would clamp silently
            dataset[done : done + len(piece)] = piece
            self._sink.check()
            done += len(piece)
            unsummed += piece.tobytes()
            whole = len(unsummed) - len(unsummed) % BLOCK_BYTES
            self._sums += _checksums(memoryview(unsummed)[:whole])
            unsummed = unsummed[whole:]
        self._sums += _checksums(memoryview(unsummed))
        if done != size:
            raise AssertionError(f"{name} got {done} of {size} values")

    def seal(self, kind: Kind) -> None:
        identity = {"kind": kind, "version": VERSIONS[kind]}
        header = json.dumps({**identity, "meta": self.meta, "arrays": self._arrays}).encode()
        sums = np.array(self._sums, "<u4")
        self._file["header"] = np.frombuffer(header, np.uint8)  # attributes end at 64 KB
        self._file["checksums"] = sums
        # Text of fixed length: HDF5 keeps other text in a heap that has no checksum.
        self._file.attrs["kind"] = np.bytes_(kind)
        self._file.attrs["version"] = VERSIONS[kind]
        self._file.attrs["digest"] = np.bytes_(hashlib.sha256(header + sums.tobytes()).hexdigest())


@contextmanager
def create(path: Path, kind: Kind) -> Iterator[Writer]:
    """Write a file that appears at `path` only when it is complete."""
    with signals.postponed(), replacing(path) as temporary, _Sink(temporary, "w+") as sink:
        # From version 1.10 on, HDF5's own structures have checksums.
        with h5py.File(sink, "w", libver=("v110", "v110")) as file:
            writer = Writer(file, sink)
            yield writer
            writer.seal(kind)
        sink.check()


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Report content that makes no sense as damage to the file."""
    try:
        yield
    except _MALFORMED as error:
        detail = str(error).partition("\n")[0]
        raise DamagedFileError(
            f"{path} is damaged or not the right kind of file ({detail}); "
            "restore it from a copy, or make it again"
        ) from None


def open_untrusted(path: Path, expansion: int = 1) -> tuple[h5py.File, dict[str, h5py.Dataset]]:
    """Open an HDF5 file that refers to nothing outside itself, and list its datasets.

    They may declare `expansion` times the file's size; above 1, HDF5's built-in compression is
    allowed. Other filters never are, as they load plug-ins.
    """
    try:
        with path.open("rb") as probe:
            size = os.fstat(probe.fileno()).st_size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    z = h5py.h5z
    filters = {z.FILTER_DEFLATE, z.FILTER_SHUFFLE, z.FILTER_FLETCHER32, z.FILTER_LZF}
    with interpreting(path):
        file = h5py.File(path, "r", locking=False)  # files never change in place
        try:
            links: list[tuple[bytes, int]] = []
            file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
            if any(kind != h5py.h5l.TYPE_HARD for _, kind in links):
                raise ValueError("it holds a soft or external link")
            items = {name.decode(): file[name] for name, _ in links}
            datasets = {k: item for k, item in items.items() if isinstance(item, h5py.Dataset)}
            for name, dataset in datasets.items():
                layout = dataset.id.get_create_plist()
                if layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL:
                    raise ValueError(f"{name} is stored in an external file")
                used = {layout.get_filter(index)[0] for index in range(layout.get_nfilters())}
                if dataset.dtype.kind not in "iuf" or used - (filters if expansion > 1 else set()):
                    raise ValueError(f"{name} is not an array of plain numbers")
            declared = sum(math.prod(d.shape) * d.dtype.itemsize for d in datasets.values())
            if declared > size * expansion:
                raise ValueError(f"it has {size:,} bytes but declares {declared:,}")
        except BaseException:
            file.close()
            raise
    return file, datasets


def is_foreign(path: Path, kind: Kind) -> bool:
    """Whether this is a working HDF5 file that h5nmt did not write as one of this kind."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return bool(file.attrs.get("kind") != kind.encode())
    except _MALFORMED:
        return False


class Reader:
    """A stored file. Whatever it returns has passed its checksums."""

    def __init__(self, path: Path, kind: Kind | None = None) -> None:
        self.path = path
        self._file, self._datasets = open_untrusted(path)
        try:
            with interpreting(path):
                self._read_header(kind)
        except BaseException:
            self.close()
            raise

    def _read_header(self, kind: Kind | None) -> None:
        if "header" not in self._datasets:
            raise ValueError("h5nmt did not write it; for Neutron's files, see 'h5nmt convert'")
        text, self._sums = self._datasets["header"][()].tobytes(), self._datasets["checksums"][()]
        self.digest = hashlib.sha256(text + self._sums.tobytes()).hexdigest()
        if self._file.attrs["digest"] != self.digest.encode():
            raise ValueError("wrong digest")
        header = json.loads(text)
        self.kind: str = header["kind"]
        self.version: int = max(header["version"], int(self._file.attrs["version"]))
        self.meta: dict[str, Any] = header["meta"]
        self._arrays: dict[str, dict[str, Any]] = header["arrays"]
        if kind is not None and self.kind != kind:
            raise InputError(f"{self.path} is a {self.kind} file, but a {kind} file is needed here")
        if self.version > VERSIONS[self.kind]:
            raise InputError(f"{self.path} has format version {self.version}; upgrade h5nmt")
        for name, entry in self._arrays.items():
            dataset = self._datasets[name]
            if (dataset.dtype, list(dataset.shape)) != (np.dtype(entry["dtype"]), entry["shape"]):
                raise ValueError(f"{name} has the wrong type or shape")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    @property
    def content_digest(self) -> str:
        """Identifies the arrays alone, whatever `meta` says."""
        return hashlib.sha256(self._sums.tobytes()).hexdigest()

    def shapes(self, prefix: str = "") -> dict[str, tuple[int, ...]]:
        """The arrays whose names start with `prefix`, named without it."""
        names = (name for name in self._arrays if name.startswith(prefix))
        return {name.removeprefix(prefix): tuple(self._arrays[name]["shape"]) for name in names}

    def read(self, name: str) -> np.ndarray:
        with interpreting(self.path):
            return self._verified(name, self._datasets[name][...], 0)

    def read_bytes(self, name: str) -> bytes:
        return self.read(name).tobytes()

    def read_slice(self, name: str, start: int, stop: int) -> np.ndarray:
        """Read part of a flat array, verifying only the blocks that it touches."""
        with interpreting(self.path):
            dataset = self._datasets[name]
            step = BLOCK_BYTES // dataset.dtype.itemsize
            first, last = start // step, -(-stop // step)
            values = self._verified(name, dataset[first * step : last * step], first)
            return values[start - first * step : stop - first * step]

    def verify(self) -> None:
        step = 1 << 22
        for name, shape in self.shapes().items():
            if len(shape) != 1:
                self.read(name)
                continue
            for start in range(0, shape[0], step):
                self.read_slice(name, start, start + step)

    def _verified(self, name: str, values: np.ndarray, first_block: int) -> np.ndarray:
        sums = _checksums(_bytes_of(values))
        at = self._arrays[name]["block"] + first_block
        if sums != self._sums[at : at + len(sums)].tolist():
            raise ValueError(f"wrong checksum in {name}")
        return values
