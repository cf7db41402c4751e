"""The directions that a server translates in, and choosing the one that a request means."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ..errors import InputError
from ..text.directions import fitting_directions
from ..text.languages import Language, english_name, hyphenated
from ..translation.model_options import ModelOptions
from ..translation.translator import Translator

_WITH_LANGUAGES = re.compile(r"(?!hf:)(?P<source>[\w-]+):(?P<target>[\w-]+)=(?P<model>.+)")


@dataclass(frozen=True, eq=False)
class Direction:
    """A source and a target language. Several directions may share a translator.

    Attributes:
        source: A code, as the model or the user spells it.
        target: Likewise.
        translator: The model.
        options: What `translator.search` needs in order to translate in this direction.
    """

    source: str
    target: str
    translator: Translator
    options: Mapping[str, Any]

    @cached_property
    def source_language(self) -> Language:
        return Language.parse(self.source)

    @cached_property
    def target_language(self) -> Language:
        return Language.parse(self.target)

    def __str__(self) -> str:
        return f"{hyphenated(self.source)} to {hyphenated(self.target)}"


class Directions:
    """All that a server has, in the order in which the user named the models."""

    def __init__(self, directions: Iterable[Direction]) -> None:
        self._by_languages: dict[tuple[Language, Language], Direction] = {}
        for direction in directions:
            languages = (direction.source_language, direction.target_language)
            if languages in self._by_languages:
                raise InputError(f"two models are for {direction}; write FROM:TO=MODEL")
            self._by_languages[languages] = direction

    @classmethod
    def load(cls, names: Sequence[str], loading: ModelOptions, options: Mapping[str, Any]) -> Self:
        """Load models, and try each once, which refuses wrong options and builds any index.

        Args:
            names: Each is `MODEL` or `FROM:TO=MODEL`.
            loading: How to load them.
            options: Of `Translator.search`, for all requests.
        """
        if len(names) > 1 and loading.memory_files.paths:
            raise InputError(
                "--memory serves one model; give it to 'h5nmt prepare' for each of several"
            )
        directions = []
        for name in names:
            directions += _directions_of(name, _load_translator(name, loading), options)
        for direction in directions:
            direction.translator.search(["warm up"], **direction.options)
        return cls(directions)

    def __iter__(self) -> Iterator[Direction]:
        return iter(self._by_languages.values())

    def __str__(self) -> str:
        return ", ".join(map(str, self))

    def into(self, target: str) -> list[Direction]:
        """Return the directions that write this language, the closest to its code first."""
        wanted = Language.parse(target)
        fitting = [
            direction for direction in self if direction.target_language.can_stand_for(wanted)
        ]
        return sorted(fitting, key=lambda direction: direction.target_language.distance(wanted))

    def find(self, source: str, target: str) -> Direction | None:
        """Return the direction that fits these codes best. A source may be of any region."""
        wanted_source = Language.parse(source)
        wanted_target = Language.parse(target)

        def distance(direction: Direction) -> tuple[int, int]:
            return (
                direction.target_language.distance(wanted_target),
                direction.source_language.distance(wanted_source),
            )

        fitting = [
            direction
            for direction in self.into(target)
            if direction.source_language.is_written_like(wanted_source)
        ]
        return min(fitting, key=distance, default=None)

    def listing(self) -> list[dict[str, Any]]:
        """Return the answer to `/languages`.

        Clients look their own code up in it, which mostly lacks a region. So a language is listed
        under its short code too: `de-DE` also as `de`, and `zh-TW` also as `zh-Hant`.
        """
        targets: dict[str, list[str]] = {}
        for direction in self:
            target_codes = _codes_for(direction.target)
            for code in _codes_for(direction.source):
                targets.setdefault(code, []).extend(target_codes)
            for code in target_codes:
                targets.setdefault(code, [])
        return [
            {"code": code, "name": english_name(code), "targets": list(dict.fromkeys(its_targets))}
            for code, its_targets in sorted(targets.items())
        ]


def _codes_for(code: str) -> list[str]:
    return [hyphenated(code), Language.parse(code).short_code]


def _load_translator(name: str, loading: ModelOptions) -> Translator:
    if match := _WITH_LANGUAGES.fullmatch(name):
        name = match["model"]
        loading = replace(loading, source_lang=match["source"], target_lang=match["target"])
    translator = loading.load([name])
    loading.extend_memory(translator)
    return translator


def _directions_of(
    name: str, translator: Translator, options: Mapping[str, Any]
) -> list[Direction]:
    """Return the directions that one model serves."""
    source, target = translator.languages
    if translator.sources > 1:
        raise InputError(f"{name} takes several sources, but a request has only one text")
    if translator.directions:  # all of them, unless the user has named a language
        return [
            Direction(*languages, translator.in_direction(*languages), options)
            for languages in fitting_directions(translator.directions, source, target)
        ]
    if not (source and target):
        raise InputError(
            f"{name} does not record its languages; give --source-lang and --target-lang, "
            f"or write them before it, as in en:de={name}"
        )
    return [Direction(source, target, translator, options)]
