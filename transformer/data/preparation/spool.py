"""Scratch files, called *spools*, through which a corpus larger than memory is read and sorted."""

import copy
from collections.abc import Iterator, Sequence
from itertools import compress, islice, pairwise
from pathlib import Path

import numpy as np

from ...corpus.parallel import Block
from ..buckets import token_blocks
from ..sequences import Sequences, offsets_of

BLOCK_LINES = 10_000
BLOCK_CHARACTERS = 1 << 21  # of all sides together
WINDOW_TOKENS = 1 << 25  # held in memory at once while sorting
_LINES_PER_STEP = 16  # by which a block grows between looks at its size


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)


class TextSpool:
    """The normalised text of one corpus, whose own files may be pipes that can be read only once.

    Args:
        stem: The path of its files, without a suffix.
        sides: The number of sides.
    """

    def __init__(self, stem: Path, sides: int) -> None:
        self.paths = [stem.with_suffix(f".{side}.txt") for side in range(sides)]
        self._numbers_path = stem.with_suffix(".lines")

    def append(self, encoded_sides: list[bytes], line_numbers: Sequence[int]) -> None:
        """Add some examples.

        Args:
            encoded_sides: For each side, its texts as `join_texts` gives them, and a line feed.
            line_numbers: The line of the corpus's file on which each example starts.
        """
        _append(self._numbers_path, np.asarray(line_numbers, np.uint32).tobytes())
        for path, data in zip(self.paths, encoded_sides, strict=True):
            _append(path, data)

    def reversed(self) -> "TextSpool":
        """Return a view of the same files, with the sides in the opposite order."""
        view = copy.copy(self)
        view.paths = self.paths[::-1]
        return view

    def line_numbers(self) -> np.ndarray:
        """Read the line of the corpus's file on which each example starts."""
        return np.fromfile(self._numbers_path, np.uint32)

    def size(self, side: int) -> int:
        """Count the bytes of one side."""
        return self.paths[side].stat().st_size

    def lines(self, side: int, wanted: np.ndarray) -> Iterator[str]:
        """Yield the texts of one side at which the mask `wanted` is true."""
        with self.paths[side].open(encoding="utf-8", newline="\n") as file:
            for line in compress(file, wanted.tobytes()):
                yield line[:-1].replace("\r", "\n")  # as `split_texts` does

    def blocks(self, wanted: np.ndarray) -> Iterator[Block]:
        """Yield all sides of the examples at which `wanted` is true, in blocks of bounded size."""
        readers = [self.lines(side, wanted) for side in range(len(self.paths))]
        block: Block = [[] for _ in readers]
        characters = 0
        for _ in range(0, np.count_nonzero(wanted), _LINES_PER_STEP):
            for texts, reader in zip(block, readers, strict=True):
                new_texts = list(islice(reader, _LINES_PER_STEP))
                texts += new_texts
                characters += sum(map(len, new_texts))
            if characters >= BLOCK_CHARACTERS or len(block[0]) >= BLOCK_LINES:
                yield block
                block = [[] for _ in readers]
                characters = 0
        if block[0]:
            yield block

    def delete(self) -> None:
        """Free the disk space of the text. The line numbers stay."""
        for path in self.paths:
            path.unlink()


class TokenSpool:
    """The encoded examples of one side, in the order in which they came.

    Args:
        path: Its file.
        vocabulary_size: Decides how wide a stored id is.
    """

    def __init__(self, path: Path, vocabulary_size: int) -> None:
        self.path = path
        self.dtype = np.dtype(np.uint16 if vocabulary_size <= 1 << 16 else np.uint32)
        self._lengths: list[np.ndarray] = []

    def append(self, sequences: Sequences) -> None:
        """Add some examples."""
        _append(self.path, sequences.tokens.astype(self.dtype).tobytes())
        self._lengths.append(sequences.lengths)

    @property
    def lengths(self) -> np.ndarray:
        """The tokens of each example."""
        if len(self._lengths) > 1:
            self._lengths = [np.concatenate(self._lengths)]
        return self._lengths[0]

    def drain(self, order: np.ndarray) -> Iterator[np.ndarray]:
        """Yield all tokens in chunks, with the examples in `order`, and delete the spool.

        This is an external sort. The new order is cut into *windows* that fit in memory. One pass
        copies each example into its window's file, and each window is then sorted on its own.
        """
        lengths = self.lengths
        first_tokens = np.arange(0, lengths.sum(), WINDOW_TOKENS)
        window_starts = np.searchsorted(offsets_of(lengths[order]), first_tokens)
        bounds = np.unique([*window_starts, len(order)])
        windows = [order[start:stop] for start, stop in pairwise(bounds)]
        paths = self._split_into_windows(windows)
        for path, window in zip(paths, windows, strict=True):
            members = np.sort(window)  # as its file has them
            examples = Sequences(np.fromfile(path, self.dtype), lengths[members])
            path.unlink()
            rows = np.searchsorted(members, window)
            for block in token_blocks(examples.lengths[rows]):
                yield examples.take(rows[block]).tokens

    def _split_into_windows(self, windows: list[np.ndarray]) -> list[Path]:
        """Replace the spool's file by one for the examples of each window, and return those."""
        lengths = self.lengths
        paths = [self.path.with_suffix(f".window{index}") for index in range(len(windows))]
        window_of_example = np.empty(len(lengths), np.int32)
        for index, window in enumerate(windows):
            window_of_example[window] = index
        with self.path.open("rb") as file:
            for block in token_blocks(lengths):
                data = file.read(int(lengths[block].sum()) * self.dtype.itemsize)
                examples = Sequences(np.frombuffer(data, self.dtype), lengths[block])
                for index in np.unique(window_of_example[block]):
                    rows = np.flatnonzero(window_of_example[block] == index)
                    _append(paths[index], examples.take(rows).tokens.tobytes())
        self.path.unlink()
        return paths
