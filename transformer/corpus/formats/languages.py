"""Chooses the sides of a file that marks its texts with languages."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ...errors import InputError
from ...text.languages import Language
from ..streams import TextFile
from .columns import listed, matching
from .rows import Request

Codes = tuple[str, ...]  # what the user calls one side's language
SOURCE = 0
TARGET = 1
ADVICE = "give those codes to --source-lang and --target-lang, or to --columns"


def wanted_codes(file: TextFile, request: Request) -> list[Codes]:
    """Return, for each requested side, its column's name and its language, if they are given."""
    if request.sources > 1 and not request.names:
        raise InputError(f"{file.name}: name the language of each source with --columns")
    names = request.names or [""] * request.sides
    languages = [request.source_lang] * request.sources + [request.target_lang] * request.targets
    return [tuple(filter(None, codes)) for codes in zip(names, languages, strict=True)]


@lru_cache(maxsize=1024)
def closest(wanted: Codes, present: tuple[str, ...]) -> list[int]:
    """Return the indices of the languages `present` that match the first usable `wanted` code.

    `de` matches `DE-AT`, if there is no `de`; and `deu`, if there is neither.
    """
    candidates = [_comparable(code) for code in present]
    for code in map(_comparable, wanted):
        exact = [index for index, candidate in enumerate(candidates) if candidate == code]
        related = [
            index
            for index, candidate in enumerate(candidates)
            if candidate.startswith(code) or code.startswith(candidate)
        ]
        if related:
            return exact or related
    for code in wanted:
        if indices := meaning(code, present):
            return indices
    return []


def meaning(code: str, names: Sequence[str]) -> list[int]:
    """Return the indices of the `names` that best stand for the language of `code`.

    A name with a further word, such as `en_score`, is taken to be something else.
    """
    wanted = Language.parse(code)
    distances = {
        index: language.distance(wanted)
        for index, language in enumerate(map(Language.parse, names))
        if language.can_stand_for(wanted) and language.variants == wanted.variants
    }
    least = min(distances.values(), default=0)
    return [index for index, distance in distances.items() if distance == least]


def name_for(code: str, names: Sequence[str]) -> str | None:
    """Return the one of a table's column `names` that means this language, if just one does."""
    indices = matching(code, names) or meaning(code, names)
    return names[indices[0]] if len(indices) == 1 else None


def columns_by_header(file: TextFile, request: Request) -> list[str]:
    """Name the column of each side, if a table's first row has both languages; else nothing."""
    if not (request.source_lang and request.target_lang):
        return []
    first_row = re.split(r"[\t,;|]", file.head.lstrip().partition("\n")[0])
    header = [field.strip().strip('"') for field in first_row]
    source = name_for(request.source_lang, header)
    target = name_for(request.target_lang, header)
    if not (source and target) or source == target:
        return []
    return [source] * request.sources + [target] * request.targets


def sides_of_pair(request: Request, wanted: Sequence[Codes], pair: tuple[str, str]) -> list[int]:
    """Return `SOURCE` or `TARGET` for each requested side, or nothing for other languages.

    Args:
        request: How many sources and targets are needed.
        wanted: The result of `wanted_codes`.
        pair: The languages of a unit's source and target, blank where the file does not say.
    """

    def confirmations(order: list[int]) -> int:
        """Count the languages that confirm this order, or return -1 if one contradicts it."""
        count = 0
        for codes, side in zip(wanted, order, strict=True):
            if codes and pair[side]:
                if side not in closest(codes, pair):
                    return -1
                count += 1
        return count

    forwards = [SOURCE] * request.sources + [TARGET] * request.targets
    backwards = [TARGET] * request.sources + [SOURCE] * request.targets
    if confirmations(backwards) > max(confirmations(forwards), 0):
        return backwards
    return forwards if confirmations(forwards) >= 0 else []


def none_found(file: TextFile, wanted: Sequence[Codes], present: Iterable[str]) -> InputError:
    """Make the error for a file that has nothing in the `wanted` languages."""
    asked = " and ".join(repr(codes[0]) for codes in wanted if codes)
    in_languages = f" in {asked}" if asked else ""
    return InputError(
        f"{file.name} has no finished unit{in_languages}; "
        f"its languages are {listed(sorted(set(present) - {''}))}: {ADVICE}"
    )


def _comparable(code: str) -> str:
    """Spell a code one way, with a final hyphen so that `de` is no prefix of `del`."""
    return code.strip().lower().replace("_", "-") + "-"
