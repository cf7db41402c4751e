"""XLIFF 1.2 and 2."""

from collections.abc import Iterator

from ...text.lines import is_blank
from ..streams import TextFile
from .languages import none_found, sides_of_pair, wanted_codes
from .rows import Record, Request, Rows, Tally, in_blocks
from .xml_units import read_units, segment_text

_UNFINISHED_STATES = ("new", "initial", "needs-")


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    return in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted, tally = wanted_codes(file, request), Tally(file, "unit")
    places_for: dict[tuple[str, str], list[int]] = {}
    found_any = False
    for unit in read_units(file, "xliff", ["trans-unit", "segment"]):
        facts, target = unit.inherited, unit.element.find("target")
        marks = {} if target is None else target.attrib
        pair = (
            facts.get("source-language") or facts.get("srcLang", ""),
            facts.get("target-language") or facts.get("trgLang") or marks.get("xml:lang", ""),
        )
        if pair not in places_for:
            places_for[pair] = sides_of_pair(request, wanted, pair)
        places = places_for[pair]
        texts = segment_text(unit.element.find("source")), segment_text(target)
        if not places:
            tally.add("in other languages left out", unit.line)
        elif facts.get("translate") == "no":
            tally.add("marked as not to be translated left out", unit.line)
        elif 1 in places and is_blank(texts[1]):
            tally.add("without a translation left out", unit.line)
        elif 1 in places and _is_unfinished(facts | marks):
            tally.add("whose translation is marked as unfinished left out", unit.line)
        else:
            found_any = True
            yield unit.line, [texts[place] for place in places]
    tally.report()
    if not found_any:
        raise none_found(file, wanted, [code for pair in places_for for code in pair])


def _is_unfinished(facts: dict[str, str]) -> bool:
    awaits_review = facts.get("state") == "translated" and "needs-review" in facts.get(
        "subState", ""
    )
    return awaits_review or facts.get("state", "").startswith(_UNFINISHED_STATES)
