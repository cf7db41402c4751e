"""Data augmentation: a stored batch is joined, edited or segmented anew each time it is drawn.

A run resumes exactly only as long as the random numbers are drawn in the same order.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ..config import TrainConfig
from ..vocabulary.base import Vocabulary
from .dataset import Split
from .invention import Pair, with_new_words
from .sequences import Sequences

MAX_JOINED_EXAMPLES = 3

# Changes the text of a batch's (first source, target) pairs.
TextEdit = Callable[[list[Pair], np.random.Generator], Iterable[Pair]]


class Augmentation:
    """Applies the augmentation settings of a run to the batches of its training split.

    Args:
        split: The training split.
        config: The settings.
        max_length: The most tokens that the model takes on a side, if it has such a limit.
    """

    def __init__(self, split: Split, config: TrainConfig, max_length: int | None = None) -> None:
        self._config = config
        self._max_length = max_length
        self._vocabularies = split.vocabularies.sides
        self._subword_dropouts: dict[Vocabulary, _SubwordDropout] = {}
        if config.subword_dropout:
            for vocabulary in split.vocabularies.distinct:
                dropout = _SubwordDropout(vocabulary, config.subword_dropout)
                self._subword_dropouts[vocabulary] = dropout
        self._prefix_lengths = split.prefix_lengths  # augmentation leaves those tokens alone

    @staticmethod
    def is_wanted(config: TrainConfig) -> bool:
        """Tell whether the settings ask for any augmentation."""
        return any([config.subword_dropout, config.join_pairs, config.upper_case, config.new_words])

    def apply(
        self, stored_sides: list[Sequences], corpus: int, random: np.random.Generator
    ) -> list[Sequences]:
        """Augment a batch of the corpus with this index.

        Each kind of augmentation applies to all of a batch or to none of it, so that its lengths
        stay alike. A batch that would become too long for the model is returned as it is stored.
        """
        config = self._config
        prefix_lengths = self._prefix_lengths[corpus]
        sides = stored_sides
        if config.new_words and random.random() < config.new_words:
            sides = self._edit_text(sides, prefix_lengths, with_new_words, random)
        if random.random() < config.join_pairs:
            sides = _join_examples(sides, prefix_lengths, random)
        if random.random() < config.upper_case:
            sides = self._edit_text(sides, prefix_lengths, _upper_case_sources, random)
        if config.subword_dropout:
            sides = [
                self._subword_dropouts[vocabulary].apply(side, prefix_length, random)
                for side, vocabulary, prefix_length in zip(
                    sides, self._vocabularies, prefix_lengths, strict=True
                )
            ]
        if self._max_length and any(side.lengths.max() > self._max_length for side in sides):
            return stored_sides
        return sides

    def _edit_text(
        self,
        sides: list[Sequences],
        prefix_lengths: list[int],
        edit: TextEdit,
        random: np.random.Generator,
    ) -> list[Sequences]:
        """Decode the first source and the target, edit their text, and encode them again.

        A pair whose new text the vocabulary cannot spell stays as it was.
        """
        source = _EditedSide(sides[0], self._vocabularies[0], prefix_lengths[0])
        target = _EditedSide(sides[-1], self._vocabularies[-1], prefix_lengths[-1])
        pairs = list(edit(list(zip(source.texts(), target.texts(), strict=True)), random))
        new_sources = source.encode([text for text, _ in pairs])
        new_targets = target.encode([text for _, text in pairs])
        for row, (source_ids, target_ids) in enumerate(zip(new_sources, new_targets, strict=True)):
            if source.is_spelled(source_ids) and target.is_spelled(target_ids):
                source.replace_text(row, source_ids)
                target.replace_text(row, target_ids)
        return [Sequences.from_lists(source.rows), *sides[1:-1], Sequences.from_lists(target.rows)]


class _EditedSide:
    """One side of a batch while its text is edited. Each row keeps its prefix."""

    def __init__(self, side: Sequences, vocabulary: Vocabulary, prefix_length: int) -> None:
        self.rows = side.to_lists()
        self._vocabulary = vocabulary
        self._prefix_length = prefix_length
        # A multilingual vocabulary starts each text with a code, which the prefix already has.
        self._code_length = len(vocabulary.encode([""])[0]) - 1

    def texts(self) -> list[str]:
        return self._vocabulary.decode([ids[self._prefix_length : -1] for ids in self.rows])

    def encode(self, texts: list[str]) -> list[list[int]]:
        return self._vocabulary.encode(texts)

    def is_spelled(self, ids: list[int]) -> bool:
        return self._vocabulary.unknown not in ids

    def replace_text(self, row: int, ids: list[int]) -> None:
        self.rows[row] = self.rows[row][: self._prefix_length] + ids[self._code_length :]


def _upper_case_sources(pairs: list[Pair], random: np.random.Generator) -> Iterable[Pair]:
    return ((source.upper(), target) for source, target in pairs)


def _join_examples(
    sides: list[Sequences], prefix_lengths: list[int], random: np.random.Generator
) -> list[Sequences]:
    """Concatenate random groups of a batch's examples, each with one prefix and one end token."""
    order = random.permutation(len(sides[0]))
    group_size = random.integers(2, MAX_JOINED_EXAMPLES + 1)
    groups = np.array_split(order, math.ceil(len(order) / group_size))
    joined_sides = []
    for side, prefix_length in zip(sides, prefix_lengths, strict=True):
        rows = side.to_lists()
        prefix = rows[0][:prefix_length]
        end = rows[0][-1]
        joined_rows = []
        for group in groups:
            text = [token for row in group for token in rows[row][prefix_length:-1]]
            joined_rows.append([*prefix, *text, end])
        joined_sides.append(Sequences.from_lists(joined_rows))
    return joined_sides


class _SubwordDropout:
    """BPE dropout (Provilkov et al., 2020) on ids: it undoes merges instead of skipping them.

    SentencePiece's own sampling differs between processes, whatever its seed.
    """

    def __init__(self, vocabulary: Vocabulary, rate: float) -> None:
        cuts = vocabulary.cuts()
        self._rate = rate
        # The ways to cut id i are the rows of `_cuts` from `_first_cuts[i]` on.
        self._cut_counts = np.array([len(pairs) for pairs in cuts])
        self._first_cuts = self._cut_counts.cumsum() - self._cut_counts
        self._cuts = np.array([pair for pairs in cuts for pair in pairs], np.int32).reshape(-1, 2)

    def apply(self, side: Sequences, prefix_length: int, random: np.random.Generator) -> Sequences:
        """Cut each piece in two with the probability `rate`, and then each half likewise."""
        tokens = side.tokens.astype(np.int32)
        rows = np.repeat(np.arange(len(side)), side.lengths)  # (tokens,): the example of each
        loss_mask = side.loss_mask
        may_be_cut = np.arange(len(tokens)) - side.offsets[rows] >= prefix_length
        while True:
            is_drawn = random.random(len(tokens)) < self._rate
            is_cut = may_be_cut & (self._cut_counts[tokens] > 0) & is_drawn
            if not is_cut.any():
                return Sequences(tokens, np.bincount(rows).astype(np.int32), loss_mask)
            pieces = tokens[is_cut]
            chosen_cuts = self._first_cuts[pieces] + random.integers(self._cut_counts[pieces])
            copies = 1 + is_cut
            tokens = np.repeat(tokens, copies)
            rows = np.repeat(rows, copies)
            if loss_mask is not None:
                loss_mask = np.repeat(loss_mask, copies)
            may_be_cut = np.repeat(is_cut, copies)  # only the new halves get another turn
            tokens[may_be_cut] = self._cuts[chosen_cuts].ravel()
