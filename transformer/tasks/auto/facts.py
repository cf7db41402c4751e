"""What the preset `auto` measures in a data set of text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from ...config import TrainConfig
from ...data.dataset import DataSet, Split
from ...data.mixing import corpus_quotas
from ...data.preparation.fitting import is_single_word
from ...text.lines import UNSPACED
from ...vocabulary.base import Vocabularies

# The sizes at which rules change, in target tokens.
SMALL = 250_000
MODEST = 1_000_000
MEDIUM = 5_000_000
SIZABLE = 10_000_000
LARGE = 50_000_000

LENGTH_RATIO_QUANTILE = 0.999
NOTABLE_COPIED_SHARE = 0.05
FEWEST_WORDS_IN_SENTENCE = 4  # which is also BLEU's longest n-gram
LONGEST_WORD_TARGET = 50  # characters, on average; phonemes have spaces between them
SAMPLE_LINES = 1_000
_LONG_WORD = re.compile(r"\w{4,}")  # shorter ones recur in a reference by chance


@dataclass(frozen=True)
class CorpusFacts:
    """The measurements that the rules go by. The defaults describe ordinary translation."""

    target_tokens: int  # in the training pairs
    stored_batch_tokens: int
    length_ratio: float  # of target to source, which hardly a training pair exceeds
    mono_tokens: int = 0  # of monolingual text in an epoch, with the default mixture
    stored_mono_tokens: int = 0  # of all monolingual text
    has_source: bool = True
    has_dev: bool = False
    prompted: bool = False  # whether the vocabulary is a pretrained decoder-only model's
    can_augment: bool = True  # whether pairs may be joined, cut anew or given made-up words
    has_subwords: bool = True  # whether subword dropout has pieces to cut; tested only if small
    single_words: bool = False  # whether the examples map a word to a word, or to its phonemes
    target_words: float = 20.0  # the mean number in a target
    dev_length_ratio: float = 1.0  # the dev sources' mean length over the training sources'
    copied_share: float = 0.0  # of the dev sources' words: new to training, and in the reference

    @property
    def writes_sentences(self) -> bool:
        """Whether the targets are running text, and not words, labels or short phrases."""
        return not self.single_words and self.target_words >= FEWEST_WORDS_IN_SENTENCE

    @property
    def must_learn_to_copy(self) -> bool:
        """Whether many words of the dev set can only be right if they are copied."""
        return self.copied_share >= NOTABLE_COPIED_SHARE

    @classmethod
    def measure(cls, data: DataSet, can_augment: bool, has_source: bool = True) -> Self:
        """Measure the training data and the first dev set.

        Args:
            data: The data set.
            can_augment: Whether the task allows augmentation.
            has_source: False for a language model.
        """
        train = data.train
        vocabularies = data.vocabularies
        lengths = [train.lengths(side)[: train.pairs] for side in range(len(train.tokens))]
        *source_lengths, target_lengths = lengths
        ratios = target_lengths / np.max(source_lengths, axis=0)
        loss_lengths = train.loss_lengths()
        target_tokens = int(loss_lengths[: train.pairs].sum())
        is_small = target_tokens < SMALL
        facts = cls(
            target_tokens=target_tokens,
            stored_batch_tokens=train.meta["batch_tokens"],
            length_ratio=float(np.quantile(ratios, LENGTH_RATIO_QUANTILE)),
            mono_tokens=_mono_tokens(train),
            stored_mono_tokens=int(loss_lengths[train.pairs :].sum()),
            has_source=has_source,
            prompted=vocabularies.target.kind == "huggingface-prompt",
            can_augment=can_augment,
            has_subwords=not is_small or any(any(side.cuts()) for side in vocabularies.distinct),
        )
        dev_sets = data.held_out("dev")
        if not dev_sets:
            if target_tokens >= MODEST:  # no rule for such a size asks what the text is like
                return facts
            sample = next(train.decoded())
            return facts._with_text(sample[0][:SAMPLE_LINES], sample[-1][:SAMPLE_LINES])
        dev = dev_sets[0]
        sources = dev.text()[0]
        references = dev.text()[len(vocabularies.sources)]
        facts = replace(
            facts._with_text(sources, references),
            has_dev=True,
            dev_length_ratio=_mean_source_length(dev) / _mean_source_length(train),
        )
        # Only a small corpus has too few names and loanwords to teach copying.
        may_copy = is_small and can_augment and facts.writes_sentences
        if may_copy and _can_take_new_words(vocabularies, sources, references):
            training_sources = (
                line for block in train.decoded(pairs_only=True) for line in block[0]
            )
            return replace(facts, copied_share=_copied_share(sources, references, training_sources))
        return facts

    def _with_text(self, sources: list[str], targets: list[str]) -> Self:
        """Add what some examples show about the kind of text."""
        word_sources = np.mean([is_single_word(source) for source in sources]) > 0.5
        short_targets = np.mean([len(target) for target in targets]) <= LONGEST_WORD_TARGET
        return replace(
            self,
            single_words=bool(self.has_source and word_sources and short_targets),
            target_words=float(np.mean([_count_words(target) for target in targets])),
        )


def _can_take_new_words(
    vocabularies: Vocabularies, sources: list[str], references: list[str]
) -> bool:
    """Whether made-up words can be spelled, and have spaces at which to go in."""
    if "words" in (vocabularies.sides[0].kind, vocabularies.target.kind):
        return False
    return all(
        np.mean([bool(UNSPACED.search(line)) for line in lines]) < 0.5
        for lines in (sources, references)
    )


def _mean_source_length(split: Split) -> float:
    return float(split.lengths(0)[: split.pairs].mean())


def _mono_tokens(train: Split) -> int:
    quotas = corpus_quotas(train, TrainConfig())
    batches = sum(compress(quotas, (corpus.monolingual for corpus in train.corpora)))
    return round(batches * float(train.target_tokens.mean()))


def _count_words(line: str) -> int:
    """Count words as BLEU does: in a script without spaces, each character is one."""
    return len(UNSPACED.sub(r" \g<0> ", line).split())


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
