"""The text that the teacher translates, in *parts*: the data set's sources, and monolingual text.

A part is what a kill can lose. Where parts end depends on the text alone, so a distillation that
is resumed gives the teacher the same batches as one that never stopped.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ..corpus.options import ReadOptions
from ..corpus.reading import Shape, read_corpus
from ..corpus.streams import display_name
from ..data.dataset import DataSet, StoredCorpus
from ..data.preparation.spool import TextSpool
from ..data.sequences import Sequences
from ..errors import InputError
from ..log import WarningCounter
from ..text.lines import is_blank
from ..text.sentences import sentences
from ..text.whitespace import join_texts

PART_LINES = 1_000
MAX_MONO_TOKENS = 256  # as in `prepare`, unless the data set has longer sources


@dataclass(frozen=True)
class Part:
    """Some sources of one corpus."""

    texts: list[str]  # without a source prefix or a tag
    ids: Sequences  # as the student reads them
    lines: np.ndarray  # the place of each in its corpus, from 1
    references: Sequences | None


class TrainingCorpus:
    """One of the corpora of a data set's training split."""

    def __init__(self, data: DataSet, index: int) -> None:
        self._data = data
        self._batches = range(*data.train.corpus_bounds[index : index + 2].tolist())
        self.facts = data.train.corpora[index]
        self.size: int = data.train.meta["corpora"][index]["examples"]

    def parts(self) -> Iterator[Part]:
        """Yield the examples in their stored order, in which neighbours are of like length."""
        split = self._data.train
        lines = split.file.read("lines")
        first = self._batches.start
        for index in self._batches:
            rows = slice(split.rows(first).start, split.rows(index).stop)
            if rows.stop - rows.start >= PART_LINES or index == self._batches[-1]:
                batches = map(split.batch, range(first, index + 1))
                sources, references = map(Sequences.joined, zip(*batches, strict=True))
                yield Part(self._texts(sources), sources, lines[rows], references)
                first = index + 1

    def _texts(self, sources: Sequences) -> list[str]:
        vocabularies = self._data.vocabularies.with_language_tag(self.facts.language_tag)
        ((empty_source,),) = vocabularies.encode([[""]], self.facts.tag)
        rows = [ids[:-1] for ids in [empty_source, *sources.to_lists()]]
        prefix_and_tags, *texts = vocabularies.sources[0].decode(rows)
        return [text.removeprefix(prefix_and_tags).strip(" ") for text in texts]


class MonoCorpus:
    """A file of text in the source language. It is read once, so it may be a pipe.

    Args:
        path: The file.
        data: The data set that it adds to.
        spool: Where its text is kept meanwhile, as a path without a suffix.

    Attributes:
        facts: Its tags and languages.
        size: The number of its sources.
        digest: Identifies them.
    """

    def __init__(self, path: str, data: DataSet, spool: Path) -> None:
        self.facts = _facts_for_mono(data)
        self.size = 0
        self.digest = ""
        self._path = path
        self._data = data
        self._spool = TextSpool(spool, sides=1)

    def read(self, reading: ReadOptions, split_sentences: bool) -> None:
        """Read the file, and leave out what is blank, is too long, or is in a dev or test set."""
        data = self._data
        normalize = data.vocabularies.whitespace.normalize_source
        most_tokens = max(MAX_MONO_TOKENS, data.train.longest[0])

        def cut(text: str) -> list[str]:
            if not split_sentences or "\n" in text:
                return [text]
            return sentences(text, reading.source_lang)

        held_out_sets = [*data.held_out("dev"), *data.held_out("test")]
        held_out = {text for split in held_out_sets for text in split.text()[0]}
        digest = hashlib.sha256()
        with WarningCounter(display_name(self._path)) as warnings:
            for rows in read_corpus([self._path], Shape(sources=1, targets=0), reading):
                numbered = []
                for line, text in zip(rows.lines, map(normalize, rows.sides[0]), strict=True):
                    pieces = [] if is_blank(text) else cut(text)
                    if held_out.isdisjoint([text, *pieces]):
                        numbered += [(line, piece) for piece in pieces]
                    elif pieces:
                        warnings.add("with a source of a dev or test set left out", line)
                lengths = self._encode([text for _, text in numbered]).lengths
                kept = []
                for (line, text), length in zip(numbered, lengths, strict=True):
                    if length <= most_tokens:
                        kept.append((line, text))
                    else:
                        warnings.add(f"with a source of over {most_tokens} tokens left out", line)
                if kept:
                    lines, texts = zip(*kept, strict=True)
                    stored = f"{join_texts(texts)}\n".encode()
                    self._spool.append([stored], lines)
                    digest.update(stored)
                    self.size += len(kept)
        if not self.size:
            raise InputError(
                f"{display_name(self._path)} has no line to translate; leave it out of --mono"
            )
        self.digest = digest.hexdigest()

    def parts(self) -> Iterator[Part]:
        """Yield the sources in the order of the file."""
        lines = self._spool.line_numbers()
        remaining = self._spool.lines(0, np.ones(self.size, bool))
        for start in range(0, self.size, PART_LINES):
            texts = list(islice(remaining, PART_LINES))
            yield Part(texts, self._encode(texts), lines[start : start + PART_LINES], None)

    def _encode(self, texts: list[str]) -> Sequences:
        return Sequences.from_lists(self._data.vocabularies.encode([texts], self.facts.tag)[0])


def parallel_corpora(data: DataSet) -> list[StoredCorpus]:
    """List the training corpora that have pairs. Those for denoising come after them."""
    return [corpus for corpus in data.train.corpora if not corpus.monolingual]


def _facts_for_mono(data: DataSet) -> StoredCorpus:
    """Return the tag and the direction that `translate` will give a line that names neither."""
    corpora = parallel_corpora(data)
    if len({corpus.languages for corpus in corpora}) > 1:
        raise InputError(
            f"{data.folder} has several directions, and --mono text names none; "
            "translate it with --target-lang, and add the pairs to the data"
        )
    tags = sorted({corpus.tag for corpus in corpora})
    if len(tags) > 1 and "" not in tags:
        raise InputError(
            f"each corpus of {data.folder} has a tag ({', '.join(tags)}), and --mono text has "
            "none; translate it with --tag, and add the pairs to the data"
        )
    first = corpora[0]
    return StoredCorpus(tag=tags[0], languages=first.languages, language_tag=first.language_tag)
