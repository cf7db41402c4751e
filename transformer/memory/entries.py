"""The entries of a translation memory, oldest first."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ..storage.hdf5 import Reader, Writer, interpreting


class Found(NamedTuple):
    entry: int
    score: float  # at most 1


@dataclass(frozen=True)
class Match:
    source: str  # empty, if the entry is plain target-language text
    target: str
    score: float


@dataclass
class Entries:
    """Normalised text. A source may be empty; a target never is."""

    sources: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.targets)

    def extend(self, sources: Iterable[str], targets: Iterable[str]) -> None:
        self.sources += sources
        self.targets += targets

    def match(self, found: Found) -> Match:
        return Match(self.sources[found.entry], self.targets[found.entry], round(found.score, 4))

    def write(self, file: Writer) -> None:
        file.meta["memory"] = {"entries": len(self)}
        for name, lines in (("sources", self.sources), ("targets", self.targets)):
            file.add_bytes(f"memory/{name}", "\n".join(lines).encode())

    @classmethod
    def read(cls, file: Reader) -> Self | None:
        if "memory" not in file.meta:
            return None
        with interpreting(file.path):
            names = ("memory/sources", "memory/targets")
            sources, targets = (file.read_bytes(name).decode().split("\n") for name in names)
            if not len(sources) == len(targets) == file.meta["memory"]["entries"]:
                raise ValueError("the sides of its memory differ in length")
        return cls(sources, targets)
