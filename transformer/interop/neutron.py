"""Reading Neutron's HDF5 batches and vocabulary files. docs/data.md describes their layout."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..corpus.parallel import Block
from ..corpus.streams import TextFile
from ..data.preparation.writer import DEFAULT_BATCH_TOKENS, SplitWriter, destination
from ..data.sequences import Sequences
from ..errors import InputError
from ..log import log
from ..storage.hdf5 import interpreting
from ..storage.untrusted import open_untrusted
from ..text.lines import normalize
from ..vocabulary.base import Vocabularies
from ..vocabulary.words import SPECIALS, WordVocabulary

PAD, START, END = 0, 1, 2
FIRST_FREE_ID = 3  # the unknown token's, or the first word's in files that were built without one
UNKNOWN = "<unk>"
ALWAYS_KNOWN = ("<pad>", "<sos>", "<eos>")
MOST_COMPRESSION = 1000  # about what gzip can reach


def convert(
    files: Mapping[str, Path],
    vocabulary_files: Sequence[str],
    out: Path,
    batch_tokens: int | None = None,
    target_lang: str | None = None,
    force: bool = False,
) -> None:
    """Write the data set `out` from a Neutron file for `train`, and perhaps one for `dev`."""
    batch_tokens = batch_tokens or DEFAULT_BATCH_TOKENS
    source, target = _vocabularies(files["train"], *map(_read_counts, vocabulary_files))
    source = target if source.pieces == target.pieces else source
    recipe = hashlib.sha256(json.dumps([source.pieces, target.pieces, batch_tokens]).encode())
    recipe.update(repr(target_lang).encode())
    with destination(out, force) as place:
        writers: dict[str, SplitWriter] = {}
        texts: dict[str, Block] = {}
        vocabularies = None
        for name, path in files.items():
            count = 0
            for sides in _read_batches(path, source, target):
                vocabularies = vocabularies or Vocabularies((source, *[target] * (len(sides) - 1)))
                if len(sides) != len(vocabularies.sides):
                    raise InputError(f"only one of {files['train']} and {path} has an 'mt' side")
                if not count:
                    writers[name] = SplitWriter(place.scratch, name, vocabularies)
                    writers[name].begin_corpus()
                    texts[name] = [] if name == "train" else [[] for _ in sides]
                writers[name].add(sides, np.arange(len(sides[0])) + count + 1)
                count += len(sides[0])
                for side in sides:
                    recipe.update(name.encode() + side.tokens.tobytes())
                # Neutron's files hold no text, so the references have to be rebuilt from ids.
                for lines, side, words in zip(texts[name], sides, vocabularies.sides, strict=False):
                    lines += words.decode([ids[:-1] for ids in side.to_lists()])
            if not count:
                raise InputError(f"{path} holds no batches")
        if place.is_up_to_date(recipe.hexdigest(), list(files)):
            log.info(f"{out} is up to date")
            return
        shared = {"recipe": recipe.hexdigest(), "splits": list(files), "target_lang": target_lang}
        for name, writer in writers.items():
            writer.write(place.stage, shared | {"dropped": {}}, batch_tokens, 1, texts[name])


def _read_counts(path: str) -> dict[str, int]:
    """The words in file order. As in Neutron, one that is already known takes no second place."""
    # Not by `read_lines`: all the words seen once share a line, which can be any length.
    lines = TextFile(path).read().split("\n")
    counts: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        fields = line.split()
        if fields and not fields[0].isdecimal():
            raise InputError(
                f"{path}, line {number}: a Neutron vocabulary line starts with a count"
            )
        for word in fields[1:]:
            if word not in ALWAYS_KNOWN:
                counts.setdefault(word, int(fields[0]))
    return counts


def _vocabularies(train: Path, *listed: dict[str, int]) -> list[WordVocabulary]:
    """A literal <unk> takes no id, unless the files were built without an unknown token.

    `nword` is the same either way, so the listed counts are held against the ids in `train`.
    """

    def vocabulary(words: Iterable[str]) -> WordVocabulary:
        return WordVocabulary.from_words([normalize(word) or word for word in words])

    usual = [vocabulary(word for word in counts if word != UNKNOWN) for counts in listed]
    if not any(UNKNOWN in counts for counts in listed):
        return usual
    seen = [np.zeros(len(each), np.int64) for each in usual]
    for sides in _read_batches(train, *usual):
        for found, side in zip(seen, (sides[0], sides[-1]), strict=True):
            np.add.at(found, side.tokens, 1)
    if listed[0] == listed[1]:  # a shared vocabulary counts both sides
        seen = [seen[0] + seen[1]] * 2
    misfit_as_usual = misfit_as_word = 0.0
    for counts, found in zip(listed, seen, strict=True):
        if UNKNOWN in counts:
            expected, at = np.log1p(list(counts.values())), list(counts).index(UNKNOWN)
            expected, observed = np.delete(expected, at), np.log1p(found[FIRST_FREE_ID:])
            misfit_as_usual += np.abs(observed[1:] - expected).sum()
            misfit_as_word += np.abs(np.delete(observed, at) - expected).sum()
    if misfit_as_usual <= misfit_as_word:
        log.info(f"the vocabulary lists {UNKNOWN}, which is read as the unknown token")
        return usual
    log.info(f"the vocabulary lists {UNKNOWN}, which by its count is a word like any other")
    return [vocabulary(counts) for counts in listed]


def _read_batches(
    path: Path, source: WordVocabulary, target: WordVocabulary
) -> Iterator[list[Sequences]]:
    with interpreting(path):
        file, datasets = open_untrusted(path, MOST_COMPRESSION)
    with file:
        if not {"ndata", "nword"} <= datasets.keys():
            raise InputError(f"{path} has no 'ndata' and 'nword', so Neutron did not write it")
        with interpreting(path):
            batches, sizes = int(datasets["ndata"][0]), datasets["nword"][:].tolist()
            sides = {
                "src": (source, sizes[0]),
                "mt": (target, sizes[-1]),
                "tgt": (target, sizes[-1]),
            }
        if "mt/0" not in datasets:
            del sides["mt"]
        for group, (vocabulary, size) in sides.items():
            if len(vocabulary) - size not in (0, 1):
                raise InputError(
                    f"{path} has {size:,} ids on its '{group}' side, but that vocabulary lists "
                    f"{len(vocabulary) - len(SPECIALS):,} words; give the files that it was "
                    "built with, the source's first"
                )
        for index in range(batches):
            with interpreting(path):
                batch = [
                    _unpad(datasets[f"{group}/{index}"], size, len(vocabulary) - size)
                    for group, (vocabulary, size) in sides.items()
                ]
                if len(set(map(len, batch))) > 1:
                    raise ValueError(f"the sides of batch {index} have different numbers of rows")
            yield batch


def _unpad(dataset: Any, size: int, shift: int) -> Sequences:
    """`shift` is 1 where Neutron had no unknown token, so that its words began one id earlier."""
    matrix: np.ndarray = dataset[()]
    lengths = (matrix[:, 1:] != PAD).sum(1)
    inside = np.arange(matrix.shape[1] - 1) < lengths[:, None]
    tokens = matrix[:, 1:][inside]
    framed = (matrix[:, 0] == START) & (matrix[np.arange(len(matrix)), lengths] == END)
    if not framed.all() or tokens.min() <= PAD or tokens.max() >= size:
        raise ValueError(f"the rows of {dataset.name} do not run start, words, end")
    return Sequences((tokens + shift * (tokens > END)).astype(np.int32), lengths.astype(np.int32))
