"""Compares a model's language codes with a catalogue's."""

import re
from functools import lru_cache

_SCRIPT_OF_CHINESE = {"cn": "hans", "sg": "hans", "tw": "hant", "hk": "hant", "mo": "hant"}


def language_tag(code: str) -> str:
    """Spell a code such as `deu_Latn`, `pt_BR` or `en_XX` as BCP 47 does."""
    from babel.core import get_global

    language, *subtags = re.split("[-_]", re.split("[.@]", code.strip())[0])
    language = language.lower()
    if len(language) == 3:
        language = get_global("language_aliases").get(language, language).partition("_")[0]
    return "-".join([language, *(subtag for subtag in subtags if subtag != "XX")])


@lru_cache(maxsize=1024)
def may_be_same(first: str | None, second: str | None) -> bool:
    """Tell whether two codes can name one language and script. An unknown code fits any."""
    if not first or not second or "und" in (first, second):
        return True
    first_language, first_script = _language_and_script(first)
    second_language, second_script = _language_and_script(second)
    scripts_differ = first_script and second_script and first_script != second_script
    return first_language == second_language and not scripts_differ


def _language_and_script(code: str) -> tuple[str, str]:
    language, *subtags = language_tag(code).lower().split("-")
    scripts = [subtag for subtag in subtags if len(subtag) == 4]
    if language == "zh":
        scripts += [_SCRIPT_OF_CHINESE[tag] for tag in subtags if tag in _SCRIPT_OF_CHINESE]
    if code.endswith("@latin"):
        scripts.append("latn")
    if language == "no":  # catalogues say which written Norwegian they have, and models seldom do
        language = "nb"
    return language, next(iter(scripts), "")
