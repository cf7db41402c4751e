"""Making a model read and write as the user asks. This module does not import torch."""

from dataclasses import dataclass

from ..model.info import ModelInfo
from ..vocabulary.base import Vocabularies
from .handling import as_instructed


@dataclass(frozen=True)
class Adaptation:
    """The arguments of `Translator.load` that override what a model records about its text."""

    source_prefix: str | None
    source_lang: str | None
    target_lang: str | None
    prompt: str | None
    turns: int | None

    def apply(
        self, vocabularies: Vocabularies, info: ModelInfo, is_pretrained: bool = False
    ) -> tuple[Vocabularies, ModelInfo]:
        """Return a model's vocabularies and records, with these arguments in force."""
        prompt = self.prompt or ""
        if self.prompt is not None or self.turns:
            vocabularies = vocabularies.prompted(self.prompt, self.turns or prompt.count("{}"))
        vocabularies = vocabularies.adapted(self.source_prefix, self.source_lang, self.target_lang)

        if is_pretrained:
            info = as_instructed(info, vocabularies.source_prefix + prompt)
        languages = {
            "source_lang": self.source_lang or info.source_lang,
            "target_lang": self.target_lang or info.target_lang,
        }
        return vocabularies, info.model_copy(update=languages)
