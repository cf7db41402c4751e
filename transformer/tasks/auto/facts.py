"""What the preset `auto` measures in a data set of text."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...data.dataset import DataSet, Split
from ...data.preparation.fitting import is_single_word
from ...text.lines import UNSPACED

# The sizes at which rules change, in target tokens.
SMALL = 250_000
MODEST = 1_000_000
MEDIUM = 5_000_000
LARGE = 50_000_000

LENGTH_RATIO_QUANTILE = 0.999
NOTABLE_COPIED_SHARE = 0.05
_LONG_WORD = re.compile(r"\w{4,}")  # shorter ones recur in a reference by chance


@dataclass(frozen=True)
class CorpusFacts:
    """The measurements that the rules go by. The defaults stand for a missing dev set."""

    target_tokens: int  # in the training data
    stored_batch_tokens: int
    length_ratio: float  # of target to source, which hardly a training pair exceeds
    can_augment: bool = True  # whether pairs may be joined, cut anew or given made-up words
    prompted: bool = False  # whether the vocabulary is a pretrained decoder-only model's
    has_dev: bool = False
    single_words: bool = False  # whether most dev sources are
    dev_length_ratio: float = 1.0  # the dev sources' mean length over the training sources'
    reference_words: float = math.inf  # the mean number in a dev reference
    copied_share: float = 0.0  # of the dev sources' words: new to training, and in the reference

    @property
    def must_learn_to_copy(self) -> bool:
        return self.copied_share >= NOTABLE_COPIED_SHARE

    @classmethod
    def measure(cls, data: DataSet, can_augment: bool) -> Self:
        """Measure the training data and the first dev set.

        Args:
            data: The data set.
            can_augment: Whether the task allows augmentation.
        """
        train = data.train
        *source_lengths, target_lengths = map(train.lengths, range(len(train.tokens)))
        ratios = target_lengths / np.max(source_lengths, axis=0)
        facts = cls(
            target_tokens=int(train.target_tokens.sum()),
            stored_batch_tokens=train.meta["batch_tokens"],
            length_ratio=float(np.quantile(ratios, LENGTH_RATIO_QUANTILE)),
            can_augment=can_augment,
            prompted=data.vocabularies.target.kind == "huggingface-prompt",
        )
        dev_sets = data.held_out("dev")
        return facts._with_dev(dev_sets[0], train) if dev_sets else facts

    def _with_dev(self, dev: Split, train: Split) -> Self:
        text = dev.text()
        sources = text[0]
        references = text[len(train.tokens) - 1]
        single_words = bool(np.mean([is_single_word(source) for source in sources]) > 0.5)
        copied_share = 0.0
        # Only a small corpus has too few names and loanwords to teach copying.
        if self.target_tokens < SMALL and self.can_augment and not single_words:
            training_sources = (line for block in train.decoded() for line in block[0])
            copied_share = _copied_share(sources, references, training_sources)
        return replace(
            self,
            has_dev=True,
            single_words=single_words,
            dev_length_ratio=_mean_source_length(dev) / _mean_source_length(train),
            reference_words=float(np.mean([_count_words(line) for line in references])),
            copied_share=copied_share,
        )


def _mean_source_length(split: Split) -> float:
    return float(split.tokens[0].sum() / split.examples.sum())


def _count_words(line: str) -> int:
    """Count words as BLEU does: in a script without spaces, each character is one."""
    return len(line.split()) + len(UNSPACED.findall(line))


def _copied_share(
    sources: list[str], references: list[str], training_sources: Iterable[str]
) -> float:
    """Measure the share of the sources' long words that are new, and recur in their references."""
    seen = {word for line in training_sources for word in _LONG_WORD.findall(line.lower())}
    is_copied = [
        word not in seen and word in reference.lower()
        for source, reference in zip(sources, references, strict=True)
        for word in _LONG_WORD.findall(source.lower())
    ]
    return sum(is_copied) / max(1, len(is_copied))
