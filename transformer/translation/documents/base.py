"""What filling in needs and gives, for any kind of catalogue."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import AnyStr, NamedTuple

from ...corpus.streams import TextFile
from ...log import WarningCounter
from .messages import Translate

MALFORMED_ICU = "left empty, as the ICU or Java syntax is not well formed"
NO_WORDS_WRITTEN = "left empty, as the model wrote no words"


@dataclass(frozen=True)
class Job:
    """One catalogue to fill in.

    Attributes:
        source: The catalogue.
        translate: Translates its texts.
        warnings: Counts what is left out.
        source_lang: What the model reads, if that is known.
        target_lang: What the model writes, if that is known.
        earlier: The file that the result will replace. Its reviewed translations are kept.
        earlier_drafts: The checksums of what the model wrote into that file, if it records them.
    """

    source: TextFile
    translate: Translate
    warnings: WarningCounter
    source_lang: str | None = None
    target_lang: str | None = None
    earlier: TextFile | None = None
    earlier_drafts: Collection[str] | None = None


class Filled(NamedTuple):
    """A catalogue that has been filled in."""

    text: str
    translated: int  # how many messages
    kept: int  # how many reviewed translations came from the earlier output
    drafts: Collection[str]  # the checksums of the new translations


def edited(text: AnyStr, edits: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    """Apply edits that do not overlap: each a start, a stop, and what replaces that stretch.

    Insertions at one position stay in the given order.
    """
    parts = []
    position = 0
    for start, stop, replacement in sorted(edits, key=lambda edit: edit[:2]):
        parts += [text[position:start], replacement]
        position = stop
    parts.append(text[position:])
    return text[:0].join(parts)
