"""Reading a data set, one batch at a time."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..corpus.parallel import Block
from ..errors import InputError
from ..memory.entries import Entries
from ..storage.hdf5 import Reader, interpreting
from ..storage.staging import finish_commit
from ..vocabulary.base import Vocabularies
from .buckets import cut_batches
from .preparation.spool import token_blocks
from .sequences import Sequences, offsets_of


def split_files(folder: Path) -> list[Path]:
    paths = folder.glob("*.h5")
    return sorted(path for path in paths if re.fullmatch(r"train|(dev|test)\d*", path.stem))


def task_of_data(folder: Path) -> str:
    """At a glance. What is wrong with a folder is for `DataSet` to say."""
    with suppress(InputError), Reader(folder / "train.h5", "data") as file:
        return str(file.meta.get("task", "generation"))
    return "generation"


class Split:
    """One file of a data set. Only a few numbers per batch stay in memory."""

    def __init__(self, file: Reader, vocabularies: Vocabularies, batch_tokens: int | None) -> None:
        self.file, self.vocabularies = file, vocabularies
        self.name, self.meta = file.path.stem, file.meta
        with interpreting(file.path):
            self.tag: str = self.meta["corpora"][0]["tag"]
            self.longest: list[int] = self.meta["longest"]
            self._sizes = [corpus["examples"] for corpus in self.meta["corpora"]]
            lengths = [self.lengths(side) for side in range(len(vocabularies.sides))]
            if min(side.min() for side in lengths) < 1:
                raise ValueError("an example has no tokens")
            if batch_tokens in (None, self.meta["batch_tokens"]):
                self._bounds = file.read("batches")
            else:
                self._bounds = cut_batches(lengths, batch_tokens or 0, self._sizes)
            self._offsets = [offsets_of(side)[self._bounds] for side in lengths]
            for side, offsets in enumerate(self._offsets):
                if (offsets[-1],) != file.shapes("tokens/")[str(side)]:
                    raise ValueError("its lengths do not match its tokens")
        self.tokens = np.diff(self._offsets)  # (sides, batches), without padding
        self.target_tokens = self.tokens[-1]
        self.examples = np.diff(self._bounds)  # of each batch
        # The first batch of each corpus, and then the number of batches.
        self.corpus_bounds = np.searchsorted(self._bounds, np.cumsum([0, *self._sizes]))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def batch(self, index: int) -> list[Sequences]:
        first, last = self._bounds[index : index + 2].tolist()
        sides = []
        for side, vocabulary in enumerate(self.vocabularies.sides):
            start, stop = self._offsets[side][index : index + 2].tolist()
            tokens = self.file.read_slice(f"tokens/{side}", start, stop)
            with interpreting(self.file.path):
                if tokens.min() < 0 or tokens.max() >= len(vocabulary):
                    raise ValueError("a token is not in its vocabulary")
            sides.append(Sequences(tokens, self.file.read_slice(f"lengths/{side}", first, last)))
        return sides

    def rows(self, index: int) -> range:
        """The examples of a batch, by their places in the file."""
        return range(*self._bounds[index : index + 2].tolist())

    def text_order(self) -> np.ndarray:
        """The places of the examples, in the order of the corpora and their lines."""
        corpora = np.repeat(np.arange(len(self._sizes)), self._sizes)
        return np.lexsort([self.file.read("lines"), corpora])

    def entries_of_examples(self) -> np.ndarray:
        """The number of each example in the order of the text, which a memory keeps too."""
        return np.argsort(self.text_order())

    def lengths(self, side: int) -> np.ndarray:
        return self.file.read(f"lengths/{side}")

    def text(self) -> Block:
        """A dev or test set as it was written: the sources, then the references."""
        with interpreting(self.file.path):
            names = [f"text/{side}" for side in range(self.meta["texts"])]
            return [self.file.read_bytes(name).decode().split("\n") for name in names]

    def decoded(self) -> Iterator[Block]:
        """The stored examples as text, in the order of the corpora and their lines."""
        read, order = self.file.read, self.text_order()
        sides = [
            (vocabulary, Sequences(read(f"tokens/{side}"), read(f"lengths/{side}")))
            for side, vocabulary in enumerate(self.vocabularies.sides)
        ]
        for block in token_blocks(np.sum([side.lengths for _, side in sides], 0)[order]):
            rows = order[block]
            yield [
                vocabulary.decode(
                    [
                        ids[: len(ids) - (ids[-1] == vocabulary.end)]
                        for ids in side.take(rows).to_lists()
                    ]
                )
                for vocabulary, side in sides
            ]


class DataSet:
    """A folder that `prepare` or `convert` wrote. `batch_tokens` cuts its batches anew."""

    def __init__(self, folder: Path, batch_tokens: int | None = None) -> None:
        self.folder = folder
        finish_commit(folder)
        if not (folder / "train.h5").is_file():
            raise InputError(f"{folder} has no train.h5; give the --out folder of 'h5nmt prepare'")
        with ExitStack() as files:
            first = files.enter_context(Reader(folder / "train.h5", "data"))
            with interpreting(first.path):
                tags = sorted({corpus["tag"] for corpus in first.meta["corpora"]})
            self.vocabularies = replace(Vocabularies.read(first), tags=tuple(tags))
            self.train = Split(first, self.vocabularies, batch_tokens)
            self.splits = {"train": self.train}
            with interpreting(first.path):
                self.target_lang: str | None = first.meta["target_lang"]
                self.task: str = first.meta.get("task", "generation")
                present = {path.stem: path for path in split_files(folder)}
                for name in first.meta["splits"][1:]:
                    if name not in present:
                        raise InputError(f"{folder} lacks {name}.h5; restore it, or prepare again")
                    file = files.enter_context(Reader(present[name], "data"))
                    if any(file.meta[key] != first.meta[key] for key in ("recipe", "vocabularies")):
                        raise InputError(
                            f"{file.path} belongs to another data set or vocabulary than "
                            f"{first.path}; prepare all splits with one command"
                        )
                    self.splits[name] = Split(file, self.vocabularies, batch_tokens)
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    @cached_property
    def memory(self) -> Entries | None:
        return Entries.read(self.train.file)

    def held_out(self, kind: str) -> list[Split]:
        """All the `dev` or all the `test` sets."""
        return [split for name, split in self.splits.items() if name.startswith(kind)]

    def identity(self) -> dict[str, Any]:
        """What must stay the same for a run to resume."""
        splits = [self.train, *self.held_out("dev")]
        digests = {f"{split.name}.h5": split.file.content_digest[:16] for split in splits}
        return digests | {"target language": self.target_lang}
