"""What is done to the text around the search: by the user's choice, or as suits the model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from ..corpus.named import PathName
from ..errors import InputError
from ..model.info import ModelInfo
from ..text.placeholders import LANGUAGE_TAG
from .glossary import Glossary

SPLIT_CHOICES = ("auto", "sentences", "never")
_ASKS_FOR_TRANSLATION = re.compile(rf"(?i:translat|traduc|tradui|übersetz)|{LANGUAGE_TAG.pattern}")


@dataclass(frozen=True)
class TextHandling:
    """The options of one call that concern text, with nothing left to decide.

    Attributes:
        is_translation: Whether the model's task is translation, as far as is known.
        split_sentences: Whether the model gets one sentence at a time.
        keep_placeholders: Whether the built-in placeholders are protected, and with them the
            characters that the vocabulary lacks, and text without words.
        keep_numbers: Whether numbers are.
        strict: Whether each line is taken for a string of a program, and not for prose. All its
            outer white space, tabs and percent signs then count.
        use_exact_matches: Whether a line that is in the memory gets its target from there.
        patterns: The user's own placeholders, as regular expressions.
        glossary: Terms with their required translations.
    """

    is_translation: bool
    split_sentences: bool
    keep_placeholders: bool
    keep_numbers: bool
    strict: bool
    use_exact_matches: bool
    patterns: Sequence[str]
    glossary: Glossary | None

    @classmethod
    def choose(
        cls,
        info: ModelInfo,
        *,
        split: str = "auto",
        protect: bool | None = None,
        protect_patterns: Sequence[str] = (),
        glossary: Glossary | Mapping[str, str] | PathName | None = None,
    ) -> Self:
        """Decide by the options of `Translator.search`, and else by what the model records."""
        if split not in SPLIT_CHOICES:
            raise InputError(f"split cannot be {split!r}; give one of {', '.join(SPLIT_CHOICES)}")
        if isinstance(protect_patterns, str):
            protect_patterns = [protect_patterns]
        if protect is None and protect_patterns:
            protect = True
        may_protect = protect is None or bool(protect)

        # Most models that record nothing are translators.
        languages = {info.source_lang, info.target_lang} - {None}
        assumed = info.single_sentences is not False or len(languages) == 2
        keeps_placeholders = _recorded(info.keeps_placeholders, otherwise=assumed)
        keeps_numbers = _recorded(info.keeps_numbers, otherwise=assumed or bool(protect))
        wants_sentences = _recorded(info.single_sentences, otherwise=may_protect)
        return cls(
            is_translation=keeps_placeholders or keeps_numbers or bool(info.single_sentences),
            split_sentences=split == "sentences" or (split == "auto" and wants_sentences),
            keep_placeholders=keeps_placeholders if protect is None else bool(protect),
            keep_numbers=keeps_numbers and may_protect,
            strict=bool(protect),
            use_exact_matches=may_protect,
            patterns=protect_patterns or (),
            glossary=None if glossary is None else Glossary.of(glossary),
        )


def _recorded(fact: bool | None, otherwise: bool) -> bool:
    return otherwise if fact is None else fact


def as_instructed(info: ModelInfo, instruction: str) -> ModelInfo:
    """Take a pretrained model for a translator, or not, by its source prefix or its prompt."""
    if info.single_sentences or info.keeps_placeholders is not None:  # an export, which knows
        return info
    if _ASKS_FOR_TRANSLATION.search(instruction):
        return info.model_copy(update={"single_sentences": None})
    if not instruction.strip() or instruction.startswith("<"):  # none, or a corpus tag
        return info
    left_alone = {"single_sentences": False, "keeps_placeholders": False, "keeps_numbers": False}
    return info.model_copy(update=left_alone)
