"""The entries of a translation memory, and the results of looking a line up in them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ..storage.hdf5 import Reader, Writer, interpreting
from ..text.whitespace import join_texts, split_texts


class Hit(NamedTuple):
    """An entry that an index has found."""

    entry: int  # its place in `Entries`
    score: float  # at most 1


@dataclass(frozen=True)
class Match:
    """An entry of a translation memory that a model has read beside a line.

    Attributes:
        source: The entry's source. It is empty if the entry is plain target-language text.
        target: The entry's target.
        score: How much it resembles the line, at most 1.
    """

    source: str
    target: str
    score: float


@dataclass
class Entries:
    """Pairs of normalised text, oldest first. A source may be empty; a target never is."""

    sources: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.targets)

    def extend(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        """Add entries in place, as an index shares the two lists."""
        self.sources += sources
        self.targets += targets

    def match(self, hit: Hit) -> Match:
        """Give a hit its texts."""
        return Match(self.sources[hit.entry], self.targets[hit.entry], round(hit.score, 4))

    def write(self, file: Writer) -> None:
        """Add the entries to a data set's training file, or to a model file."""
        file.meta["memory"] = {"entries": len(self)}
        file.add_bytes("memory/sources", join_texts(self.sources).encode())
        file.add_bytes("memory/targets", join_texts(self.targets).encode())

    @classmethod
    def read(cls, file: Reader) -> Self | None:
        """Read a file's entries, if it has any."""
        if "memory" not in file.meta:
            return None
        with interpreting(file.path):
            sources = split_texts(file.read_bytes("memory/sources").decode())
            targets = split_texts(file.read_bytes("memory/targets").decode())
            if not len(sources) == len(targets) == file.meta["memory"]["entries"]:
                raise ValueError("the sides of its memory differ in length")
        return cls(sources, targets)
