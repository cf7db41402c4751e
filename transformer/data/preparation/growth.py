"""Growing a borrowed vocabulary, so that fine-tuning loses nothing of its training text.

Models can be averaged, ensembled or paired with a retriever only if they have the same vocabulary.
So by default one grows only where new text needs it, and not for the text that it was learned from.
`--grow-vocab` adds all that is of use, and `--no-grow-vocab` nothing.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from ...errors import InputError
from ...log import log
from ...vocabulary.base import Vocabularies, Vocabulary
from ...vocabulary.subwords import SubwordVocabulary
from ...vocabulary.unfamiliar import quoted_list
from ...vocabulary.words import WordVocabulary
from .intake import Intake
from .options import Options

SAMPLE_BYTES = 1_000_000
# Of a text's characters. Learning leaves only a twentieth of this share without pieces.
MAX_SHARE_IN_BYTES = 0.001

# Yields the training texts: all of them for None, or else a sample of about so many bytes.
TextSource = Callable[[int | None], Iterable[str]]


def grow_vocabularies(borrowed: Vocabularies, intake: Intake, tags: Sequence[str]) -> Vocabularies:
    """Grow the vocabulary of each side, as the options say.

    Sides with the same pieces grow alike, as they may share their embeddings.
    """
    grown: dict[Vocabulary, Vocabulary] = {}
    for vocabulary in borrowed.distinct:
        if vocabulary in grown:
            continue
        sides = [
            side for side, other in enumerate(borrowed.sides) if other.pieces == vocabulary.pieces
        ]
        alike = list(dict.fromkeys(borrowed.sides[side] for side in sides))
        texts = partial(intake.sample, sides)
        side_tags = tags if 0 in sides else []
        has_languages = intake.corpora[0].languages is not None
        new = grow(alike, texts, side_tags, intake.options, whole_tags=has_languages)
        grown.update(zip(alike, new, strict=True))
    return borrowed.with_sides(grown[side] for side in borrowed.sides)


def grow(
    alike: Sequence[Vocabulary],
    texts: TextSource,
    tags: Sequence[str],
    options: Options,
    whole_tags: bool = False,
) -> list[Vocabulary]:
    """Add the same pieces to some vocabularies, if the options and the text call for it.

    Args:
        alike: Vocabularies that have the same pieces.
        texts: Yields the training texts that they encode.
        tags: The corpus tags that they encode.
        options: The options of `prepare`.
        whole_tags: Whether each tag should be one piece, even if several could spell it.
    """
    old = alike[-1]
    if options.grow_vocab is True:
        return _add_pieces(alike, tags, old.lacking(texts(None)))
    if not options.grow_vocab:
        return list(alike)
    pieces = [] if _suits_as_it_is(old, texts) else old.lacking(texts(None))
    if not (pieces or old.lacking(tags) or (whole_tags and tags)):
        return list(alike)
    try:
        return _add_pieces(alike, tags, pieces)
    except InputError as error:
        log.info(f"the vocabulary stays as it is: {error}")  # encoding will count what is lost
        return list(alike)


def _suits_as_it_is(vocabulary: Vocabulary, texts: TextSource) -> bool:
    """Tell whether a learned vocabulary fits the text as well as the text that it came from."""
    if isinstance(vocabulary, WordVocabulary):  # it lacks that text's rare words on purpose
        return vocabulary.was_learned_from(texts(None))
    if not (isinstance(vocabulary, SubwordVocabulary) and vocabulary.lossless):
        return False
    sample = "".join(texts(SAMPLE_BYTES))
    in_bytes = sum(map(sample.count, vocabulary.lacking([sample])))
    return in_bytes <= MAX_SHARE_IN_BYTES * len(sample)


def _add_pieces(
    alike: Sequence[Vocabulary], tags: Sequence[str], pieces: Sequence[str]
) -> list[Vocabulary]:
    """Add tags and pieces to each of the vocabularies, and tell the user."""
    old = alike[-1]
    grown = [vocabulary.grown(tags, pieces) for vocabulary in alike]
    if not grown[-1].extends(old):
        raise InputError("this vocabulary cannot grow, as its last ids would change their meaning")
    old_pieces = set(old.pieces)
    new_pieces = [piece for piece in grown[-1].pieces if piece and piece not in old_pieces]
    if not new_pieces:
        return list(alike)
    log.info(
        f"the vocabulary grows by {len(new_pieces):,} piece(s): {quoted_list(new_pieces)}; "
        "--no-grow-vocab keeps it the same, as an ensemble needs"
    )
    return grown
