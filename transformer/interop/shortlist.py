"""A shortlist: for each source piece, the target pieces that a search considers.

CTranslate2 reads it from `vmap.txt`, and scores only the pieces that a batch's sources list.
"""

import re
from pathlib import Path

import numpy as np

from ..data.dataset import DataSet
from ..data.lexicon import Lexicon, learn_lexicon
from ..errors import InputError
from ..model.exported import token_names
from ..vocabulary.base import Vocabularies

# These two hold for each language that the model writes.
FREQUENT_PIECES = 100  # are always listed
MAX_TARGETS = 50  # of a source piece
MIN_PROBABILITY = 0.002  # of a target, given the source piece
_SEPARATOR = re.compile("[ \t\n]")


def shortlist_text(folder: Path, vocabularies: Vocabularies) -> str:
    """Learn a shortlist from a data set's training pairs, and return it as `vmap.txt`."""
    source_names, target_names = map(token_names, vocabularies.sides)
    if any(map(_SEPARATOR.search, target_names)):
        raise InputError(
            "this model writes line breaks or tabs, which CTranslate2's shortlists cannot name; "
            "leave out --shortlist"
        )
    with DataSet(folder) as data:
        if data.vocabularies.fingerprint != vocabularies.fingerprint:
            raise InputError(
                f"{folder} has another vocabulary than the model; give --shortlist the model's "
                "training data, or data prepared with --vocab-from"
            )
        lexicon = learn_lexicon(data.train)
    languages = max(1, len({direction.target for direction in vocabularies.directions}))
    frequencies = np.bincount(lexicon.targets, lexicon.counts)
    frequent = np.argsort(-frequencies, kind="stable")[: FREQUENT_PIECES * languages].tolist()

    lines = ["\t" + " ".join(target_names[token] for token in frequent)]
    likely = _likely_targets(lexicon, len(source_names), MAX_TARGETS * languages)
    for name, translations, copies in zip(source_names, likely, _copies(vocabularies), strict=True):
        targets = sorted({*translations, *copies}.difference(frequent))
        if targets and not _SEPARATOR.search(name):
            lines.append(f"{name}\t" + " ".join(target_names[token] for token in targets))
    return "\n".join(lines) + "\n"


def _likely_targets(lexicon: Lexicon, source_pieces: int, most: int) -> list[list[int]]:
    """List the likeliest targets of each source piece."""
    sources, targets, counts = lexicon
    totals = np.bincount(sources, counts)
    likely = np.flatnonzero(counts >= MIN_PROBABILITY * totals[sources])
    likely = likely[np.lexsort([-counts[likely], sources[likely]])]
    starts = np.searchsorted(sources[likely], np.arange(1, source_pieces))
    return [ranked[:most].tolist() for ranked in np.split(targets[likely], starts)]


def _copies(vocabularies: Vocabularies) -> list[set[int]]:
    """List, for each source piece, the target pieces that copy it.

    That keeps names reachable, and placeholders and terms, which the model reads as it is to write
    them. With two vocabularies, a name's pieces need not match, so its letters are listed too.
    """
    source, target = vocabularies.sides
    if source.fingerprint == target.fingerprint:
        return [{token} for token in range(len(source))]
    target_ids = {piece: token for token, piece in enumerate(target.pieces)}
    texts = source.decode([[token] for token in range(len(source))])
    return [
        {*ids, *(target_ids[part] for part in (piece, *piece) if part in target_ids)}
        for piece, ids in zip(source.pieces, target.encode(texts), strict=True)
    ]
