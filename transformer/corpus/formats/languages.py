"""Choosing the sides of a file that marks its texts with languages."""

from collections.abc import Sequence
from functools import lru_cache

from ...errors import InputError
from ..streams import TextFile
from .columns import listed
from .rows import Request

Codes = tuple[str, ...]  # what the user calls one side's language
ADVICE = "give those codes to --source-lang and --target-lang, or to --columns"


def wanted_codes(file: TextFile, request: Request) -> list[Codes]:
    """For each side, its column's name and its language, as far as they are given."""
    if request.sources > 1 and not request.names:
        raise InputError(f"{file.name}: name the language of each source with --columns")
    languages = [request.source_lang] * request.sources + [request.target_lang] * request.targets
    pairs = zip(request.names or [""] * request.sides, languages, strict=True)
    return [tuple(code for code in pair if code) for pair in pairs]


@lru_cache(maxsize=1024)
def closest(wanted: Codes, present: tuple[str, ...]) -> list[int]:
    """Where the language is among those `present`. `de` matches `DE-AT`, if there is no `de`."""
    have = [_comparable(code) for code in present]
    for want in map(_comparable, wanted):
        found = [index for index, each in enumerate(have) if each == want] or [
            index
            for index, each in enumerate(have)
            if each.startswith(want) or want.startswith(each)
        ]
        if found:
            return found
    return []


def _comparable(code: str) -> str:
    return code.strip().lower().replace("_", "-") + "-"


def sides_of_pair(request: Request, wanted: Sequence[Codes], pair: tuple[str, str]) -> list[int]:
    """For each side, 0 or 1: its place in a source and a target whose languages may be blank.

    There are none if the pair is in other languages.
    """

    def fit(places: list[int]) -> int:
        """How many languages confirm this order, or -1 if one contradicts it."""
        known = [
            (codes, at) for codes, at in zip(wanted, places, strict=True) if codes and pair[at]
        ]
        return len(known) if all(at in closest(codes, pair) for codes, at in known) else -1

    forwards = [0] * request.sources + [1] * request.targets
    best = max(forwards, [1 - place for place in forwards], key=fit)
    return best if fit(best) >= (0 if best is forwards else 1) else []


def none_found(file: TextFile, wanted: Sequence[Codes], present: Sequence[str]) -> InputError:
    asked = " and ".join(repr(codes[0]) for codes in wanted if codes)
    return InputError(
        f"{file.name} has no finished unit{f' in {asked}' if asked else ''}; "
        f"its languages are {listed(sorted(set(present) - {''}))}: {ADVICE}"
    )
