"""Where a new data set gets its vocabularies: learned from its text, or taken from elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from .. import registry
from ..config import Count, Section
from ..errors import InputError
from ..log import log
from ..storage.hdf5 import Reader
from ..text.subwords import SubwordVocabulary
from ..text.vocabulary import Vocabularies, Vocabulary
from ..text.words import WordVocabulary

SAMPLE_CHARACTERS = 30_000_000  # what SentencePiece gets to see, and holds in memory
SMALL_CORPUS_PAIRS = 200_000
DEFAULT_SIZES = {"small": 8_000, "large": 32_000, "words": 64_000}

# Yields the training lines of some sides: all of them, or a sample of about so many characters.
LineSource = Callable[[Sequence[int], int | None], Iterator[str]]


class VocabularyOptions(Section):
    vocab_size: Count | None = None
    tokenizer: Literal["bpe", "unigram", "words"] | None = None
    separate_vocabs: bool = False
    keep_bpe_marks: bool = False
    vocab_from: list[str] = []  # noqa: RUF012
    source_prefix: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None


def learn(
    options: VocabularyOptions, lines: LineSource, sides: int, pairs: int, tags: Sequence[str]
) -> Vocabularies:
    def learn_one(of_sides: Sequence[int]) -> Vocabulary:
        if options.tokenizer == "words":
            size = options.vocab_size or DEFAULT_SIZES["words"]
            whole = [*(options.source_prefix or "").split(), *tags]
            join_bpe = not options.keep_bpe_marks
            return WordVocabulary.learn(lines(of_sides, None), size, whole, join_bpe)
        size = (
            options.vocab_size or DEFAULT_SIZES["small" if pairs < SMALL_CORPUS_PAIRS else "large"]
        )
        sample = lines(of_sides, SAMPLE_CHARACTERS)
        return SubwordVocabulary.learn(sample, size, options.tokenizer or "bpe", tags)

    log.info("learning the vocabulary")
    if options.separate_vocabs:
        learned = tuple(learn_one([side]) for side in range(sides))
    else:
        learned = (learn_one(range(sides)),) * sides
    return Vocabularies(learned, options.source_prefix or "")


def borrow(options: VocabularyOptions, sides: int) -> Vocabularies:
    """Load `vocab_from`: a data set, a model, a pretrained model, or SentencePiece models."""
    if options.vocab_size or options.tokenizer or options.separate_vocabs or options.keep_bpe_marks:
        raise InputError(
            "--vocab-from takes a vocabulary as it is; leave out --vocab-size, --tokenizer, "
            "--separate-vocabs and --keep-bpe-marks"
        )
    found = [_load(name) for name in options.vocab_from]
    chosen = found[0].sides if len(found) == 1 else tuple(each.target for each in found)
    if len(set(chosen)) == 1:
        chosen = chosen[:1] * sides
    if len(chosen) != sides:
        raise InputError(
            f"--vocab-from gives vocabularies for {len(chosen)} sides, but the corpus has {sides}"
        )
    borrowed = Vocabularies(chosen, found[0].source_prefix)
    return borrowed.adapted(options.source_prefix, options.source_lang, options.target_lang)


def _load(name: str) -> Vocabularies:
    if name.startswith(registry.HUB_PREFIX):
        load: Callable[..., Vocabularies] = registry.lookup("hub", "vocabularies")
        return load(name)
    path = Path(name)
    if path.is_dir():
        inside = (path / file for file in ("train.h5", "best.h5", "last.h5"))
        path = next((file for file in inside if file.exists()), path)
    try:
        with path.open("rb") as raw:
            if raw.read(4) != b"\x89HDF":
                return Vocabularies((SubwordVocabulary(path.read_bytes()),))
    except (OSError, RuntimeError, ValueError):
        raise InputError(
            f"--vocab-from {name} is not a data set, a run, a model file or a SentencePiece model"
        ) from None
    with Reader(path) as file:
        return Vocabularies.read(file)
