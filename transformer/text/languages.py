"""Language codes, however models, files and clients spell them: `pt_BR`, `zh`, `zho_Hans`."""

import re
from dataclasses import dataclass
from typing import Self

from babel import Locale
from babel.core import get_global

# Beside those that Unicode's locale data knows: LibreTranslate's own codes, and Norwegian's two.
_ALIASES = {**get_global("language_aliases"), "zt": "zh_Hant", "pb": "pt_BR", "no": "nb"}
_LIKELY_SUBTAGS = get_global("likely_subtags")
_SCRIPT = re.compile("[A-Z][a-z]{3}")
_REGION = re.compile("[A-Z]{2}|[0-9]{3}")
_ANY_REGION = "XX"  # as in mBART's `en_XX`


def hyphenated(code: str) -> str:
    """Spell a code as BCP 47 does, which is how clients look it up: `zh_hans` is `zh-Hans`."""
    language, *subtags = re.split("[-_]", code.strip().lower())
    spelled = [language]
    for subtag in subtags:
        if len(subtag) == 2:
            spelled.append(subtag.upper())
        elif len(subtag) == 4:
            spelled.append(subtag.title())
        else:
            spelled.append(subtag)
    return "-".join(spelled)


@dataclass(frozen=True)
class Language:
    """What a code means. Codes that mean the same give equal languages.

    Attributes:
        base: The language's shortest code, so `de` for `deu`.
        script: The one that the code names or implies, so `Hant` for `zh-TW`; empty if unknown.
        region: The one that the code names, if any.
        variants: Any other subtags.
    """

    base: str
    script: str
    region: str
    variants: tuple[str, ...]

    @classmethod
    def parse(cls, code: str) -> Self:
        """Interpret any code. One that is in no standard is a language of its own."""
        first, *given_subtags = hyphenated(code).split("-")
        base, *implied_subtags = _ALIASES.get(first, first).split("_")
        script = ""
        region = ""
        variants = []
        for subtag in implied_subtags + given_subtags:
            if _SCRIPT.fullmatch(subtag):
                script = subtag
            elif _REGION.fullmatch(subtag):
                region = "" if subtag == _ANY_REGION else subtag
            else:
                variants.append(subtag)
        return cls(base, script or _usual_script(base, region), region, tuple(variants))

    @property
    def short_code(self) -> str:
        """The code without a region, and without a script that goes without saying."""
        if self.script == _usual_script(self.base):
            return self.base
        return f"{self.base}-{self.script}"

    def is_written_like(self, other: "Language") -> bool:
        """Tell whether the two are the same language in the same script, in whatever region."""
        return self.base == other.base and self.script == other.script

    def can_stand_for(self, wanted: "Language") -> bool:
        """Tell whether text in this language will do for someone who asks for `wanted`.

        Another script will not, nor another region or variety where both codes name one.
        """
        regions = {self.region, wanted.region} - {""}
        varieties = {self.variants, wanted.variants} - {()}
        return self.is_written_like(wanted) and len(regions) < 2 and len(varieties) < 2

    def distance(self, wanted: "Language") -> int:
        """Rank this among languages that are written like `wanted`: the lower, the closer."""
        if self.region == wanted.region:
            by_region = 0
        elif not self.region:
            by_region = 1
        else:
            by_region = 2
        return by_region + (0 if self.variants == wanted.variants else 3)


def english_name(code: str) -> str:
    """Name a language for a menu, as in `Portuguese (Brazil)`. An unknown one keeps its code."""
    english = Locale("en")
    language = Language.parse(code)
    if language.base not in english.languages:
        return code
    details = list(language.variants)
    if language.region:
        details.insert(0, english.territories.get(language.region, language.region))
    if language.short_code != language.base:
        details.insert(0, english.scripts.get(language.script, language.script))
    name = english.languages[language.base]
    return f"{name} ({', '.join(details)})" if details else name


def _usual_script(base: str, region: str = "") -> str:
    likely = _LIKELY_SUBTAGS.get(f"{base}_{region}") or _LIKELY_SUBTAGS.get(base)
    return likely.split("_")[1] if likely else ""
