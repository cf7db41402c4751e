"""Reads TMX translation memories."""

from collections.abc import Iterator

from ...log import WarningCounter
from ..streams import TextFile
from .columns import listed
from .languages import ADVICE, closest, none_found, wanted_codes
from .rows import Record, Request, Rows, in_blocks
from .xml_units import read_units, segment_text


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield a row for each translation unit that has all the requested languages."""
    return in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted = wanted_codes(file, request)
    warnings = WarningCounter(file.name, "unit")
    seen_languages: set[str] = set()
    has_rows = False
    for unit in read_units(file, "tmx", ["tu"]):
        variants = unit.findall("tuv")
        present = tuple(variant.get("xml:lang") or variant.get("lang", "") for variant in variants)
        if not all(wanted):
            raise file.error(unit.line, f"its languages are {listed(present)}; {ADVICE}")
        if not has_rows:
            seen_languages.update(present)
        matches = [closest(codes, present) for codes in wanted]  # indices of variants, by side
        if not all(matches):
            missing = wanted[matches.index([])]
            warnings.add(f"without {missing[0]!r} left out", unit.line)
            continue
        chosen = [indices[0] for indices in matches]
        if len(set(chosen)) < len(chosen):  # `en` matched the `en-GB` that the other side asks for
            warnings.add(f"without {wanted[-1][0]!r} left out", unit.line)
            continue
        if any(len(indices) > 1 for indices in matches):
            problem = "with several variants of a language, of which the first is read"
            warnings.add(problem, unit.line)
        has_rows = True
        yield unit.line, [segment_text(variants[index].find("seg")) for index in chosen]
    if not has_rows:
        raise none_found(file, wanted, seen_languages)
    warnings.report()
