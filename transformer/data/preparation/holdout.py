"""Holding out a dev set from the training corpora, where the user gives none.

Examples that belong together, such as those with one source, share a *key*: a 64-bit hash of what
they share and of the seed. The lowest keys are a random draw that does not depend on the order of
the examples, and all examples with one of them leave the training data, in every corpus.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import TypeVar

import numpy as np

from ...corpus.formats.rows import Rows
from ...corpus.parallel import collect
from ...corpus.references import merge_references
from ...errors import InputError
from ...log import log
from ...text.directions import Languages
from .filters import Reason, SpooledCorpus
from .intake import HeldOutSet
from .languages import split_name
from .options import Options
from .overlap import OverlapDetector
from .recipe import digest

MAX_DEFAULT_SIZE = 1_000
KEYS_PER_HELD_OUT_KEY = 20

Example = TypeVar("Example")


def dev_origins(corpora: Sequence[SpooledCorpus], both_ways: bool) -> dict[str, SpooledCorpus]:
    """Return the corpus from which each dev set is drawn: the first of its direction."""
    if _has_single_pair(corpora):
        return {}
    origins: dict[str, SpooledCorpus] = {}
    covered = set()
    for corpus in corpora:
        if not corpus.monolingual and corpus.languages not in covered:
            origins[split_name("dev", corpus.languages, origins)] = corpus
            covered.add(corpus.languages)
            if both_ways and corpus.languages:
                covered.add(corpus.languages[::-1])
    return origins


def draw_dev_sets(corpora: Sequence[SpooledCorpus], options: Options) -> dict[str, HeldOutSet]:
    """Hold out a dev set for each direction, and drop all that gives one of them away."""
    if _has_single_pair(corpora):
        log.warning(f"{corpora[0].name} has a single pair, so there is no dev set; give --dev")
        return {}
    has_languages = corpora[0].languages is not None
    dev_sets = {
        name: _draw_dev_pairs(name, [corpus] if has_languages else corpora, options)
        for name, corpus in dev_origins(corpora, options.both_ways).items()
    }
    if len(corpora) == 1 and not has_languages and not options.drop_overlap:
        return dev_sets
    dev_rows = {name: dev.rows for name, dev in dev_sets.items()}
    overlap = OverlapDetector(dev_rows, len(corpora[0].spool.paths), options.both_ways)
    for corpus in corpora:
        for block in corpus.spool.blocks(np.ones(len(corpus.reasons), bool)):
            overlap.add(block)
    overlap.drop_matches(corpora)
    return dev_sets


def _has_single_pair(corpora: Sequence[SpooledCorpus]) -> bool:
    """Tell whether just one example was read. Later drops do not change the answer."""
    return sum(len(corpus.reasons) for corpus in corpora) == 1


def _draw_dev_pairs(split: str, corpora: Sequence[SpooledCorpus], options: Options) -> HeldOutSet:
    """Hold out some sources of the first corpus, with their targets there as the references."""
    first = corpora[0]
    first_keys, is_short = _source_keys(first, options)
    keys = [first_keys, *(_source_keys(corpus, options)[0] for corpus in corpora[1:])]
    masks = _draw(first.name, keys, first_keys[is_short], options, "source")
    for corpus, mask in zip(corpora, masks, strict=True):
        corpus.reasons[np.flatnonzero(corpus.kept)[mask]] = Reason.HELD_OUT
        corpus.check_not_empty()
    is_held_out = first.reasons == Reason.HELD_OUT
    sides = collect(first.spool.blocks(is_held_out))
    rows = Rows(sides, first.spool.line_numbers()[is_held_out].tolist())
    rows = merge_references(rows, len(sides) - 1)
    return HeldOutSet(split, first.name, first.tag, rows, first.languages, is_drawn=True)


def reversed_names(languages_by_split: Mapping[str, Languages | None]) -> dict[str, str]:
    """Name the reverse of each dev or test set, unless there is such a set for that direction."""
    given = {(_kind(split), languages) for split, languages in languages_by_split.items()}
    names: dict[str, str] = {}
    for split, languages in languages_by_split.items():
        assert languages
        reverse = (languages[1], languages[0])
        if (_kind(split), reverse) not in given:
            names[split] = split_name(_kind(split), reverse, [*languages_by_split, *names.values()])
    return names


def reversed_set(held_out: HeldOutSet, split: str) -> HeldOutSet:
    """Return a set in the other direction. The first reference that is not blank is its source."""
    assert held_out.languages
    sources, *references = held_out.rows.sides
    new_sources = [next(filter(None, texts), "") for texts in zip(*references, strict=True)]
    rows = Rows([new_sources, sources], held_out.rows.lines)
    source_lang, target_lang = held_out.languages
    return replace(held_out, split=split, rows=rows, languages=(target_lang, source_lang))


def _kind(split: str) -> str:
    return "dev" if split.startswith("dev") else "test"


def draw_dev_examples(
    name: str,
    corpora: Sequence[Sequence[Example]],
    group_of: Callable[[Example], object],
    options: Options,
) -> tuple[list[list[Example]], list[Example]]:
    """Hold out some of the first corpus's examples, for a task that has them all in memory.

    Args:
        name: What the first corpus is called in messages.
        corpora: The examples of each training corpus.
        group_of: Gives what the examples that must stay together share, in a form that JSON holds.
        options: The options of `prepare`.

    Returns:
        The examples that each corpus keeps, and the dev set.
    """

    def key_of(example: Example) -> int:
        return int(digest(options.seed, group_of(example))[:16], 16)

    keys = [np.fromiter(map(key_of, examples), np.uint64) for examples in corpora]
    masks = _draw(name, keys, keys[0], options, "text")
    kept = [list(compress(examples, ~mask)) for examples, mask in zip(corpora, masks, strict=True)]
    return kept, list(compress(corpora[0], masks[0]))


def _draw(
    name: str, keys: Sequence[np.ndarray], eligible_keys: np.ndarray, options: Options, unit: str
) -> list[np.ndarray]:
    """Choose the keys to hold out, and return for each corpus a mask of the examples with one.

    Args:
        name: What the first corpus is called in messages.
        keys: For each corpus, the key of each example.
        eligible_keys: The keys to draw from.
        options: The options of `prepare`.
        unit: What a key stands for, in messages.
    """
    candidates = np.unique(eligible_keys)  # which sorts them
    default_size = min(MAX_DEFAULT_SIZE, max(1, len(candidates) // KEYS_PER_HELD_OUT_KEY))
    size = options.dev_size or default_size
    if size >= len(candidates):
        raise InputError(
            f"{name} has {len(candidates):,} distinct {unit}(s) that could be held out, too few to "
            f"hold out {size:,} and train on the rest; give --dev, or a lower --dev-size"
        )
    masks = [np.isin(corpus_keys, candidates[:size]) for corpus_keys in keys]
    examples = sum(int(mask.sum()) for mask in masks)
    log.info(
        f"there is no --dev, so {size:,} {unit}(s) of {name} are held out as the dev set, "
        f"with their {examples:,} example(s); --dev-size sets how many"
    )
    return masks


def _source_keys(corpus: SpooledCorpus, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Return the key of each kept pair, and whether no side has more words than `--max-length`."""
    salt = options.seed.to_bytes(8, "little")
    keys = bytearray()
    is_short = bytearray()
    for block in corpus.kept_blocks():
        for texts in zip(*block, strict=True):
            sources = "\t".join(texts[:-1]).encode()
            keys += hashlib.blake2b(sources, digest_size=8, salt=salt).digest()
            is_short.append(max(map(_count_words, texts)) <= options.max_length)
    return np.frombuffer(keys, "<u8"), np.frombuffer(is_short, bool)


def _count_words(text: str) -> int:
    return len(text.split()) if "\n" in text else text.count(" ") + 1
