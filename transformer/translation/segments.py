"""A line to translate, and the parts that `segmenter` cuts it into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..memory.entries import Match
from ..text.numbers import find_numbers
from ..text.placeholders import Finder, Span
from ..text.splitting import Row
from .handling import TextHandling
from .masking import Masks
from .protection import Protection


class Input(NamedTuple):
    """One line to translate."""

    row: Row
    number: int  # for warnings, and for sampling
    prefix: str = ""  # normalised, but for a last space, which says that its last word is whole
    spans: Sequence[Span] | None = None  # if the caller knows the first source's placeholders


@dataclass(frozen=True)
class Fixed:
    """Text whose translation is known without the model: it is copied, or is in the memory."""

    source: str
    text: str
    matches: Sequence[Match] = ()  # if it is in the memory: that entry, and the next best


@dataclass
class Segment:
    """What the model translates at once: a sentence, a whole line, or a piece of a long one."""

    masked: Row  # only the first source has masks
    line: "Line" = field(repr=False)
    protection: Protection | None = None
    shown: Row = ()  # the text that the model reads
    ids: list[list[int]] = field(default_factory=list)  # of each source
    prefix: str = ""

    @property
    def original(self) -> Row:
        """Its sources as the line has them."""
        return (self.line.masks.unmask(self.masked[0]), *self.masked[1:])

    def count_constraints(self, handling: TextHandling) -> int:
        """Count the placeholders, terms and numbers that its translation must have."""
        numbers = find_numbers(self.masked[0]) if handling.keep_numbers else []
        return len(self.line.masks.items_in(self.masked[0])) + len(numbers)


@dataclass
class Line:
    """A line that has been cut.

    Attributes:
        number: Its number in the input.
        masks: Its protected items.
        finder: Finds the placeholders that the model must not make up; None if it may.
        tag: Goes before each of its segments.
        blocks: Their translations are concatenated. Those within a block are sentences, and are
            joined as such.
    """

    number: int
    masks: Masks
    finder: Finder | None = None
    tag: str = ""
    blocks: list[list[Segment | Fixed]] = field(default_factory=list)

    @property
    def segments(self) -> list[Segment]:
        return [part for block in self.blocks for part in block if isinstance(part, Segment)]
