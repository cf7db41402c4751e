"""Fills in XLIFF 1.2 and 2."""

import re
from collections.abc import Iterator
from itertools import groupby

from ....corpus import structure
from ....corpus.formats.columns import listed
from ....corpus.formats.xliff import Segment, segment_marks
from ....corpus.formats.xml_units import Node, segment_text
from ....errors import InputError
from ....log import log
from ....text.codes import CodeTable
from ....text.lines import is_blank
from ..accelerators import AcceleratorFinder
from ..base import MALFORMED_ICU, NO_WORDS_WRITTEN, Filled, Job
from ..drafts import checksum
from ..languages import UNDETERMINED, language_tag, may_be_same
from ..messages import Message, translate_messages
from .document import Document, start_tag_of
from .inline import Markup, end_of_protected_span, escape_text, mask_content
from .reviewed import keep_reviewed
from .status import SEGMENT_MARKS_2, TARGET_MARKS_1, TRADOS_MARKS, lacks_translation


def fill(job: Job) -> Filled:
    """Translate each empty segment in the model's languages, and mark it for review."""
    document = Document(job.source)
    reviewed_units = keep_reviewed(document, Document(job.earlier), job) if job.earlier else {}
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
    drafts = [checksum(filling.content()) for filling in translated]
    return Filled(document.text(), len(translated), sum(reviewed_units.values()), drafts)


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
    if lacks_translation(segment):
        return True
    if segment.state in ("new", "needs-translation"):
        job.warnings.add("marked as untranslated, but left with the text in it", segment.line)
    return False


def _has_unbounded_protection(unit: Node) -> bool:
    """Tell whether an `sm` with `translate="no"` ends in another segment or element."""
    starts = (node for node in unit.iter("sm") if node.get("translate") == "no")
    return any(isinstance(sm, Node) and end_of_protected_span(sm) is None for sm in starts)


def _languages_to_fill(document: Document, job: Job) -> set[tuple[str, str]]:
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
    """Count a translation that is longer than its unit allows."""
    unit = filling.segment.unit
    limit = unit.inherited("maxwidth")
    length = sum(len(message.translation or "") for message in filling.messages)
    if unit.inherited("size-unit") == "char" and limit.isdecimal() and length > int(limit):
        job.warnings.add("with a translation that is longer than its maxwidth", unit.line)


def _write_target(document: Document, fillings: list[_Filling]) -> None:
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
    element = f"{start_tag_of(name, attributes)}{content}</{name}>"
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
            content += f"{start_tag_of(name, mark.attrib)}{translations.get(mid, '')}</{name}>"
    return content + markup.between(position, markup.content_stop(frame))


def _declare_target_language(document: Document, job: Job) -> None:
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
