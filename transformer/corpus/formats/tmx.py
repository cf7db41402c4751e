"""TMX translation memories."""

from collections.abc import Iterator

from ..streams import TextFile
from .columns import listed
from .languages import ADVICE, closest, none_found, wanted_codes
from .rows import Record, Request, Rows, Tally, in_blocks
from .xml_units import read_units, segment_text


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    return in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted, tally = wanted_codes(file, request), Tally(file, "unit")
    seen, found_any = set[str](), False
    for unit in read_units(file, "tmx", ["tu"]):
        variants = unit.element.findall("tuv")
        present = tuple(each.get("xml:lang") or each.get("lang", "") for each in variants)
        if not all(wanted):
            raise file.error(unit.line, f"its languages are {listed(present)}; {ADVICE}")
        if not found_any:
            seen.update(present)
        places = [closest(codes, present) for codes in wanted]
        missing = [codes[0] for codes, at in zip(wanted, places, strict=True) if not at]
        # `en` also matches the `en-GB` that the other side asks for.
        if missing or len({at[0] for at in places}) < len(places):
            tally.add(f"without {(missing or wanted[-1])[0]!r} left out", unit.line)
            continue
        if any(len(at) > 1 for at in places):
            tally.add("with several variants of a language, of which the first is read", unit.line)
        found_any = True
        yield unit.line, [segment_text(variants[at[0]].find("seg")) for at in places]
    if not found_any:
        raise none_found(file, wanted, list(seen))
    tally.report()
