"""From a line to the parts that are translated one by one, and the text that stays between them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..errors import InputError
from ..log import WarningCounter
from ..model.info import ModelInfo
from ..text.lines import is_blank, normalize
from ..text.placeholders import Finder
from ..text.sentences import sentences
from ..text.splitting import Row, split_row
from ..vocabulary.base import Vocabularies
from .glossary import Glossary
from .protection import Item, Protection, Speller, masks

SPLITS = ("auto", "sentences", "never")
UNSPLIT = (
    "with several sentences, of which this model may drop some; "
    "--split sentences translates them one by one"
)
_KEPT_SPACE = re.compile(
    r"(\A\s+|(?<!\s)\s*+(?<=\s)\Z|(?<!\s)[^\S\t-\r\x85\u2028\u2029]*+[\t-\r\x85\u2028\u2029]\s*)"
)


@dataclass
class Part:
    masked: Row  # with one character for each placeholder and term
    items: Mapping[str, Item]
    protection: Protection | None
    prefix: str = ""
    lead: str = ""  # a corpus tag that its line began with, and a space
    ids: list[list[int]] = field(default_factory=list)  # of each source

    @property
    def shown(self) -> Row:
        """What the model reads."""
        first = self.protection.source if self.protection else self.masked[0]
        return (self.lead + first, *self.masked[1:])

    @property
    def original(self) -> Row:
        table = {ord(mask): self.items[mask].source for mask in self.items.keys() & self.masked[0]}
        return (self.masked[0].translate(table), *self.masked[1:])


class Line(NamedTuple):
    number: int
    source: str  # the first, without a corpus tag
    layout: list[str | list[Part]]  # text that stays, and runs of sentences

    @property
    def parts(self) -> list[Part]:
        return [part for run in self.layout if not isinstance(run, str) for part in run]


@dataclass
class Cutter:
    """`finder` is None unless placeholders are protected."""

    vocabularies: Vocabularies
    speller: Speller
    info: ModelInfo
    room: int  # the most tokens that the model takes
    tag: str
    split: str
    finder: Finder | None
    glossary: Glossary | None
    warnings: WarningCounter

    def __post_init__(self) -> None:
        if self.split not in SPLITS:
            raise InputError(f"split cannot be {self.split!r}; give one of {', '.join(SPLITS)}")
        self._familiar = min(max(self.info.longest_source, 16), self.room)

    def cut(
        self, rows: Sequence[Row], prefixes: Sequence[str], numbers: Sequence[int]
    ) -> list[Line]:
        lines = [self._line(row, number) for row, number in zip(rows, numbers, strict=True)]
        self._encode([part for line in lines for part in line.parts])
        for line, prefix in zip(lines, prefixes, strict=True):
            for run in line.layout:
                if not isinstance(run, str):
                    run[:] = [each for part in run for each in self._short(part, line.number)]
            if prefix:
                self._deal_out(prefix, line.parts)
        return lines

    def _line(self, row: Row, number: int) -> Line:
        """A corpus tag that the line brings is no markup, and goes before each of its parts."""
        if self.vocabularies.sourceless:
            return Line(number, "", [[Part(row, {}, None)]])
        tag, _, rest = row[0].lstrip().partition(" ")
        has_tag = tag and tag in (self.vocabularies.tags or ()) and not is_blank(rest)
        row = (rest, *row[1:]) if has_tag else row
        line = Line(number, row[0], list(self._layout(row, number)))
        for part in line.parts if has_tag else ():
            part.lead = f"{tag} "
        return line

    def _layout(self, row: Row, number: int) -> Iterator[str | list[Part]]:
        items: dict[str, Item] = {}
        free, first, done = masks(row[0]), "", 0
        for text, start, kind in self.finder(row[0]) if self.finder else ():
            items[mask := next(free)] = Item(text, text, kind)
            first, done = first + row[0][done:start] + mask, start + len(text)
        first, others = first + row[0][done:], tuple(map(normalize, row[1:]))
        chunks = _KEPT_SPACE.split(first) if self.finder and first.strip() else [first]
        if others and sum(bool(chunk.strip()) for chunk in chunks) > 1:
            raise InputError(
                f"line {number:,} has a line break or tab, and there are several sources"
            )
        for chunk in chunks:
            words = (
                "".join(character for character in chunk if character not in items)
                if items
                else chunk
            )
            if self.finder and (
                is_blank(words) or (words != chunk and not re.search(r"\w", words))
            ):
                yield Part((chunk,), items, None).original[0]
            elif any(masked := (self._with_terms(normalize(chunk), items, free), *others)):
                yield [self._part(each, items) for each in self._sentences(masked, number)]

    def _with_terms(self, text: str, items: dict[str, Item], free: Iterator[str]) -> str:
        parts, done = [], 0
        for start, stop, translation in self.glossary.find(text) if self.glossary else ():
            items[mask := next(free)] = Item(text[start:stop], translation, "term")
            parts += [text[done:start], mask]
            done = stop
        return "".join(parts) + text[done:]

    def _sentences(self, row: Row, number: int) -> list[Row]:
        """Several sources are split only if they agree on the number."""
        expects_single = self.info.single_sentences
        if self.split == "never" or (self.split == "auto" and expects_single is False):
            return [row]
        sides = [sentences(text, self.info.source_lang) for text in row]
        if len(sides[0]) > 1 and self.split == "auto" and not expects_single:
            self.warnings.add(UNSPLIT, number)
        elif len(set(map(len, sides))) == 1:
            return list(zip(*sides, strict=True))
        elif len(sides[0]) > 1:
            self.warnings.add("left unsplit, as the sources differ in their sentences", number)
        return [row]

    def _part(self, masked: Row, items: Mapping[str, Item]) -> Part:
        if not self.finder and items.keys().isdisjoint(masked[0]):
            return Part(masked, items, None)
        finder = self.finder or Finder(built_in=False)
        return Part(masked, items, Protection(masked[0], items, finder, self.speller))

    def _encode(self, parts: list[Part]) -> list[Part]:
        if parts:
            block = [list(side) for side in zip(*(part.shown for part in parts), strict=True)]
            for part, *ids in zip(parts, *self.vocabularies.encode(block, self.tag), strict=True):
                part.ids = ids
        return parts

    def _short(self, part: Part, number: int) -> list[Part]:
        def made(rows: list[Row]) -> list[Part]:
            return self._encode(
                [replace(self._part(row, part.items), lead=part.lead) for row in rows]
            )

        if (length := max(map(len, part.ids))) <= min(2 * self._familiar, self.room):
            return [part]
        parts = made(
            split_row(part.masked, lambda row: max(map(len, made([row])[0].ids)) <= self._familiar)
        )
        self.warnings.add(
            "with far more tokens than any in training, translated in pieces",
            number,
            message=f"line {number:,} has {length:,} tokens, far more than any in training "
            f"({self.info.longest_source:,}); translating it in {len(parts):,} pieces",
        )
        return parts

    def _deal_out(self, prefix: str, parts: list[Part]) -> None:
        """A sentence of the prefix for each part. All but the last are whole, so end in a space."""
        pieces = sentences(prefix.rstrip(), self.info.target_lang) if len(parts) > 1 else []
        pieces = (
            [*pieces[: len(parts) - 1], " ".join(pieces[len(parts) - 1 :])] if pieces else [prefix]
        )
        *whole, last = filter(None, pieces)
        dealt = [*(f"{each} " for each in whole), last.rstrip() + " " * prefix.endswith(" ")]
        for part, piece in zip(parts, dealt, strict=False):
            part.prefix = piece
