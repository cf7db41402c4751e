"""Showing a stored batch in another form each time: joined, edited, or in other pieces."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..config import TrainConfig
from ..vocabulary.base import Vocabulary
from .dataset import Split
from .invention import Pair, with_new_words
from .sequences import Sequences

MOST_JOINED = 3
Edit = Callable[[list[Pair], np.random.Generator], Iterable[Pair]]


class Augmentation:
    """`longest` is the most tokens that the model takes, if it has such a limit."""

    def __init__(self, split: Split, config: TrainConfig, longest: int | None = None) -> None:
        self.split, self.config, self.longest = split, config, longest
        vocabularies = split.vocabularies
        self._cutters = {
            each: _Cutter(each) for each in vocabularies.distinct if config.subword_dropout
        }
        # By corpus and side, the tokens before the text: a prefix, a tag or a language's mark.
        empty = [[""]] * len(vocabularies.sides)
        self._leads = [
            [len(rows[0]) - 1 for rows in vocabularies.encode(empty, corpus["tag"])]
            for corpus in split.meta["corpora"]
        ]

    @staticmethod
    def is_wanted(config: TrainConfig) -> bool:
        return any([config.subword_dropout, config.join_pairs, config.upper_case, config.new_words])

    def of(self, index: int, random: np.random.Generator) -> list[Sequences]:
        """A batch is varied as a whole, so that its lengths stay alike."""
        config, vocabularies = self.config, self.split.vocabularies.sides
        leads = self._leads[self.split.corpus_bounds.searchsorted(index, "right") - 1]
        sides = stored = self.split.batch(index)
        if config.new_words and random.random() < config.new_words:
            sides = _edited(sides, vocabularies, leads, with_new_words, random)
        if random.random() < config.join_pairs:
            order, count = random.permutation(len(sides[0])), random.integers(2, MOST_JOINED + 1)
            groups = np.array_split(order, -(-len(order) // count))
            sides = [_joined(side, groups, lead) for side, lead in zip(sides, leads, strict=True)]
        if random.random() < config.upper_case:
            sides = _edited(sides, vocabularies, leads, _in_capitals, random)
        if config.subword_dropout:
            sides = [
                self._cutters[vocabulary].cut(side, lead, config.subword_dropout, random)
                for side, vocabulary, lead in zip(sides, vocabularies, leads, strict=True)
            ]
        fits = not self.longest or all(side.lengths.max() <= self.longest for side in sides)
        return sides if fits else stored


def _joined(side: Sequences, groups: list[np.ndarray], lead: int) -> Sequences:
    rows = side.to_lists()
    return Sequences.from_lists(
        [
            [*rows[0][:lead], *(token for at in group for token in rows[at][lead:-1]), rows[0][-1]]
            for group in groups
        ]
    )


def _in_capitals(pairs: list[Pair], _: np.random.Generator) -> Iterable[Pair]:
    return ((source.upper(), target) for source, target in pairs)


def _edited(
    sides: list[Sequences],
    vocabularies: Sequence[Vocabulary],
    leads: list[int],
    edit: Edit,
    random: np.random.Generator,
) -> list[Sequences]:
    """Edit the first source and the target as text. A pair that cannot be spelled stays."""
    ends = 0, len(sides) - 1
    rows = [sides[at].to_lists() for at in ends]
    old = [
        vocabularies[at].decode([ids[leads[at] : -1] for ids in stored])
        for at, stored in zip(ends, rows, strict=True)
    ]
    new = zip(*edit(list(zip(old[0], old[1], strict=True)), random), strict=True)
    encoded = [vocabularies[at].encode(list(lines)) for at, lines in zip(ends, new, strict=True)]
    spelled = [
        all(vocabularies[at].unknown not in ids for at, ids in zip(ends, pair, strict=True))
        for pair in zip(*encoded, strict=True)
    ]
    edited = list(sides)
    for at, stored, fresh in zip(ends, rows, encoded, strict=True):
        own_lead = len(vocabularies[at].encode([""])[0]) - 1
        edited[at] = Sequences.from_lists(
            [
                before[: leads[at]] + after[own_lead:] if fine else before
                for before, after, fine in zip(stored, fresh, spelled, strict=True)
            ]
        )
    return edited


class _Cutter:
    """BPE dropout (Provilkov et al., 2020) on ids: it undoes merges instead of skipping them.

    SentencePiece's own sampling differs between processes, whatever its seed.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        cuts = vocabulary.cuts()
        self.counts = np.array([len(pairs) for pairs in cuts])
        self.starts = self.counts.cumsum() - self.counts
        self.halves = np.array([pair for pairs in cuts for pair in pairs], np.int32).reshape(-1, 2)

    def cut(
        self, side: Sequences, lead: int, rate: float, random: np.random.Generator
    ) -> Sequences:
        """Each piece falls into two with the probability `rate`, and so does each half."""
        tokens, owners = side.tokens.astype(np.int32), np.repeat(np.arange(len(side)), side.lengths)
        undecided = np.arange(len(tokens)) - side.offsets[owners] >= lead
        while (
            falls := undecided & (self.counts[tokens] > 0) & (random.random(len(tokens)) < rate)
        ).any():
            wholes = tokens[falls]
            halves = self.halves[self.starts[wholes] + random.integers(self.counts[wholes])]
            tokens, owners, undecided = (np.repeat(x, 1 + falls) for x in (tokens, owners, falls))
            tokens[undecided] = halves.ravel()
        return Sequences(tokens, np.bincount(owners).astype(np.int32))
