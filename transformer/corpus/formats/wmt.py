"""Reads WMT's XML test sets, from 2021 on: documents with a source and any number of references."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ...log import WarningCounter
from ..streams import TextFile
from .columns import listed
from .languages import ADVICE, closest, none_found, wanted_codes
from .rows import Record, Request, Rows, in_blocks, padded
from .xml_units import read_units, segment_text

_Version = dict[str, str]  # the source or one reference of a document: its texts by segment id


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield a row for each segment that has all the requested languages."""
    records = _records(file, request)
    if request.all_references:
        records = padded(list(records))
    yield from in_blocks(file, records)


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted = wanted_codes(file, request)
    roles = ["src"] * request.sources + ["ref"] * request.targets
    warnings = WarningCounter(file.name, "segment")
    seen_languages: set[str] = set()
    languages_by_side: list[set[str]] = [set() for _ in roles]
    has_rows = False
    for document in read_units(file, "dataset", ["doc"]):
        line = document.line
        versions = [child for child in document if child.tag in ("src", "ref")]
        present = tuple(version.get("lang", "") for version in versions)
        seen_languages.update(present)

        sides: list[list[_Version]] = []
        for codes, role, languages in zip(wanted, roles, languages_by_side, strict=True):
            if codes:
                indices = closest(codes, present)
            else:
                indices = [index for index, version in enumerate(versions) if version.tag == role]
                languages.update(present[index] for index in indices)
            if len(languages) > 1:
                names = listed(sorted(seen_languages))
                raise file.error(line, f"it has the languages {names}; {ADVICE}")
            sides.append([_texts_by_id(file, line, versions[index]) for index in indices])

        for segment_id in dict.fromkeys(seg.get("id", "") for seg in document.iter("seg")):
            texts = [[texts[segment_id] for texts in side if segment_id in texts] for side in sides]
            if not all(texts):
                warnings.add("without both languages left out", line)
                continue
            row = [side[0] for side in texts]
            further_references = texts[-1][1:] if request.targets else []
            if request.all_references:
                row += further_references
            elif further_references:
                warnings.add("with several references, of which the first is read", line)
            has_rows = True
            yield line, row
    if not has_rows:
        raise none_found(file, wanted, seen_languages)
    warnings.report()


def _texts_by_id(file: TextFile, line: int, version: Element) -> _Version:
    segments = list(version.iter("seg"))
    # A line break in a segment is only the layout of the XML.
    texts = {
        segment.get("id", ""): segment_text(segment).replace("\n", " ") for segment in segments
    }
    if len(texts) < len(segments):
        raise file.error(line, "segments of this document share an id; give each its own")
    return texts
