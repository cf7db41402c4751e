"""Showing a stored batch in another form each time: joined, in capitals, or in other pieces."""

import numpy as np

from ..config import TrainConfig
from ..text.vocabulary import Vocabulary
from .dataset import Split
from .sequences import Sequences

MOST_JOINED = 3


class Variation:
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
        return bool(config.subword_dropout or config.join_pairs or config.upper_case)

    def of(self, index: int, random: np.random.Generator) -> list[Sequences]:
        """A whole batch is joined or put in capitals, so that its lengths stay alike."""
        config, vocabularies = self.config, self.split.vocabularies.sides
        leads = self._leads[self.split.corpus_bounds.searchsorted(index, "right") - 1]
        sides = stored = self.split.batch(index)
        if random.random() < config.join_pairs:
            order, count = random.permutation(len(sides[0])), random.integers(2, MOST_JOINED + 1)
            groups = np.array_split(order, -(-len(order) // count))
            sides = [_joined(side, groups, lead) for side, lead in zip(sides, leads, strict=True)]
        if random.random() < config.upper_case:
            sides = [_in_capitals(sides[0], vocabularies[0], leads[0]), *sides[1:]]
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


def _in_capitals(side: Sequences, vocabulary: Vocabulary, lead: int) -> Sequences:
    """A line stays as it is if the vocabulary cannot spell it in capitals."""
    rows, own_lead = side.to_lists(), len(vocabulary.encode([""])[0]) - 1
    lines = [line.upper() for line in vocabulary.decode([row[lead:-1] for row in rows])]
    pairs = zip(rows, vocabulary.encode(lines), strict=True)
    return Sequences.from_lists(
        [old if vocabulary.unknown in new else old[:lead] + new[own_lead:] for old, new in pairs]
    )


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
