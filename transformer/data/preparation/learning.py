"""Learning new vocabularies from the training text."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ...errors import InputError
from ...log import log
from ...text.placeholders import Finder
from ...text.whitespace import Whitespace
from ...vocabulary.base import Vocabularies, Vocabulary
from ...vocabulary.subwords import SubwordVocabulary
from ...vocabulary.words import MAX_WORDS, WordVocabulary
from .balance import balanced_sample, counted_share
from .fitting import MAX_PIECES, TextFacts, piece_count
from .intake import Intake

SAMPLE_BYTES = 30_000_000  # what SentencePiece gets to see, and holds in memory
MIN_PLACEHOLDER_COUNT = 10
PIECES_PER_PLACEHOLDER = 40  # so that placeholders take only a small share of the vocabulary


def learn_vocabularies(intake: Intake, tags: Sequence[str], whitespace: Whitespace) -> Vocabularies:
    """Learn the vocabulary of each side. What the user has left open is chosen to suit the text.

    Args:
        intake: Holds the training text and the options.
        tags: The corpus tags, which become one piece each.
        whitespace: What the vocabularies must keep.
    """
    options = intake.options
    if options.protect and options.tokenizer == "words":
        raise InputError("--protect makes pieces of placeholders, but --tokenizer words has none")
    learner = _Learner(intake, tags, whitespace.layout)
    tokenizer, closed_sides = learner.choose_tokenizer()
    log.info("learning the vocabulary")
    learned: dict[int, Vocabulary] = {}
    for side in closed_sides:
        # With room to spare, BPE merges each symbol into one piece, up to any digit or sign.
        learned[side] = learner.learn_subwords([side], "bpe", MAX_PIECES)
    other_sides = [side for side in range(intake.sides) if side not in closed_sides]
    groups = [[side] for side in other_sides] if options.separate_vocabs else [other_sides]
    for group in groups:
        learned |= dict.fromkeys(group, learner.learn(group, tokenizer))
    sides = tuple(learned[side] for side in range(intake.sides))
    return Vocabularies(sides, options.source_prefix or "").with_whitespace(whitespace)


class _Learner:
    """Learns one vocabulary for each group of sides that share it."""

    def __init__(self, intake: Intake, tags: Sequence[str], layout: bool) -> None:
        self._intake = intake
        self._options = intake.options
        self._tags = tags
        self._layout = layout
        self._facts: dict[int, TextFacts] = {}

    def choose_tokenizer(self) -> tuple[str, list[int]]:
        """Return the tokenizer, and the sides whose few symbols get a vocabulary of their own."""
        if self._options.tokenizer:
            return self._options.tokenizer, []
        if self._options.vocab_size or not self._facts_of(0).single_words:
            return "bpe", []
        log.info("characters (--tokenizer char), as most sources are single words")
        if self._options.both_ways or self._intake.corpora[-1].monolingual:
            return "char", []  # a target's text is a source too
        closed_sides = [
            side for side in range(1, self._intake.sides) if self._facts_of(side).closed
        ]
        for side in closed_sides:
            log.info(f"side {side + 1} is written in a few symbols, so it gets its own vocabulary")
        return "char", closed_sides

    def learn(self, sides: list[int], tokenizer: str) -> Vocabulary:
        """Learn a vocabulary of the user's size, or else of one that suits the text."""
        options = self._options
        if tokenizer == "words":
            return WordVocabulary.learn(
                self._intake.sample(sides),
                size=options.vocab_size or MAX_WORDS,
                tags=[*(options.source_prefix or "").split(), *self._tags],
                join_bpe=not options.keep_bpe_marks,
            )
        if options.vocab_size or tokenizer == "char":
            return self.learn_subwords(sides, tokenizer, options.vocab_size or MAX_PIECES)
        size, reason = piece_count([self._facts_of(side) for side in sides])
        log.info(f"at most {size:,} pieces (--vocab-size), as {reason}")
        return self.learn_subwords(sides, tokenizer, size + len(self._tags))

    def learn_subwords(self, sides: list[int], algorithm: str, size: int) -> Vocabulary:
        """Learn a SentencePiece vocabulary of at most `size` pieces, from a sample."""
        placeholders = []
        if self._options.protect:
            placeholders = _frequent_placeholders(self._intake.sample(sides, SAMPLE_BYTES), size)
        corpora = self._intake.corpora
        if corpora[0].languages:
            lines = balanced_sample(corpora, sides, SAMPLE_BYTES, self._options.seed)
        else:
            lines = self._intake.sample(sides, SAMPLE_BYTES)
        return SubwordVocabulary.learn(
            lines, size, algorithm, self._tags, whole=placeholders, layout=self._layout
        )

    def _facts_of(self, side: int) -> TextFacts:
        if side not in self._facts:
            corpora = self._intake.corpora
            examples = sum(int(corpus.kept.sum()) for corpus in corpora)
            if corpora[0].languages:
                examples = round(examples * counted_share(corpora))
            self._facts[side] = TextFacts.of(self._intake.sample([side], SAMPLE_BYTES), examples)
        return self._facts[side]


def _frequent_placeholders(lines: Iterable[str], vocabulary_size: int) -> list[str]:
    """Choose the placeholders that become one piece each, and so cannot come out half right."""
    find_placeholders = Finder()
    counts = Counter(
        placeholder.text
        for line in lines
        for placeholder in find_placeholders(line)
        if not placeholder.is_sign
    )
    chosen = [
        text
        for text, count in counts.most_common(vocabulary_size // PIECES_PER_PLACEHOLDER)
        if count >= MIN_PLACEHOLDER_COUNT and text.split() == [text]
    ]
    log.info(f"{len(chosen):,} frequent placeholders get pieces of their own")
    return chosen
