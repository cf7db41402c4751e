"""What a model records besides its weights and vocabularies. This module does not import torch."""

from collections.abc import Sequence
from typing import Any, Self

from ..config import Count, DecodeConfig, Section
from ..evaluation.tokenizers import DEFAULT_TOKENIZER, tokenizer_for
from ..text.directions import Direction, only_code


class ModelInfo(Section):
    """The key `info` of a model file. A fact that is None was not recorded."""

    decode: DecodeConfig = DecodeConfig()
    tokenize: str = "13a"  # sacreBLEU's tokenizer for the target language
    longest_source: Count  # in the training data, in tokens
    single_sentences: bool | None = None  # whether it should get one sentence at a time
    keeps_placeholders: bool | None = None  # whether its targets had those of their sources
    keeps_numbers: bool | None = None  # and their numbers
    source_lang: str | None = None
    target_lang: str | None = None
    labelling: dict[str, Any] | None = None  # if it writes no text: its `LabellingFacts`
    update: int = 0
    merit: float | None = None  # the validation metric, signed so that more is better

    def tokenizer_into(self, target_lang: str | None) -> str:
        """Name BLEU's tokenizer for a target language of a model that writes several."""
        return tokenizer_for(target_lang) if self.tokenize == DEFAULT_TOKENIZER else self.tokenize

    def with_directions(self, directions: Sequence[Direction]) -> Self:
        """Return the facts of an ensemble or an average that is left with these directions."""
        if not directions:
            return self
        target_lang = only_code(direction.target for direction in directions)
        facts = {
            "source_lang": only_code(direction.source for direction in directions),
            "target_lang": target_lang,
        }
        if not self.target_lang:
            facts["tokenize"] = self.tokenizer_into(target_lang)
        return self.model_copy(update=facts)
