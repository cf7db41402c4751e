"""Writing a data set: a folder with one file per split."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...corpus.parallel import Block
from ...errors import InputError
from ...log import progress_bar
from ...memory.entries import Entries
from ...memory.matches import MatchTable
from ...storage import hdf5
from ...storage.hdf5 import Reader
from ...storage.staging import staging
from ...vocabulary.base import Vocabularies
from ..buckets import bucket_order, cut_batches, padding_share
from ..dataset import split_files
from ..sequences import Sequences, offsets_of
from .spool import TokenSpool

DEFAULT_BATCH_TOKENS = 512
DROPPED_FILE, DROPPED_HEADER = "dropped.tsv", "corpus\tline\treason\n"


def split_names(kind: str, count: int) -> list[str]:
    """`dev`, `dev2`, `dev3` and so on."""
    return [f"{kind}{number if number > 1 else ''}" for number in range(1, count + 1)]


class SplitWriter:
    """Collects encoded examples on disk, then writes them in bucket order.

    That goes by the target first, or `by_source` where the targets cost next to nothing.
    """

    def __init__(
        self, scratch: Path, name: str, vocabularies: Vocabularies, by_source: bool = False
    ) -> None:
        self.name, self.vocabularies, self.by_source = name, vocabularies, by_source
        self._spools = [
            TokenSpool(scratch / f"{name}-{side}.tokens", len(vocabulary))
            for side, vocabulary in enumerate(vocabularies.sides)
        ]
        self._lines: list[np.ndarray] = []
        self._corpora: list[dict[str, Any]] = []

    def begin_corpus(self, tag: str = "") -> None:
        self._corpora.append({"examples": 0, "tag": tag})

    def add(self, sides: Sequence[Sequences], line_numbers: np.ndarray) -> None:
        for spool, side in zip(self._spools, sides, strict=True):
            spool.append(side)
        self._lines.append(line_numbers.astype(np.uint32))
        self._corpora[-1]["examples"] += len(line_numbers)

    def write(
        self,
        folder: Path,
        shared: dict[str, Any],
        batch_tokens: int,
        seed: int,
        text: Block,
        memory: Entries | None = None,
    ) -> None:
        """`shared` is the same in each file of a data set; `text` is kept for dev and test sets.

        A `memory` starts with the examples, in the order in which they came.
        """
        sizes = [corpus["examples"] for corpus in self._corpora]
        keys = [spool.lengths for spool in (self._spools[:1] if self.by_source else self._spools)]
        if memory:
            matches = MatchTable.fuzzy(memory, sum(sizes))
            keys[0] = keys[0] + matches.added_tokens(memory)  # or half a batch would be padding
        order = np.concatenate(
            [
                at + bucket_order([side[at : at + size] for side in keys], seed)
                for at, size in zip(offsets_of(np.array(sizes)), sizes, strict=False)
            ]
        )
        lengths = [spool.lengths[order] for spool in self._spools]
        bounds = cut_batches(lengths, batch_tokens, sizes)
        tokens = [int(side.sum()) for side in lengths]
        with (
            hdf5.create(folder / f"{self.name}.h5", "data") as file,
            progress_bar(f"writing {self.name}", " tokens", total=sum(tokens)) as bar,
        ):
            file.meta |= shared | {
                "corpora": self._corpora,
                "examples": len(order),
                "tokens": tokens,
                "longest": [int(side.max()) for side in lengths],
                "batch_tokens": batch_tokens,
                "batches": len(bounds) - 1,
                "padding": padding_share(lengths[: len(keys)], bounds),
                "texts": len(text),
            }
            self.vocabularies.write(file)
            file.add("batches", bounds)
            file.add("lines", np.concatenate(self._lines)[order])
            for side, spool in enumerate(self._spools):
                file.add(f"lengths/{side}", lengths[side])
                file.add_chunks(f"tokens/{side}", spool.dtype, tokens[side], spool.drain(order))
                bar.update(tokens[side])
            for side, lines in enumerate(text):
                file.add_bytes(f"text/{side}", "\n".join(lines).encode())
            if memory:
                memory.write(file)
                matches.take(order).write(file)


class Destination:
    """Where a new data set is built, beside what the folder may already hold."""

    def __init__(self, folder: Path, stage: Path, force: bool) -> None:
        self.folder, self.stage, self.force = folder, stage, force
        self.scratch = stage / "scratch"

    @property
    def keeps_data(self) -> bool:
        """Whether the folder holds data that may not be replaced."""
        return not self.force and bool(split_files(self.folder))

    def recorded_defaults(self) -> dict[str, Any] | None:
        """The defaults of `prepare` when the folder's data was written, if it says."""
        with suppress(InputError), Reader(self.folder / "train.h5", "data") as file:
            defaults = file.meta.get("defaults")
            return defaults if isinstance(defaults, dict) else None
        return None

    def is_up_to_date(self, recipe: str, splits: Sequence[str]) -> bool:
        """Whether the folder holds this recipe's data, undamaged. Other data needs `force`."""
        if not self.keeps_data:
            return False
        try:
            for split in splits:
                with Reader(self.folder / f"{split}.h5", "data") as file:
                    if file.meta["recipe"] != recipe:
                        raise InputError("made from other text or with other flags")
                    file.verify()
        except InputError as error:
            raise InputError(
                f"{self.folder} holds other data ({error}); "
                "add --force to replace it, or choose another --out"
            ) from None
        return True


@contextmanager
def destination(folder: Path, force: bool) -> Iterator[Destination]:
    """The files written to `stage` replace the folder's data set if the block succeeds."""
    for path in split_files(folder):
        if hdf5.is_foreign(path, "data"):
            raise InputError(f"{path} is not h5nmt's data, and would be lost; choose another --out")
    report = folder / DROPPED_FILE
    with suppress(OSError), report.open(encoding="utf-8", errors="replace") as file:
        if file.readline(len(DROPPED_HEADER)) != DROPPED_HEADER:
            raise InputError(f"{report} is not h5nmt's, and would be lost; choose another --out")
    with staging(folder) as stage:
        target = Destination(folder, stage, force)
        target.scratch.mkdir()
        yield target
        shutil.rmtree(target.scratch)
        written = {path.name for path in split_files(stage)}
    for path in split_files(folder):
        if written and path.name not in written:
            path.unlink(missing_ok=True)
