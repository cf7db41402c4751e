"""Scratch files, through which a corpus larger than memory is read again and reordered."""

from collections.abc import Iterator, Sequence
from itertools import compress, islice, pairwise
from pathlib import Path

import numpy as np

from ...corpus.parallel import Block
from ..sequences import Sequences, offsets_of

BLOCK_LINES = 10_000
BLOCK_CHARACTERS = 1 << 21  # of all sides together
BLOCK_TOKENS = 1 << 19
_STEP_LINES = 16  # by which a block grows between looks at its size
WINDOW_TOKENS = 1 << 25  # held in memory at once while reordering


def token_blocks(lengths: np.ndarray) -> Iterator[slice]:
    """Cut examples into runs of at most `BLOCK_LINES`, and of about `BLOCK_TOKENS` at most."""
    start = 0
    while start < len(lengths):
        ends = np.cumsum(lengths[start : start + BLOCK_LINES])
        stop = start + max(1, int(np.searchsorted(ends, BLOCK_TOKENS, "right")))
        yield slice(start, stop)
        start = stop


class TextSpool:
    """The normalised lines of one corpus. Its files may be pipes, which can be read only once."""

    def __init__(self, stem: Path, sides: int) -> None:
        self.paths = [stem.with_suffix(f".{side}.txt") for side in range(sides)]
        self.numbers_path = stem.with_suffix(".lines")  # where each row is in the corpus's file

    def append(self, encoded_sides: list[bytes], line_numbers: Sequence[int]) -> None:
        with self.numbers_path.open("ab") as file:
            file.write(np.asarray(line_numbers, np.uint32).tobytes())
        for path, data in zip(self.paths, encoded_sides, strict=True):
            with path.open("ab") as file:
                file.write(data)

    def lines(self, side: int, wanted: np.ndarray) -> Iterator[str]:
        """The lines of one side at which the mask `wanted` is true."""
        with self.paths[side].open(encoding="utf-8", newline="\n") as file:
            for line in compress(file, wanted.tobytes()):
                yield line[:-1]

    def blocks(self, wanted: np.ndarray) -> Iterator[Block]:
        sides = [self.lines(side, wanted) for side in range(len(self.paths))]
        block: Block = [[] for _ in sides]
        size = 0
        while (step := [list(islice(side, _STEP_LINES)) for side in sides])[0]:
            for lines, more in zip(block, step, strict=True):
                lines += more
                size += sum(map(len, more))
            if size >= BLOCK_CHARACTERS or len(block[0]) >= BLOCK_LINES:
                yield block
                block, size = [[] for _ in sides], 0
        if block[0]:
            yield block

    def delete(self) -> None:
        for path in self.paths:
            path.unlink()


class TokenSpool:
    """The encoded examples of one side, in the order in which they came."""

    def __init__(self, path: Path, vocabulary_size: int) -> None:
        self.path = path
        self.dtype = np.dtype(np.uint16 if vocabulary_size <= 1 << 16 else np.uint32)
        self._lengths: list[np.ndarray] = []

    def append(self, sequences: Sequences) -> None:
        self._write(self.path, sequences.tokens.astype(self.dtype))
        self._lengths.append(sequences.lengths)

    @property
    def lengths(self) -> np.ndarray:
        if len(self._lengths) > 1:
            self._lengths = [np.concatenate(self._lengths)]
        return self._lengths[0]

    def drain(self, order: np.ndarray) -> Iterator[np.ndarray]:
        """Yield all tokens with the examples in `order`, and delete the spool.

        One pass deals the examples into a file per window of the new order; each window is then
        sorted in memory.
        """
        lengths = self.lengths
        marks = np.arange(0, lengths.sum(), WINDOW_TOKENS)
        bounds = np.unique([*np.searchsorted(offsets_of(lengths[order]), marks), len(order)])
        paths = [self.path.with_suffix(f".window{index}") for index in range(len(bounds) - 1)]
        window_of = np.empty(len(order), np.int32)
        window_of[order] = np.repeat(np.arange(len(paths), dtype=np.int32), np.diff(bounds))

        with self.path.open("rb") as file:
            for block in token_blocks(lengths):
                data = file.read(int(lengths[block].sum()) * self.dtype.itemsize)
                examples = Sequences(np.frombuffer(data, self.dtype), lengths[block])
                for window in np.unique(window_of[block]):
                    rows = np.flatnonzero(window_of[block] == window)
                    self._write(paths[window], examples.take(rows).tokens)
        self.path.unlink()

        for path, (first, last) in zip(paths, pairwise(bounds), strict=True):
            members = np.sort(order[first:last])
            examples = Sequences(np.fromfile(path, self.dtype), lengths[members])
            path.unlink()
            rows = np.searchsorted(members, order[first:last])
            for block in token_blocks(examples.lengths[rows]):
                yield examples.take(rows[block]).tokens

    @staticmethod
    def _write(path: Path, tokens: np.ndarray) -> None:
        with path.open("ab") as file:
            file.write(tokens.tobytes())
