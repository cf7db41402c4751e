"""Writing one split of a data set: its examples in bucket order, and their batches."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ...corpus.parallel import Block
from ...log import progress_bar
from ...storage import hdf5
from ...text.whitespace import join_texts
from ...vocabulary.base import Vocabularies
from ..buckets import bucket_order, cut_batches, padding_share
from ..dataset import StoredCorpus
from ..sequences import Sequences
from .spool import TokenSpool

DEFAULT_BATCH_TOKENS = 512


class Attachment(Protocol):
    """Further data about a split's examples, such as their matches in a memory."""

    def added_source_tokens(self) -> np.ndarray:
        """Estimate the tokens that training will add to each example's first source."""

    def write(self, file: hdf5.Writer, order: np.ndarray) -> None:
        """Store the data. Row i of the file is the example that was added as number `order[i]`."""


class SplitWriter:
    """Collects encoded examples on disk, and then writes them sorted by length.

    Args:
        scratch: The folder for the spools.
        name: The name of the split.
        vocabularies: Those of the data set.
        by_source: Whether to sort by the first source alone, as suits targets that are labels.
    """

    def __init__(
        self, scratch: Path, name: str, vocabularies: Vocabularies, by_source: bool = False
    ) -> None:
        self.name = name
        self.vocabularies = vocabularies
        self._sorted_sides = 1 if by_source else len(vocabularies.sides)
        self._spools = [
            TokenSpool(scratch / f"{name}-{side}.tokens", len(vocabulary))
            for side, vocabulary in enumerate(vocabularies.sides)
        ]
        self._numbers: list[np.ndarray] = []
        self._corpora: list[dict[str, Any]] = []

    def begin_corpus(self, facts: StoredCorpus | None = None) -> None:
        """Start the corpus to which the next examples belong."""
        facts = facts or StoredCorpus()
        stored = facts.model_dump(mode="json", exclude_defaults=True)
        self._corpora.append({"examples": 0, "tag": facts.tag} | stored)

    def add(self, sides: Sequence[Sequences], numbers: np.ndarray) -> None:
        """Add encoded examples. `numbers` has the place of each in its corpus, from 1."""
        for spool, side in zip(self._spools, sides, strict=True):
            spool.append(side)
        self._numbers.append(numbers.astype(np.uint32))
        self._corpora[-1]["examples"] += len(numbers)

    def write(
        self,
        folder: Path,
        meta: dict[str, Any],
        batch_tokens: int,
        seed: int,
        text: Block,
        attachment: Attachment | None = None,
    ) -> None:
        """Write the split's file.

        Args:
            folder: Where it goes.
            meta: What its header says, besides the statistics of its examples.
            batch_tokens: The most target tokens of a batch.
            seed: Orders the examples of equal length.
            text: For a dev or test set, its sources and references; otherwise empty.
            attachment: Further data about the examples.
        """
        order = self._bucket_order(seed, attachment)
        lengths = [spool.lengths[order] for spool in self._spools]
        bounds = cut_batches(lengths, batch_tokens, self._corpus_sizes)
        tokens = [int(side.sum()) for side in lengths]
        with (
            hdf5.create(folder / f"{self.name}.h5", "data") as file,
            progress_bar(f"writing {self.name}", " tokens", total=sum(tokens)) as bar,
        ):
            file.meta |= meta | {
                "corpora": self._corpora,
                "examples": len(order),
                "tokens": tokens,
                "longest": [int(side.max()) for side in lengths],
                "batch_tokens": batch_tokens,
                "batches": len(bounds) - 1,
                "padding": padding_share(lengths[: self._sorted_sides], bounds),
                "texts": len(text),
            }
            self.vocabularies.write(file)
            file.add("batches", bounds)
            file.add("lines", np.concatenate(self._numbers)[order])
            for side, spool in enumerate(self._spools):
                file.add(f"lengths/{side}", lengths[side])
                file.add_chunks(f"tokens/{side}", spool.dtype, tokens[side], spool.drain(order))
                bar.update(tokens[side])
            for side, texts in enumerate(text):
                file.add_bytes(f"text/{side}", join_texts(texts).encode())
            if attachment:
                attachment.write(file, order)

    @property
    def _corpus_sizes(self) -> list[int]:
        return [corpus["examples"] for corpus in self._corpora]

    def _bucket_order(self, seed: int, attachment: Attachment | None) -> np.ndarray:
        """Return the order that sorts the examples of each corpus by length."""
        lengths = [spool.lengths for spool in self._spools[: self._sorted_sides]]
        if attachment:  # without its tokens, half of a batch would turn out to be padding
            lengths[0] = lengths[0] + attachment.added_source_tokens()
        orders = []
        start = 0
        for size in self._corpus_sizes:
            corpus_lengths = [side[start : start + size] for side in lengths]
            orders.append(start + bucket_order(corpus_lengths, seed))
            start += size
        return np.concatenate(orders)
