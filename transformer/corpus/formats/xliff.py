"""Reads XLIFF 1.2 and 2, with Trados's extensions, as segments with a status.

`read_segments` serves both `read`, which gives training pairs, and the filling in of a file.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ...log import WarningCounter
from ...text.lines import is_blank
from ..streams import TextFile
from .languages import TARGET, none_found, sides_of_pair, wanted_codes
from .rows import Record, Request, Rows, in_blocks
from .xml_units import Node, read_units, segment_text

_UNFINISHED_STATES = ("new", "initial", "needs-", "rejected")  # how their names begin
_TRADOS_CONFIRMED = ("Translated", "ApprovedTranslation", "ApprovedSignOff")


@dataclass(frozen=True)
class Segment:
    """A source and its translation. An XLIFF 1.2 unit without a `seg-source` is one segment."""

    unit: Node  # the `trans-unit` of version 1.2, or the `unit` of version 2
    holder: Node  # the parent of `source` and `target`: that `trans-unit`, or a `segment`
    source: Node  # a `source` or `seg-source`, or a `mrk` inside one
    target: Node | None  # the `target`, or its `mrk` with the same `mid`

    @property
    def line(self) -> int:
        return self.holder.line

    @property
    def is_version_2(self) -> bool:
        return self.holder.tag == "segment"

    @property
    def languages(self) -> tuple[str, str]:
        """The codes of the source and the target, blank where the file does not say."""
        source = self.unit.inherited("source-language") or self.unit.inherited("srcLang")
        target = self.unit.inherited("target-language") or self.unit.inherited("trgLang")
        return source, target or self._target_attribute("xml:lang")

    @property
    def trados_status(self) -> Node | None:
        """The `sdl:seg` element in which Trados keeps this segment's status."""
        definitions = self.holder.child("seg-defs")
        if definitions is None:
            return None
        # Trados escapes the space in the id of a split segment: "1_x0020_a" is "1 a".
        segment_id = self.source.get("mid", "").replace("_x0020_", " ")
        return next((seg for seg in definitions.children() if seg.get("id") == segment_id), None)

    @property
    def is_locked(self) -> bool:
        status = self.trados_status
        return status is not None and status.get("locked") == "true"

    @property
    def is_translatable(self) -> bool:
        return self.source.inherited("translate") != "no"

    @property
    def state(self) -> str:
        return (
            self.holder.get("state", "") if self.is_version_2 else self._target_attribute("state")
        )

    @property
    def is_unfinished(self) -> bool:
        """Whether the translation is marked as new, a draft, rejected or in need of review."""
        status = self.trados_status
        if status is not None and "conf" in status.attrib:
            return status.get("conf") not in _TRADOS_CONFIRMED
        if self.holder.get("approved") == "yes":
            return False
        if self.state == "translated":
            return "needs-review" in self.holder.get("subState", "")
        return self.state.startswith(_UNFINISHED_STATES)

    def _target_attribute(self, name: str) -> str:
        target = self.holder.child("target")
        return "" if target is None else target.get(name, "")


def read_segments(file: TextFile) -> Iterator[Segment]:
    """Yield all segments of all files in the document."""
    for unit in read_units(file, "xliff", ["trans-unit", "unit", "segment"]):
        holders = unit.children() if unit.tag == "unit" else [unit]
        for holder in holders:
            if holder.tag in ("trans-unit", "segment"):
                yield from _segments_in(unit, holder)


def segment_marks(element: Node | None) -> list[Node]:
    """Return the `mrk` elements that cut the source or target of version 1.2 into segments."""
    marks = []
    for child in [] if element is None else element.children():
        if child.tag == "mrk" and child.get("mtype") == "seg":
            marks.append(child)
        else:
            marks += segment_marks(child)
    return marks


def _segments_in(unit: Node, holder: Node) -> Iterator[Segment]:
    source = holder.child("source")
    target = holder.child("target")
    source_marks = segment_marks(holder.child("seg-source"))
    target_marks = {mark.get("mid"): mark for mark in segment_marks(target)}
    # A tool that ignores segments translates the whole unit.
    is_translated_whole = not target_marks and not is_blank(segment_text(target))
    if source_marks and not is_translated_whole:
        for mark in source_marks:
            yield Segment(unit, holder, mark, target_marks.get(mark.get("mid")))
    elif source is not None:
        yield Segment(unit, holder, source, target)


def read(file: TextFile, request: Request) -> Iterator[Rows]:
    """Yield a row for each segment in the requested languages whose translation is finished."""
    return in_blocks(file, _records(file, request))


def _records(file: TextFile, request: Request) -> Iterator[Record]:
    wanted = wanted_codes(file, request)
    warnings = WarningCounter(file.name, "segment")
    sides_by_languages: dict[tuple[str, str], list[int]] = {}
    has_rows = False
    for segment in read_segments(file):
        languages = segment.languages
        if languages not in sides_by_languages:
            sides_by_languages[languages] = sides_of_pair(request, wanted, languages)
        sides = sides_by_languages[languages]
        texts = segment_text(segment.source), segment_text(segment.target)
        if not sides:
            warnings.add("in other languages left out", segment.line)
        elif not segment.is_translatable:
            warnings.add("marked as not to be translated left out", segment.line)
        elif TARGET in sides and is_blank(texts[TARGET]):
            warnings.add("without a translation left out", segment.line)
        elif TARGET in sides and segment.is_unfinished:
            warnings.add("whose translation is marked as unfinished left out", segment.line)
        else:
            has_rows = True
            yield segment.line, [texts[side] for side in sides]
    warnings.report()
    if not has_rows:
        raise none_found(file, wanted, [code for pair in sides_by_languages for code in pair])
