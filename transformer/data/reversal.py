"""Both directions first: in the first epochs, half of the batches go from target to source.

The model gets no tag, as the language of its input says which way to translate (Ding et al., 2021).
"""

import numpy as np

from ..errors import InputError
from .dataset import Split
from .sequences import Sequences

REVERSED_SHARE = 0.5


def _problem(split: Split) -> str | None:
    """Say why the training pairs cannot be reversed, if they cannot."""
    vocabularies = split.vocabularies
    if len(vocabularies.sources) != 1 or not vocabularies.editable:
        return "it needs pairs of one plain source and one target"
    if not vocabularies.like_target:
        return "it needs one vocabulary for both sides, as from prepare --tokenizer char or bpe"
    if "memory" in split.meta:
        return "a reversed pair has no matches in the memory"
    if not any(_reversible_corpora(split)):
        return "each source has a tag or a prefix; with --langs, prepare --both-ways does this"
    return None


def _reversible_corpora(split: Split) -> list[bool]:
    """Tell of each corpus whether it has pairs with no tag, which would end up in the target."""
    return [
        not (corpus.monolingual or any(prefix_lengths))
        for corpus, prefix_lengths in zip(split.corpora, split.prefix_lengths, strict=True)
    ]


class Reversal:
    """Swaps the sides of some of a training split's batches."""

    def __init__(self, split: Split) -> None:
        problem = _problem(split)
        if problem:
            raise InputError(f"train.reverse_epochs does not go with this data: {problem}")
        self._is_reversible = _reversible_corpora(split)

    def apply(
        self, sides: list[Sequences], corpus: int, random: np.random.Generator
    ) -> list[Sequences]:
        """Reverse a batch of the corpus with this index, or leave it as it is."""
        if self._is_reversible[corpus] and random.random() < REVERSED_SHARE:
            return sides[::-1]
        return sides
