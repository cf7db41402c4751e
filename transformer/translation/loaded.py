"""A model as the steps of translation see it: an engine, and all that concerns its text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..log import WarningCounter
from ..memory.entries import Match
from ..memory.lookup import MemoryLookup
from ..model.info import ModelInfo
from ..search.engine import Engine
from ..text.directions import choose_direction, fitting_directions
from ..text.splitting import Row
from ..vocabulary.base import Vocabularies
from ..vocabulary.unfamiliar import warn_of_dropped_text, warn_of_unfamiliar_tag
from .speller import Speller


@dataclass(frozen=True)
class LoadedModel:
    """The arguments of `Translator`, and what can be done with them alone."""

    engine: Engine
    vocabularies: Vocabularies
    info: ModelInfo
    memory_lookup: MemoryLookup | None

    @cached_property
    def speller(self) -> Speller:
        return Speller(self.vocabularies)

    @property
    def has_direction(self) -> bool:
        """Whether the languages in `info` leave no choice among the model's directions."""
        directions = self.vocabularies.directions
        languages = (self.info.source_lang, self.info.target_lang)
        return not directions or len(fitting_directions(directions, *languages)) == 1

    def in_direction(self, source_lang: str | None, target_lang: str | None) -> "LoadedModel":
        """Return the model for one of its directions. None stands for the language in `info`."""
        source_lang = source_lang or self.info.source_lang
        target_lang = target_lang or self.info.target_lang
        if not self.vocabularies.directions:
            if (source_lang, target_lang) != (self.info.source_lang, self.info.target_lang):
                raise InputError(
                    "this model was not prepared with --langs, so it has no directions to choose "
                    "from; give source_lang and target_lang to Translator.load"
                )
            return self
        direction = choose_direction(self.vocabularies.directions, source_lang, target_lang)
        facts = {
            "source_lang": source_lang or direction.source,
            "target_lang": target_lang or direction.target,
        }
        if len({other.target for other in self.vocabularies.directions}) > 1:
            facts["tokenize"] = self.info.tokenizer_into(direction.target)
        return replace(
            self,
            vocabularies=self.vocabularies.with_language_tag(direction.tag),
            info=self.info.model_copy(update=facts),
        )

    def encode_sources(self, rows: Sequence[Row], tag: str) -> list[list[list[int]]]:
        """Return the ids of each source of each normalised row."""
        if not rows:
            return []
        sides = [list(side) for side in zip(*rows, strict=True)]
        return [list(ids) for ids in zip(*self.vocabularies.encode(sides, tag), strict=True)]

    def score_ids(
        self, sources: Sequence[list[list[int]]], target: list[int], matches: Sequence[Match]
    ) -> list[np.ndarray]:
        """Return the log-probabilities of one target's tokens after each of some encoded rows.

        Args:
            sources: The result of `encode_sources`.
            target: The ids, without the end token. The result has one more value, for that.
            matches: What the model reads of its memory with each row.
        """
        first_sources = [row[0] for row in sources]
        if self.memory_lookup and matches:
            first_sources = self.memory_lookup.with_matches(first_sources, [matches] * len(sources))
        ended = [*target, self.vocabularies.target.end]
        examples = zip(first_sources, sources, strict=True)
        return self.engine.score([[first, *row[1:], ended] for first, row in examples])

    def warn_of_unfamiliar_input(
        self,
        warnings: WarningCounter,
        *,
        rows: Sequence[Row],
        tag: str,
        targets: Sequence[str],
        targets_name: str,
        line_numbers: Sequence[int],
    ) -> None:
        """Warn of a tag that the model never saw, and of text that its vocabularies drop."""
        vocabularies = self.vocabularies
        warn_of_unfamiliar_tag(warnings, vocabularies, tag, [row[0] for row in rows], line_numbers)
        for vocabulary, texts in zip(vocabularies.sources, zip(*rows, strict=True), strict=False):
            warn_of_dropped_text(warnings, vocabulary, texts, "source", line_numbers)
        if any(targets):
            warn_of_dropped_text(warnings, vocabularies.target, targets, targets_name, line_numbers)
