"""Converting Neutron's HDF5 batches and vocabulary files into a data set.

A Neutron file has the groups `src`, `tgt` and perhaps `mt`, each with one padded matrix of ids per
batch; `ndata` counts the batches, and `nword` the ids of the source and the target. A line of a
vocabulary file is a count, followed by the words that have that count.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ..corpus.parallel import Block
from ..corpus.streams import TextFile
from ..data.preparation.destination import destination
from ..data.preparation.writer import DEFAULT_BATCH_TOKENS, SplitWriter
from ..data.sequences import Sequences
from ..errors import InputError
from ..log import log
from ..storage.hdf5 import interpreting
from ..storage.untrusted import open_untrusted
from ..text.lines import normalize
from ..vocabulary.base import Vocabularies
from ..vocabulary.words import SPECIALS, WordVocabulary

PAD = 0
START = 1
END = 2
FIRST_FREE_ID = 3  # the unknown token's, or the first word's in files that were built without one
UNKNOWN = "<unk>"
ALWAYS_KNOWN = ("<pad>", "<sos>", "<eos>")
MAX_COMPRESSION = 1000  # about what gzip can reach


def convert(
    files: Mapping[str, Path],
    vocabulary_files: Sequence[str],
    out: Path,
    *,
    batch_tokens: int | None = None,
    target_lang: str | None = None,
    force: bool = False,
) -> None:
    """Write a data set from Neutron's files, unless the folder already holds the same one.

    Args:
        files: The HDF5 file of "train", and perhaps one of "dev".
        vocabulary_files: The source's and the target's.
        out: The folder to write.
        batch_tokens: The most target tokens of a batch, if not the default.
        target_lang: The targets' language, which chooses BLEU's tokenizer.
        force: Whether to replace other data in `out`.
    """
    batch_tokens = batch_tokens or DEFAULT_BATCH_TOKENS
    source, target = _load_vocabularies(files["train"], vocabulary_files)
    if source.pieces == target.pieces:
        source = target
    recipe = hashlib.sha256(json.dumps([source.pieces, target.pieces, batch_tokens]).encode())
    recipe.update(repr(target_lang).encode())
    with destination(out, force) as place:
        writers: dict[str, SplitWriter] = {}
        texts: dict[str, Block] = {}
        for name, path in files.items():
            batches = _read_batches(path, source, target)
            first_batch = next(batches, None)
            if first_batch is None:
                raise InputError(f"{path} holds no batches")
            vocabularies = Vocabularies((source, *[target] * (len(first_batch) - 1)))
            writers[name] = SplitWriter(place.scratch, name, vocabularies)
            if vocabularies != writers["train"].vocabularies:
                raise InputError(f"only one of {files['train']} and {path} has an 'mt' side")
            texts[name] = _copy_batches(chain([first_batch], batches), writers[name], recipe)
        if place.is_up_to_date(recipe.hexdigest(), list(files)):
            log.info(f"{out} is up to date")
            return
        meta: dict[str, Any] = {
            "recipe": recipe.hexdigest(),
            "splits": list(files),
            "target_lang": target_lang,
            "dropped": {},
        }
        for name, writer in writers.items():
            writer.write(place.stage, meta, batch_tokens, seed=1, text=texts[name])


def _copy_batches(
    batches: Iterable[list[Sequences]], writer: SplitWriter, recipe: "hashlib._Hash"
) -> Block:
    """Add batches to a split and to the recipe, and return the text to store with the split.

    Neutron's files hold no text, so that of a dev set is rebuilt from its ids.
    """
    vocabularies = writer.vocabularies.sides
    text: Block = [] if writer.name == "train" else [[] for _ in vocabularies]
    writer.begin_corpus()
    examples = 0
    for sides in batches:
        writer.add(sides, np.arange(len(sides[0])) + examples + 1)
        examples += len(sides[0])
        for index, side in enumerate(sides):
            recipe.update(writer.name.encode() + side.tokens.tobytes())
            if text:
                text[index] += vocabularies[index].decode([ids[:-1] for ids in side.to_lists()])
    return text


def _read_counts(path: str) -> dict[str, int]:
    """Read a vocabulary file's words, in order. As in Neutron, a repeated one is skipped."""
    # Not by `read_lines`: all the words seen once share a line, which can be any length.
    lines = TextFile(path).read().split("\n")
    counts: dict[str, int] = {}
    for number, line in enumerate(lines, 1):
        if not line.split():
            continue
        count, *words = line.split()
        if not count.isdecimal():
            raise InputError(
                f"{path}, line {number}: a Neutron vocabulary line starts with a count"
            )
        for word in words:
            if word not in ALWAYS_KNOWN:
                counts.setdefault(word, int(count))
    return counts


def _vocabulary_of(words: Iterable[str]) -> WordVocabulary:
    return WordVocabulary.from_words([normalize(word) or word for word in words])


def _load_vocabularies(train: Path, paths: Sequence[str]) -> list[WordVocabulary]:
    """Read the source's and the target's vocabulary.

    A listed "<unk>" takes no id of its own, unless the batches were built without an unknown token.
    """
    listed_counts = [_read_counts(path) for path in paths]
    without_unknown = [
        _vocabulary_of(word for word in counts if word != UNKNOWN) for counts in listed_counts
    ]
    if not any(UNKNOWN in counts for counts in listed_counts):
        return without_unknown
    id_counts = [np.zeros(len(vocabulary), np.int64) for vocabulary in without_unknown]
    for sides in _read_batches(train, *without_unknown):
        np.add.at(id_counts[0], sides[0].tokens, 1)
        np.add.at(id_counts[1], sides[-1].tokens, 1)
    if listed_counts[0] == listed_counts[1]:  # a shared vocabulary counts both sides
        id_counts = [id_counts[0] + id_counts[1]] * 2
    if _unknown_is_a_word(listed_counts, id_counts):
        log.info(f"the vocabulary lists {UNKNOWN}, which by its count is a word like any other")
        return [_vocabulary_of(counts) for counts in listed_counts]
    log.info(f"the vocabulary lists {UNKNOWN}, which is read as the unknown token")
    return without_unknown


def _unknown_is_a_word(listed_counts: list[dict[str, int]], id_counts: list[np.ndarray]) -> bool:
    """Tell by which reading of a listed "<unk>" the other words' counts fit those of their ids.

    `nword` is the same under both readings, so it cannot tell.
    """
    error_as_token = 0.0
    error_as_word = 0.0
    for counts, observed_counts in zip(listed_counts, id_counts, strict=True):
        if UNKNOWN not in counts:
            continue
        unknown_index = list(counts).index(UNKNOWN)
        expected = np.delete(np.log1p(list(counts.values())), unknown_index)
        observed = np.log1p(observed_counts[FIRST_FREE_ID:])
        error_as_token += np.abs(observed[1:] - expected).sum()
        error_as_word += np.abs(np.delete(observed, unknown_index) - expected).sum()
    return error_as_word < error_as_token


def _read_batches(
    path: Path, source: WordVocabulary, target: WordVocabulary
) -> Iterator[list[Sequences]]:
    """Yield the sides of each batch in a Neutron file, with the ids of these vocabularies."""
    with interpreting(path):
        file, datasets = open_untrusted(path, MAX_COMPRESSION)
    with file:
        if not {"ndata", "nword"} <= datasets.keys():
            raise InputError(f"{path} has no 'ndata' and 'nword', so Neutron did not write it")
        with interpreting(path):
            batches = int(datasets["ndata"][0])
            sizes = datasets["nword"][:].tolist()
            groups = {"src": (source, sizes[0])}
            if "mt/0" in datasets:
                groups["mt"] = (target, sizes[-1])
            groups["tgt"] = (target, sizes[-1])
        for group, (vocabulary, size) in groups.items():
            if len(vocabulary) - size not in (0, 1):
                raise InputError(
                    f"{path} has {size:,} ids on its '{group}' side, but that vocabulary lists "
                    f"{len(vocabulary) - len(SPECIALS):,} words; give the files that it was "
                    "built with, the source's first"
                )
        for index in range(batches):
            with interpreting(path):
                sides = [
                    _unpad(datasets[f"{group}/{index}"], size, shift=len(vocabulary) - size)
                    for group, (vocabulary, size) in groups.items()
                ]
                if len(set(map(len, sides))) > 1:
                    raise ValueError(f"the sides of batch {index} have different numbers of rows")
            yield sides


def _unpad(dataset: Any, size: int, shift: int) -> Sequences:
    """Strip a batch's matrix of its start tokens and padding.

    Args:
        dataset: (examples, time): the matrix.
        size: The number of Neutron's ids.
        shift: Is added to each word's id. It is 1 where Neutron had no unknown token.
    """
    matrix: np.ndarray = dataset[()]
    lengths = (matrix[:, 1:] != PAD).sum(1)
    is_token = np.arange(matrix.shape[1] - 1) < lengths[:, None]
    tokens = matrix[:, 1:][is_token]
    is_framed = (matrix[:, 0] == START) & (matrix[np.arange(len(matrix)), lengths] == END)
    if not is_framed.all() or tokens.min() <= PAD or tokens.max() >= size:
        raise ValueError(f"the rows of {dataset.name} do not run start, words, end")
    tokens = np.where(tokens > END, tokens + shift, tokens)
    return Sequences(tokens.astype(np.int32), lengths.astype(np.int32))
