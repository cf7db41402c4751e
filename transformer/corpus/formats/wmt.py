"""WMT's XML test sets, from 2021 on: documents with a source and any number of references."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..streams import TextFile
from .columns import listed
from .languages import ADVICE, closest, none_found, wanted_codes
from .rows import Record, Request, Rows, Tally, in_blocks
from .xml_units import read_units, segment_text


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    records = _records(file, request)
    if request.all_references:  # how many there are is known only at the end
        held = list(records)
        width = max(len(texts) for _, texts in held)
        records = ((line, [*texts, *[""] * (width - len(texts))]) for line, texts in held)
    yield from in_blocks(file, records)


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted, tally = wanted_codes(file, request), Tally(file, "segment")
    roles = ["src"] * request.sources + ["ref"] * request.targets
    seen, taken = set[str](), [set[str]() for _ in roles]
    found_any = False
    for unit in read_units(file, "dataset", ["doc"]):
        versions = [child for child in unit.element if child.tag in ("src", "ref")]
        present = tuple(each.get("lang", "") for each in versions)
        seen.update(present)
        sides = []  # for each, its versions of this document
        for codes, role, languages in zip(wanted, roles, taken, strict=True):
            by_role = [index for index, each in enumerate(versions) if each.tag == role]
            places = closest(codes, present) if codes else by_role
            languages.update(present[place] for place in places)
            if not codes and len(languages) > 1:
                raise file.error(
                    unit.line, f"it has the languages {listed(sorted(seen))}; {ADVICE}"
                )
            sides.append([_segments(file, unit.line, versions[place]) for place in places])
        for key in dict.fromkeys(seg.get("id", "") for seg in unit.element.iter("seg")):
            texts = [[each[key] for each in side if key in each] for side in sides]
            if not all(texts):
                tally.add("without both languages left out", unit.line)
                continue
            further = texts[-1][1:] if request.targets else []
            if further and not request.all_references:
                tally.add("with several references, of which the first is read", unit.line)
                further = []
            found_any = True
            yield unit.line, [*(side[0] for side in texts), *further]
    if not found_any:
        raise none_found(file, wanted, list(seen))
    tally.report()


def _segments(file: TextFile, line: int, version: Element) -> dict[str, str]:
    found = list(version.iter("seg"))
    by_id = {seg.get("id", ""): segment_text(seg) for seg in found}
    if len(by_id) < len(found):
        raise file.error(line, "segments of this document share an id; give each its own")
    return by_id
