"""The marks of a machine translation, and what a segment's status says about its target."""

from ....corpus.formats.xliff import Segment
from ....corpus.formats.xml_units import segment_text
from ....text.lines import is_blank

# How machine translations are marked for review. In version 2, "reviewed" comes after this state.
TARGET_MARKS_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
SEGMENT_MARKS_2 = {"state": "translated", "subState": "h5nmt:needs-review"}
TRADOS_MARKS = {"conf": "Draft", "origin": "mt", "origin-system": "h5nmt"}

_UNTOUCHED_STATES = ("new", "needs-translation", "initial")
_STUBS = ("TODO", "TBD", "FIXME", "XXX")


def lacks_translation(segment: Segment) -> bool:
    """Tell whether the target is empty, or a stub or a copy that nobody has touched."""
    target = segment_text(segment.target)
    if is_blank(target):
        return True
    source = segment_text(segment.source)
    if target in _STUBS or target == f"__{source}":  # the latter is Symfony's
        return segment.state in _UNTOUCHED_STATES and not source.isupper()
    if target != source:
        return False
    status = segment.trados_status
    if status is not None:
        return "conf" not in status.attrib
    default_state = "initial" if segment.is_version_2 else ""
    return (segment.state or default_state) in _UNTOUCHED_STATES


def awaits_review(segment: Segment) -> bool:
    """Tell whether a segment still has the marks that `fill` gives to machine translations."""
    status = segment.trados_status
    if status is not None:
        # Another tool would leave Trados's marks alone, and change the target's state.
        has_same_state = segment.state in ("", TARGET_MARKS_1["state"])
        return has_same_state and TRADOS_MARKS.items() <= status.attrib.items()
    if segment.is_version_2:
        return SEGMENT_MARKS_2.items() <= segment.holder.attrib.items()
    return segment.is_unfinished and segment.state == TARGET_MARKS_1["state"]
