"""Fills in XLIFF 1.2 and 2. Elements are edited in place, so that all else stays as written."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.sax.saxutils import quoteattr

from ...corpus import structure
from ...corpus.formats.columns import listed
from ...corpus.formats.xliff import Segment, read_segments, segment_marks
from ...corpus.formats.xml_units import Node, segment_text
from ...corpus.streams import TextFile
from ...errors import InputError
from ...log import log
from ...text.codes import CodeTable
from ...text.lines import is_blank
from .accelerators import AcceleratorFinder
from .base import MALFORMED_ICU, NO_WORDS_WRITTEN, Filled, Job, edited
from .languages import UNDETERMINED, language_tag, may_be_same
from .messages import Message, translate_messages
from .xliff_inline import Markup, end_of_protected_span, escape_text, mask_content

# How machine translations are marked for review. In version 2, "reviewed" comes after this state.
TARGET_MARKS_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
SEGMENT_MARKS_2 = {"state": "translated", "subState": "h5nmt:needs-review"}
TRADOS_MARKS = {"conf": "Draft", "origin": "mt", "origin-system": "h5nmt"}

_UNTOUCHED_STATES = ("new", "needs-translation", "initial")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")


class _Document:
    """An XLIFF file's segments, and the edits to be made to its text."""

    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        self.markup = Markup(file.read())
        self.segments = list(read_segments(file))
        self._edits: list[tuple[int, int, bytes]] = []

    def units(self) -> Iterator[list[Segment]]:
        """Yield the segments of each unit."""
        for _, segments in groupby(self.segments, key=lambda segment: segment.unit.start):
            yield list(segments)

    def replace(self, start: int, stop: int, text: str) -> None:
        self._edits.append((start, stop, text.encode()))

    def set_attributes(self, node: Node, attributes: dict[str, str]) -> None:
        start_tag = _start_tag(self.markup.name(node), node.attrib | attributes)
        if self.markup.is_empty_tag(node):
            start_tag = f"{start_tag[:-1]}/>"
        self.replace(node.start, self.markup.content_start(node), start_tag)

    def text(self) -> str:
        """Return the document with all edits, and declared as UTF-8."""
        declared = _DECLARED_ENCODING.match(self.markup.data)
        if declared and declared[1].lower() != b"utf-8":
            encoding = declared[1].decode()
            log.info(f"the result is in UTF-8, and its declaration says so instead of {encoding}")
            self.replace(*declared.span(1), "UTF-8")
        return edited(self.markup.data, self._edits).decode().lstrip()


def fill(job: Job) -> Filled:
    """Translate each empty segment in the model's languages, and mark it for review."""
    document = _Document(job.source)
    reviewed_units = _keep_reviewed(document, _Document(job.earlier), job) if job.earlier else {}
    sources = [segment_text(segment.source) for segment in document.segments]
    watch = structure.StructureWatch(document.name, [structure.KEYS])
    watch.add(sources, [segment.line for segment in document.segments])
    watch.finish()
    accelerators = AcceleratorFinder(sources)
    languages = _languages_to_fill(document, job)

    fillings = []
    for segment in document.segments:
        if segment.unit.start in reviewed_units or not _is_open(segment, job):
            continue
        if segment.languages not in languages:
            job.warnings.add("in other languages left empty", segment.line)
        elif _has_unbounded_protection(segment.unit):
            job.warnings.add('left empty, as a translate="no" spans segments', segment.line)
        else:
            try:
                fillings.append(_Filling(segment, document.markup, accelerators))
            except ValueError:
                job.warnings.add(MALFORMED_ICU, segment.line)
    translate_messages([m for filling in fillings for m in filling.messages], job.translate)

    translated = []
    for filling in fillings:
        if filling.is_translated:
            translated.append(filling)
            _check_width(filling, job)
        elif filling.messages:
            job.warnings.add(NO_WORDS_WRITTEN, filling.segment.line)
    for _, group in groupby(translated, key=lambda filling: filling.segment.holder.start):
        _write_target(document, list(group))
    if translated or reviewed_units:
        _declare_target_language(document, job)
    return Filled(document.text(), len(translated), sum(reviewed_units.values()))


class _Filling:
    """One empty segment, as markup that stays and messages that are translated."""

    def __init__(self, segment: Segment, markup: Markup, accelerators: AcceleratorFinder) -> None:
        self.segment = segment
        self._markup = markup
        self._accelerators = accelerators
        self._parts = list(self._split(segment.source))
        self.messages = [part for part in self._parts if isinstance(part, Message)]

    @property
    def is_translated(self) -> bool:
        return bool(self.messages) and all(m.translation is not None for m in self.messages)

    def content(self) -> str:
        """Return the markup of the translation."""
        return "".join(
            part if isinstance(part, str) else part.codes.write(part.translation or "", escape_text)
            for part in self._parts
        )

    def _split(self, element: Node) -> Iterator[str | Message]:
        """Yield the content of `element`. Under `translate="no"`, a `mrk` may yet say "yes"."""
        if element.inherited("translate") != "no":
            codes = CodeTable("".join(element.itertext()))
            masked = mask_content(element, self._markup, codes)
            yield Message(masked, codes, line=self.segment.line, accelerators=self._accelerators)
            return
        position = self._markup.content_start(element)
        for child in element.children():
            if any(node.get("translate") == "yes" for node in child.iter("mrk")):
                yield self._markup.between(position, self._markup.content_start(child))
                yield from self._split(child)
                position = self._markup.content_stop(child)
        yield self._markup.between(position, self._markup.content_stop(element))


def _is_open(segment: Segment, job: Job) -> bool:
    """Tell whether a segment awaits its first translation."""
    has_exception = any(mrk.get("translate") == "yes" for mrk in segment.source.iter("mrk"))
    if segment.is_locked or not (segment.is_translatable or has_exception):
        return False
    if is_blank(segment_text(segment.source)):
        return False
    if _lacks_translation(segment):
        return True
    if segment.state in ("new", "needs-translation"):
        job.warnings.add("marked as untranslated, but left with the text in it", segment.line)
    return False


def _lacks_translation(segment: Segment) -> bool:
    """Tell whether the target is empty, or a copy of the source that nobody has touched."""
    target = segment_text(segment.target)
    if is_blank(target):
        return True
    if target != segment_text(segment.source):
        return False
    status = segment.trados_status
    if status is not None:
        return "conf" not in status.attrib
    default_state = "initial" if segment.is_version_2 else ""
    return (segment.state or default_state) in _UNTOUCHED_STATES


def _has_unbounded_protection(unit: Node) -> bool:
    """Tell whether an `sm` with `translate="no"` ends in another segment or element."""
    starts = (node for node in unit.iter("sm") if node.get("translate") == "no")
    return any(isinstance(sm, Node) and end_of_protected_span(sm) is None for sm in starts)


def _languages_to_fill(document: _Document, job: Job) -> set[tuple[str, str]]:
    """Return those of the document's language pairs that the model translates."""
    present = {segment.languages for segment in document.segments}
    fitting = {
        (source, target)
        for source, target in present
        if may_be_same(source, job.source_lang) and may_be_same(target, job.target_lang)
    }
    named = listed(sorted(f"{source or '?'} to {target or '?'}" for source, target in present))
    if present and not fitting:
        raise InputError(
            f"{document.name} is for {named}, but the model translates {job.source_lang or '?'} to "
            f"{job.target_lang or '?'}; use another model, or correct --source-lang and "
            "--target-lang"
        )
    for first in fitting:
        if not all(all(map(may_be_same, first, second)) for second in fitting):
            raise InputError(
                f"{document.name} has files for {named}; say which of them the model translates, "
                "with --source-lang and --target-lang"
            )
    # Of pt-BR and pt-PT, a model that is said to write one does not fill in the other.
    wanted = language_tag(job.target_lang) if job.target_lang else ""
    exact = {pair for pair in fitting if pair[1] and language_tag(pair[1]) == wanted}
    return exact if exact and "-" in wanted else fitting


def _check_width(filling: _Filling, job: Job) -> None:
    unit = filling.segment.unit
    limit = unit.inherited("maxwidth")
    length = sum(len(message.translation or "") for message in filling.messages)
    if unit.inherited("size-unit") == "char" and limit.isdecimal() and length > int(limit):
        job.warnings.add("with a translation that is longer than its maxwidth", unit.line)


def _write_target(document: _Document, fillings: list[_Filling]) -> None:
    """Write the translations that belong into one `target`, and mark them for review."""
    markup = document.markup
    segment = fillings[0].segment
    holder = segment.holder
    target = holder.child("target")
    source = holder.child("seg-source")
    if source is None:
        source = holder.child("source")
    assert source is not None

    attributes = {} if target is None else dict(target.attrib)
    if "xml:space" in source.attrib:
        attributes["xml:space"] = source.attrib["xml:space"]
    if segment.is_version_2:
        document.set_attributes(holder, SEGMENT_MARKS_2)
    else:
        attributes |= TARGET_MARKS_1
        if holder.get("approved") == "yes":
            document.set_attributes(holder, {"approved": "no"})
    for filling in fillings:
        if (status := filling.segment.trados_status) is not None:
            document.set_attributes(status, TRADOS_MARKS)

    if segment.source.tag == "mrk":
        content = _segmented_content(markup, source, target, fillings)
    else:
        content = fillings[0].content()
    name = re.sub("[^:]+$", "target", markup.name(source))
    element = f"{_start_tag(name, attributes)}{content}</{name}>"
    if target is not None:
        document.replace(target.start, markup.stop(target), element)
    else:
        before = markup.between(markup.content_start(holder), source.start)
        indent = re.findall(r"\r?\n[ \t]*\Z|\Z", before)[0]
        document.replace(markup.stop(source), markup.stop(source), indent + element)


def _segmented_content(
    markup: Markup, seg_source: Node, target: Node | None, fillings: list[_Filling]
) -> str:
    """Return the content of a version 1.2 target that has a `mrk` for each segment."""
    translations = {filling.segment.source.get("mid"): filling.content() for filling in fillings}
    target_marks = {mark.get("mid"): mark for mark in segment_marks(target)}
    source_marks = segment_marks(seg_source)
    # What lies between the segments is the target's own, unless that lacks some of them.
    is_complete = all(mark.get("mid") in target_marks for mark in source_marks)
    frame = target if is_complete and target is not None else seg_source

    content = ""
    position = markup.content_start(frame)
    for mark in segment_marks(frame):
        content += markup.between(position, mark.start)
        position = markup.stop(mark)
        mid = mark.get("mid")
        name = markup.name(mark)
        if mid in target_marks and mid not in translations:
            content += markup.element(target_marks[mid])
        else:
            content += f"{_start_tag(name, mark.attrib)}{translations.get(mid, '')}</{name}>"
    return content + markup.between(position, markup.content_stop(frame))


def _declare_target_language(document: _Document, job: Job) -> None:
    """Add the `trgLang` without which a version 2 document with targets is not valid."""
    segment = document.segments[0]
    *_, root = segment.unit.lineage()
    if not segment.is_version_2 or root.get("trgLang"):
        return
    if not job.target_lang:
        log.warning(f'{document.name} gets trgLang="und"; name the language with --target-lang')
    document.set_attributes(
        root, {"trgLang": language_tag(job.target_lang) if job.target_lang else UNDETERMINED}
    )


def _keep_reviewed(document: _Document, earlier: _Document, job: Job) -> dict[int, int]:
    """Copy each unit with a reviewed translation from the `earlier` output.

    Returns:
        For the offset of each unit that is replaced, the number of its reviewed segments.
    """
    units = dict(_units_by_key(document))
    reviewed_units = {}
    for key, old_segments in _units_by_key(earlier):
        segments = units.get(key, [])
        reviewed = _reviewed_texts(old_segments)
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
        start_tag = _start_tag(name, old_unit.attrib | namespaces)
        element = f"{start_tag}{earlier.markup.content(old_unit)}</{name}>"
        document.replace(unit.start, document.markup.stop(unit), element)
        reviewed_units[unit.start] = len(reviewed)
    return reviewed_units


def _units_by_key(document: _Document) -> Iterator[tuple[tuple[object, ...], list[Segment]]]:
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
        if not _lacks_translation(segment) and not _awaits_review(segment):
            trados = segment.trados_status
            status = segment.state if trados is None else trados.get("conf", "")
            reviewed.append((segment_text(segment.source), segment_text(segment.target), status))
    return reviewed


def _awaits_review(segment: Segment) -> bool:
    """Tell whether a segment still has the marks that `fill` gives to machine translations."""
    status = segment.trados_status
    if status is not None:
        return TRADOS_MARKS.items() <= status.attrib.items()
    if segment.is_version_2:
        return SEGMENT_MARKS_2.items() <= segment.holder.attrib.items()
    return segment.is_unfinished and segment.state == TARGET_MARKS_1["state"]


def _start_tag(name: str, attributes: dict[str, str]) -> str:
    written = [f" {key}={quoteattr(value)}" for key, value in attributes.items()]
    return f"<{name}{''.join(written)}>"
