"""Carries the units that people have reviewed from an earlier output into the new one."""

from collections.abc import Iterator

from ....corpus.formats.xliff import Segment
from ....corpus.formats.xml_units import segment_text
from ....errors import InputError
from ..base import Job
from ..drafts import checksum
from ..languages import may_be_same
from .document import Document, start_tag_of
from .status import awaits_review, lacks_translation


def keep_reviewed(document: Document, earlier: Document, job: Job) -> dict[int, int]:
    """Copy each unit with a reviewed translation from the `earlier` output.

    Returns:
        For the offset of each unit that is replaced, the number of its reviewed segments.
    """
    units = dict(_units_by_key(document))
    reviewed_units = {}
    for key, old_segments in _units_by_key(earlier):
        segments = units.get(key, [])
        reviewed = _reviewed_texts(old_segments)
        reviewed += _corrected_drafts(old_segments, segments, earlier, job)
        already = _reviewed_texts(segments)
        if set(reviewed) <= set(already):
            continue
        old_unit = old_segments[0].unit
        if not segments or not _is_same_unit(segments, old_segments):
            raise InputError(
                f"{earlier.name}, line {old_unit.line:,}: this reviewed translation would be "
                f"lost, as {document.name} has no such unit, or another source for it; write the "
                "result to another file"
            )
        unit = segments[0].unit
        if not {target for _, target, _ in already} <= {target for _, target, _ in reviewed}:
            job.warnings.add(f"with another translation in {earlier.name}, which stays", unit.line)
        # A translation tool may have declared its namespace further out.
        namespaces = {
            name: old_unit.inherited(name)
            for node in old_unit.lineage()
            for name in node.attrib
            if name.startswith("xmlns") and unit.inherited(name) != old_unit.inherited(name)
        }
        name = earlier.markup.name(old_unit)
        start_tag = start_tag_of(name, old_unit.attrib | namespaces)
        element = f"{start_tag}{earlier.markup.content(old_unit)}</{name}>"
        document.replace(unit.start, document.markup.stop(unit), element)
        reviewed_units[unit.start] = len(reviewed)
    return reviewed_units


def _units_by_key(document: Document) -> Iterator[tuple[tuple[object, ...], list[Segment]]]:
    """Yield each unit's segments, with a key that also tells equal ids apart."""
    occurrences: dict[tuple[str | None, ...], int] = {}
    for segments in document.units():
        unit = segments[0].unit
        file = next((node for node in unit.lineage() if node.tag == "file"), unit)
        key = file.get("original"), file.get("id"), unit.get("id")
        occurrences[key] = occurrences.get(key, 0) + 1
        yield (*key, occurrences[key]), segments


def _is_same_unit(segments: list[Segment], old_segments: list[Segment]) -> bool:
    """Compare languages and sources. A tool may have cut the unit into other segments."""

    def source(unit: list[Segment]) -> str:
        return "".join("".join(segment_text(segment.source).split()) for segment in unit)

    same_languages = all(map(may_be_same, segments[0].languages, old_segments[0].languages))
    return same_languages and source(segments) == source(old_segments)


def _reviewed_texts(segments: list[Segment]) -> list[tuple[str, str, str]]:
    """List the source, target and status of each segment that a person has worked on."""
    reviewed = []
    for segment in segments:
        if not lacks_translation(segment) and not awaits_review(segment):
            trados = segment.trados_status
            status = segment.state if trados is None else trados.get("conf", "")
            reviewed.append((segment_text(segment.source), segment_text(segment.target), status))
    return reviewed


def _corrected_drafts(
    old_segments: list[Segment], segments: list[Segment], earlier: Document, job: Job
) -> list[tuple[str, str, str]]:
    """List, likewise, those that await review but are neither the model's nor in `segments`."""
    if job.earlier_drafts is None:  # translation tools change the state of what is edited
        return []
    present = {segment_text(segment.target) for segment in segments}
    return [
        (segment_text(old.source), segment_text(old.target), old.state)
        for old in old_segments
        if old.target is not None
        and awaits_review(old)
        and not lacks_translation(old)
        and segment_text(old.target) not in present
        and checksum(earlier.markup.content(old.target)) not in job.earlier_drafts
    ]
