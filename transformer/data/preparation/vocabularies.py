"""Where a new data set gets its vocabularies: learned from its text, or taken from elsewhere."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal

from ... import registry
from ...config import Count, Section
from ...corpus.formats.columns import listed
from ...corpus.parallel import Block
from ...errors import InputError
from ...log import log
from ...storage.hdf5 import Reader
from ...text.lines import NO_BREAK_SPACE
from ...text.placeholders import Finder
from ...text.whitespace import Whitespace
from ...vocabulary.base import Vocabularies, Vocabulary
from ...vocabulary.labels import LabelVocabulary
from ...vocabulary.subwords import SubwordVocabulary
from ...vocabulary.words import WordVocabulary
from .fitting import MOST_PIECES, TextFacts, piece_count

SAMPLE_CHARACTERS = 30_000_000  # what SentencePiece gets to see, and holds in memory
CROSSED_COST_SHARE = 0.85
MOST_WORDS = 64_000
FREQUENT, PIECES_PER_PLACEHOLDER = 10, 40

# Yields the training lines of some sides: all of them, or a sample of about so many characters.
LineSource = Callable[[Sequence[int], int | None], Iterator[str]]


class VocabularyOptions(Section):
    vocab_size: Count | None = None
    tokenizer: Literal["bpe", "unigram", "char", "words"] | None = None
    separate_vocabs: bool = False
    keep_bpe_marks: bool = False
    protect: bool = False
    keep_no_break_spaces: bool = False
    vocab_from: list[str] = []  # noqa: RUF012
    grow_vocab: bool = False
    prompt: str | None = None
    source_prefix: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None


def learn(
    options: VocabularyOptions, lines: LineSource, sides: int, pairs: int, tags: Sequence[str]
) -> Vocabularies:
    @cache
    def facts(side: int) -> TextFacts:
        return TextFacts.of(lines([side], SAMPLE_CHARACTERS), pairs)

    def learn_one(group: list[int], tokenizer: str) -> Vocabulary:
        if tokenizer == "words":
            whole = [*(options.source_prefix or "").split(), *tags]
            size, join_bpe = options.vocab_size or MOST_WORDS, not options.keep_bpe_marks
            return WordVocabulary.learn(lines(group, None), size, whole, join_bpe)
        size = options.vocab_size or MOST_PIECES
        if not options.vocab_size and tokenizer != "char" and group not in closed:
            size, reason = piece_count([facts(side) for side in group])
            log.info(f"at most {size:,} pieces (--vocab-size), as {reason}")
            size += len(tags)
        kept = _placeholders(lines(group, SAMPLE_CHARACTERS), size) if options.protect else []
        return SubwordVocabulary.learn(
            lines(group, SAMPLE_CHARACTERS), size, tokenizer, tags, whole=kept
        )

    if options.protect and options.tokenizer == "words":
        raise InputError("--protect makes pieces of placeholders, but --tokenizer words has none")

    tokenizer, closed = options.tokenizer or "bpe", []
    if not options.tokenizer and not options.vocab_size and facts(0).single_words:
        log.info("characters (--tokenizer char), as most sources are single words")
        tokenizer, closed = "char", [[side] for side in range(1, sides) if facts(side).closed]
        for (side,) in closed:
            log.info(f"side {side + 1} is written in a few symbols, so each is a piece of its own")
    rest = [side for side in range(sides) if [side] not in closed]
    log.info("learning the vocabulary")
    learned: dict[int, Vocabulary] = {}
    for group in closed + ([[side] for side in rest] if options.separate_vocabs else [rest]):
        learned |= dict.fromkeys(group, learn_one(group, "bpe" if group in closed else tokenizer))
    chosen = Vocabularies(
        tuple(learned[side] for side in range(sides)), options.source_prefix or ""
    )
    return chosen.with_whitespace(Whitespace(no_break_spaces=options.keep_no_break_spaces))


def _placeholders(lines: Iterator[str], size: int) -> list[str]:
    """The frequent ones. As one piece each, they cannot come out half right."""
    find = Finder()
    counts = Counter(each.text for line in lines for each in find(line) if each.kind != "sign")
    frequent = counts.most_common(size // PIECES_PER_PLACEHOLDER)
    kept = [text for text, count in frequent if count >= FREQUENT and " " not in text]
    log.info(f"{len(kept):,} frequent placeholders get pieces of their own")
    return kept


def borrow(options: VocabularyOptions, sources: int) -> Vocabularies | None:
    """Load `vocab_from`: a data set, a model, a pretrained model, or SentencePiece models."""
    if not options.vocab_from:
        if options.grow_vocab or options.prompt is not None:
            raise InputError("--grow-vocab and --prompt go with --vocab-from")
        return None
    if options.vocab_size or options.tokenizer or options.separate_vocabs or options.keep_bpe_marks:
        raise InputError(
            "--vocab-from takes a vocabulary as it is; leave out --vocab-size, --tokenizer, "
            "--separate-vocabs and --keep-bpe-marks"
        )
    if options.protect:
        raise InputError("--protect shapes a new vocabulary, so it does not go with --vocab-from")
    sides = max(1, sources) + 1
    found = [load_vocabularies(name, "generation") for name in options.vocab_from]
    if any(isinstance(each.target, LabelVocabulary) for each in found):
        raise InputError(
            f"{options.vocab_from[0]} labels text; give --task classify, tag or extract"
        )
    found[0] = found[0].prompted(options.prompt, sources)
    chosen = found[0].sides if len(found) == 1 else tuple(each.target for each in found)
    if len(set(chosen)) == 1:
        chosen = chosen[:1] * sides
    if len(chosen) != sides:
        raise InputError(
            f"--vocab-from gives vocabularies for {len(chosen)} sides, but the corpus has {sides}"
        )
    layout = chosen[-1].whitespace.layout
    keeps_spaces = chosen[-1].keeps_no_break_spaces or options.keep_no_break_spaces
    if options.grow_vocab:
        codes = list(filter(None, [options.source_lang, options.target_lang]))
        chosen = tuple(side.with_codes(codes) for side in chosen)
    borrowed = Vocabularies(chosen, found[0].source_prefix)
    borrowed = borrowed.with_whitespace(Whitespace(layout, keeps_spaces))
    return borrowed.adapted(options.source_prefix, options.source_lang, options.target_lang)


def grow_all(vocabularies: Vocabularies, lines: LineSource, tags: list[str]) -> Vocabularies:
    """Sides with the same pieces grow alike, as they may share their embeddings."""
    sides, grown = vocabularies.sides, dict[Vocabulary, Vocabulary]()
    for first in (side for side in sides if side not in grown):
        group = [at for at, side in enumerate(sides) if side.pieces == first.pieces]
        alike = list(dict.fromkeys(sides[at] for at in group))
        grown |= zip(alike, grow(alike, lines(group, None), tags * (0 in group)), strict=True)
    return vocabularies.with_sides(grown[side] for side in sides)


def grow(alike: Sequence[Vocabulary], lines: Iterable[str], tags: list[str]) -> list[Vocabulary]:
    old = alike[-1]
    pieces = old.lacking(lines)
    grown = [each.grown(tags, pieces) for each in alike]
    if not grown[-1].extends(old):
        raise InputError("this vocabulary cannot grow, as its last ids would change their meaning")
    known = set(old.pieces)
    new = [piece for piece in grown[-1].pieces if piece and piece not in known]
    log.info(f"the vocabulary grows by {len(new):,} piece(s): {listed(new)}")
    return grown


def misfits(borrowed: Vocabularies, sample: Block) -> Iterator[str]:
    """The signs that borrowed vocabularies were not made for these training pairs."""
    source, target = borrowed.sides[0], borrowed.target
    if source.pieces != target.pieces or (source is not target and target.editable):
        straight = _cost(source, sample[0]) + _cost(target, sample[-1])
        crossed = _cost(source, sample[-1]) + _cost(target, sample[0])
        if crossed < CROSSED_COST_SHARE * straight:
            yield (
                "the vocabularies of --vocab-from fit this corpus better the other way round; "
                "check that the sources come first, and that the model translates in this direction"
            )
    if target.keeps_no_break_spaces:
        spaced = [line for line in sample[-1] if NO_BREAK_SPACE.search(line)]
        rows = [ids[:-1] for ids in target.encode(spaced)] if spaced else []
        if spaced and not any(map(NO_BREAK_SPACE.search, target.decode(rows))):
            yield "the vocabulary of --vocab-from cannot hold no-break spaces, so they are lost"


def _cost(vocabulary: Vocabulary, lines: list[str]) -> int:
    """The tokens that the lines take. An unknown one stands for the several that would spell it."""
    tokens = [token for row in vocabulary.encode(lines) for token in row[:-1]]
    return len(tokens) + 3 * sum(token == vocabulary.unknown for token in tokens)


def load_vocabularies(name: str, task: str) -> Vocabularies:
    if name.startswith(registry.HUB_PREFIX):
        load: Callable[..., Vocabularies] = registry.lookup("hub", "vocabularies")
        return load(name, task)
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
