"""Reading a data set, one batch at a time.

A data set is a folder with one file per *split*: `train.h5`, and any dev and test sets. Its
examples are stored in bucket order, so an example's *row* in its file is not its place in the text.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from ..corpus.parallel import Block
from ..errors import InputError
from ..memory.entries import Entries
from ..storage.hdf5 import Reader, interpreting
from ..storage.staging import finish_commit
from ..text.directions import Languages
from ..text.whitespace import split_texts
from ..vocabulary.base import Vocabularies, Vocabulary
from .buckets import cut_batches, token_blocks
from .sequences import Sequences, offsets_of

_SPLIT_NAME = re.compile(r"train|(dev|test)\d*(\.\w+-[\w-]+)?")


def split_files(folder: Path) -> list[Path]:
    """List the files of a folder that are named like splits."""
    return sorted(path for path in folder.glob("*.h5") if _SPLIT_NAME.fullmatch(path.stem))


class StoredCorpus(BaseModel, frozen=True):
    """What a split records of one of its corpora, besides the number of its examples."""

    tag: str = ""  # before each first source
    languages: Languages | None = None
    language_tag: str = ""  # before each first source, and before its prefix
    monolingual: bool = False  # both sides hold the same line, and training adds the noise
    reversed: bool = False  # made from another corpus by `--both-ways`

    @property
    def target_lang(self) -> str | None:
        return self.languages[1] if self.languages else None

    def __str__(self) -> str:
        source, target = self.languages or ("?", "?")
        languages = f"monolingual {target}" if self.monolingual else f"{source}:{target}"
        return f"{languages} {self.tag}".strip()


class Split:
    """One file of a data set. Only a few numbers per batch stay in memory.

    Args:
        file: The open file.
        vocabularies: Those of the data set.
        batch_tokens: The size of a batch, if it should differ from the stored one.

    Attributes:
        corpora: In the order of their examples. Monolingual ones come last.
        tag: The tag of the first corpus, which in a dev or test set is the only one.
        languages: Its languages, if it had `--langs`.
        pairs: The number of examples that are not monolingual. They have the first rows.
        longest: For each side, the tokens of its longest example.
        tokens: (sides, batches): the tokens of each batch, without padding.
        loss_tokens: The same, but of the target's only those that the loss counts.
        target_tokens: (batches,): the last side of `loss_tokens`.
        examples: (batches,): the examples of each batch.
        corpus_bounds: The first batch of each corpus, and then the number of batches.
    """

    def __init__(self, file: Reader, vocabularies: Vocabularies, batch_tokens: int | None) -> None:
        self.file = file
        self.vocabularies = vocabularies
        self.name = file.path.stem
        self.meta = file.meta
        with interpreting(file.path):
            self.corpora = [StoredCorpus.model_validate(entry) for entry in self.meta["corpora"]]
            self.tag = self.corpora[0].tag
            self.languages = self.corpora[0].languages
            self.longest: list[int] = self.meta["longest"]
            self._corpus_sizes = [corpus["examples"] for corpus in self.meta["corpora"]]
            sizes = zip(self._corpus_sizes, self.corpora, strict=True)
            self.pairs: int = sum(size for size, corpus in sizes if not corpus.monolingual)
            lengths = [self.lengths(side) for side in range(len(vocabularies.sides))]
            if min(side.min() for side in lengths) < 1:
                raise ValueError("an example has no tokens")
            # Where each batch starts, in examples and in each side's tokens; and then the end.
            if batch_tokens is None or batch_tokens == self.meta["batch_tokens"]:
                self._row_bounds = file.read("batches")
            else:
                self._row_bounds = cut_batches(lengths, batch_tokens, self._corpus_sizes)
            self._token_bounds = [offsets_of(side)[self._row_bounds] for side in lengths]
            for side, bounds in enumerate(self._token_bounds):
                if file.shapes("tokens/")[str(side)] != (bounds[-1],):
                    raise ValueError("its lengths do not match its tokens")
            self.tokens = np.diff(self._token_bounds)
            self.loss_tokens = self.tokens.copy()
            self._has_loss_mask = bool(file.shapes("loss/"))
            if self._has_loss_mask:
                if file.shapes("loss/")["mask"] != (self.tokens[-1].sum(),):
                    raise ValueError("its loss mask does not match its tokens")
                self.loss_tokens[-1] = np.diff(offsets_of(self.loss_lengths())[self._row_bounds])
        self.target_tokens = self.loss_tokens[-1]
        self.examples = np.diff(self._row_bounds)
        self.corpus_bounds = np.searchsorted(self._row_bounds, np.cumsum([0, *self._corpus_sizes]))

    def __len__(self) -> int:
        """Count the batches."""
        return len(self._row_bounds) - 1

    def batch(self, index: int) -> list[Sequences]:
        """Read the sides of one batch."""
        rows = self.rows(index)
        sides = []
        for side, vocabulary in enumerate(self.vocabularies.sides):
            start, stop = self._token_bounds[side][index : index + 2].tolist()
            tokens = self.file.read_slice(f"tokens/{side}", start, stop)
            with interpreting(self.file.path):
                if tokens.min() < 0 or tokens.max() >= len(vocabulary):
                    raise ValueError("a token is not in its vocabulary")
            lengths = self.file.read_slice(f"lengths/{side}", rows.start, rows.stop)
            sides.append(Sequences(tokens, lengths))
        if self._has_loss_mask:
            start, stop = self._token_bounds[-1][index : index + 2].tolist()
            loss_mask = self.file.read_slice("loss/mask", start, stop).astype(bool)
            sides[-1] = replace(sides[-1], loss_mask=loss_mask)
        return sides

    def rows(self, index: int) -> range:
        """Return the rows of one batch's examples."""
        return range(*self._row_bounds[index : index + 2].tolist())

    def corpus_of(self, index: int) -> int:
        """Return the index of the corpus that one batch is from."""
        return int(self.corpus_bounds.searchsorted(index, "right")) - 1

    @cached_property
    def prefix_lengths(self) -> list[list[int]]:
        """By corpus and side, the tokens before the text: a prefix, tags or a language's code."""
        empty_example = [[""]] * len(self.vocabularies.sides)
        lengths = []
        for corpus in self.corpora:
            vocabularies = self.vocabularies.with_language_tag(corpus.language_tag)
            sides = vocabularies.encode(empty_example, corpus.tag)
            lengths.append([len(ids) - 1 for (ids,) in sides])
        return lengths

    def text_order(self) -> np.ndarray:
        """Return the rows of all examples, in the order of the corpora and their lines."""
        corpus_of_row = np.repeat(np.arange(len(self._corpus_sizes)), self._corpus_sizes)
        return np.lexsort([self.file.read("lines"), corpus_of_row])

    def entries_of_examples(self) -> np.ndarray:
        """Return each row's index in the order of the text, as `text` and a memory have it."""
        return np.argsort(self.text_order())

    def lengths(self, side: int) -> np.ndarray:
        """Read the number of tokens in each row of one side."""
        return self.file.read(f"lengths/{side}")

    def loss_lengths(self) -> np.ndarray:
        """Read the number of target tokens that the loss counts in each row."""
        return (
            self.file.read("loss/counts")
            if self._has_loss_mask
            else self.lengths(len(self.tokens) - 1)
        )

    def text(self) -> Block:
        """Read the normalised text of a dev or test set: the sources, then the references."""
        with interpreting(self.file.path):
            names = [f"text/{side}" for side in range(self.meta["texts"])]
            return [split_texts(self.file.read_bytes(name).decode()) for name in names]

    def decoded(self, pairs_only: bool = False) -> Iterator[Block]:
        """Decode the examples, in blocks, in the order of the corpora and their lines."""
        order = self.text_order()
        if pairs_only:
            order = order[: self.pairs]
        sides = [
            Sequences(self.file.read(f"tokens/{side}"), self.lengths(side))
            for side in range(len(self.vocabularies.sides))
        ]
        example_tokens = np.sum([side.lengths for side in sides], 0)
        for block in token_blocks(example_tokens[order]):
            yield [
                _decode(vocabulary, side.take(order[block]))
                for vocabulary, side in zip(self.vocabularies.sides, sides, strict=True)
            ]


def _decode(vocabulary: Vocabulary, examples: Sequences) -> list[str]:
    """Decode stored examples, which need not have an end token."""
    rows = [ids[:-1] if ids[-1] == vocabulary.end else ids for ids in examples.to_lists()]
    return vocabulary.decode(rows)


class DataSet:
    """A folder that `prepare` or `convert` wrote. Use it in a `with` statement, to close its files.

    Args:
        folder: The folder.
        batch_tokens: The size of a batch, if it should differ from the stored one.

    Attributes:
        vocabularies: Those of every split, with the tags of the training corpora.
        train: The training split.
        splits: All splits by name, `train` first.
        task: The name of the task that the data is for.
        target_lang: The language of the targets, if the user named it.
    """

    def __init__(self, folder: Path, batch_tokens: int | None = None) -> None:
        self.folder = folder
        finish_commit(folder)
        if not (folder / "train.h5").is_file():
            raise InputError(f"{folder} has no train.h5; give the --out folder of 'h5nmt prepare'")
        with ExitStack() as files:
            train_file = files.enter_context(Reader(folder / "train.h5", "data"))
            with interpreting(train_file.path):
                meta = train_file.meta
                parallel = [corpus for corpus in meta["corpora"] if not corpus.get("monolingual")]
                tags = sorted({corpus["tag"] for corpus in parallel})
                self.vocabularies = replace(Vocabularies.read(train_file), tags=tuple(tags))
                self.task: str = meta.get("task", "generation")
                self.target_lang: str | None = meta["target_lang"]
                self.train = Split(train_file, self.vocabularies, batch_tokens)
                self.splits = {"train": self.train}
                for name in meta["splits"][1:]:
                    file = self._open_held_out(name, files)
                    self.splits[name] = Split(file, self.vocabularies, batch_tokens)
            self._files = files.pop_all()

    def _open_held_out(self, name: str, files: ExitStack) -> Reader:
        """Open a dev or test file, and check that it was written with the training file."""
        paths = {path.stem: path for path in split_files(self.folder)}
        if name not in paths:
            raise InputError(f"{self.folder} lacks {name}.h5; restore it, or prepare again")
        file = files.enter_context(Reader(paths[name], "data"))
        if any(file.meta[key] != self.train.meta[key] for key in ("recipe", "vocabularies")):
            raise InputError(
                f"{file.path} belongs to another data set or vocabulary than "
                f"{self.train.file.path}; prepare all splits with one command"
            )
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    @cached_property
    def memory(self) -> Entries | None:
        """The translation memory, if the data has one."""
        return Entries.read(self.train.file)

    def held_out(self, kind: str) -> list[Split]:
        """Return all the "dev" or all the "test" sets."""
        return [split for name, split in self.splits.items() if name.startswith(kind)]

    def identity(self) -> dict[str, Any]:
        """Return what must stay the same for a run to resume."""
        splits = [self.train, *self.held_out("dev")]
        digests = {f"{split.name}.h5": split.file.content_digest[:16] for split in splits}
        return digests | {"target language": self.target_lang}
