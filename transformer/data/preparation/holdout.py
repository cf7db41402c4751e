"""Setting a dev set aside from the training text, where the user gives none."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from ...corpus.formats.rows import Rows
from ...corpus.parallel import collect
from ...corpus.references import merge_references
from ...errors import InputError
from ...log import log
from .cleaning import Reason
from .intake import SpooledCorpus

MOST_BY_DEFAULT = 1_000
SOURCES_PER_HELD_OUT = 20


def usual_dev_size(sources: int) -> int:
    return min(MOST_BY_DEFAULT, max(1, sources // SOURCES_PER_HELD_OUT))


def hold_out(corpora: Sequence[SpooledCorpus], size: int | None, max_words: int, seed: int) -> Rows:
    """Draw `size` sources from the first corpus, and take all their pairs out of every corpus.

    Each source's targets in the first corpus become its references.
    """
    first = corpora[0]
    keys, is_short = _source_keys(first, max_words, seed)
    candidates = np.unique(keys[is_short])
    wanted = size or usual_dev_size(len(candidates))
    if wanted >= len(candidates):
        raise InputError(
            f"{first.name} has {len(candidates):,} distinct source(s) within --max-length, too few "
            f"to hold out {wanted:,} and train on the rest; give --dev, or a lower --dev-size"
        )
    chosen = candidates[:wanted]  # the keys are seeded hashes, so the lowest are a random draw
    taken = _take(first, keys, chosen)
    count = int(taken.sum())
    for other in corpora[1:]:
        count += int(_take(other, _source_keys(other, max_words, seed)[0], chosen).sum())
    log.info(
        f"there is no --dev, so {wanted:,} source(s) of {first.name} are held out as the dev set, "
        f"with their {count:,} pair(s); --dev-size sets how many"
    )
    sides = collect(first.spool.blocks(taken))
    return merge_references(Rows(sides, first.lines()[taken].tolist()), len(sides) - 1)


def _source_keys(corpus: SpooledCorpus, max_words: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """For each kept pair, a hash of its sources, and whether all its sides are short enough."""
    salt, keys, is_short = seed.to_bytes(8, "little"), bytearray(), bytearray()
    for row in _rows(corpus):
        keys += hashlib.blake2b("\t".join(row[:-1]).encode(), digest_size=8, salt=salt).digest()
        is_short.append(all(text.count(" ") < max_words for text in row))
    return np.frombuffer(keys, "<u8"), np.frombuffer(is_short, bool)


def _rows(corpus: SpooledCorpus) -> Iterator[tuple[str, ...]]:
    for block in corpus.spool.blocks(corpus.kept):
        yield from zip(*block, strict=True)


def _take(corpus: SpooledCorpus, keys: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    taken = corpus.kept
    taken[corpus.kept] = np.isin(keys, chosen)
    corpus.reasons[taken] = Reason.HELD_OUT
    corpus.check_not_empty()
    return taken
