"""Compares a model's language codes with a catalogue's."""

import re
from functools import lru_cache

from ...text.languages import Language

UNDETERMINED = "und"


def language_tag(code: str) -> str:
    """Spell a code such as `deu_Latn`, `pt_BR` or `en_XX` as a catalogue should have it."""
    language = _parse(code)
    implied_script = Language.parse(f"{language.base}-{language.region}").script
    script = "" if language.script == implied_script else language.script
    return "-".join(filter(None, [language.base, script, language.region, *language.variants]))


@lru_cache(maxsize=1024)
def may_be_same(first: str | None, second: str | None) -> bool:
    """Tell whether two codes can name one language and script. An unknown code fits any."""
    if not first or not second or UNDETERMINED in (first, second):
        return True
    return _parse(first).is_written_like(_parse(second))


def _parse(code: str) -> Language:
    """Interpret a code that may have the additions of a POSIX locale, as in `sr_RS.UTF-8@latin`."""
    script = "-Latn" if code.endswith("@latin") else ""
    return Language.parse(re.split("[.@]", code)[0] + script)
