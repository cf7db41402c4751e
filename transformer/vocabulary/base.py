"""What every vocabulary offers, and the set of them that belongs to a data set or a model."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

from .. import registry
from ..errors import InputError
from ..storage.hdf5 import Reader, Writer, interpreting
from ..text.lines import is_blank, normalize


class Vocabulary(ABC):
    """Maps normalised lines to ids and back. Every encoded line ends with `end`."""

    kind: ClassVar[str]
    pieces: list[str]
    start: int  # the decoder's first input
    end: int
    unknown: int | None
    unwritable: tuple[int, ...] = ()  # ids that search must not choose
    keeps_no_break_spaces = False  # in targets
    editable = True  # false if more than the end token follows a line's text

    @abstractmethod
    def __init__(self, stored: bytes) -> None:
        self.stored = stored
        self._keeps: dict[str, bool] = {}  # by character

    @abstractmethod
    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]: ...

    @abstractmethod
    def decode(self, rows: list[list[int]]) -> list[str]:
        """The text that was encoded, given ids without the final `end`."""

    def detokenize(self, text: str) -> str:
        """Decoded text or a reference, as it is shown to users and to BLEU."""
        return self.normalize_target(text)

    def normalize_target(self, text: str) -> str:
        """A target or a prefix in the form that the training targets had."""
        return normalize(text, self.keeps_no_break_spaces)

    def dropped(self, lines: list[str]) -> dict[int, list[str]]:
        """By the index of a line, its characters or words that encoding loses."""
        characters = set("".join(lines))
        if new := [each for each in characters if each not in self._keeps]:
            rows = [ids[:-1] for ids in self.encode(new)]
            for character, ids, back in zip(new, rows, self.decode(rows), strict=True):
                kept = self.unknown not in ids and not is_blank(back)
                self._keeps[character] = kept or is_blank(character)
        lost, found = {each for each in characters if not self._keeps[each]}, {}
        for index, ids in enumerate(self.encode(lines) if lines else []):
            if not lost.isdisjoint(lines[index]):
                found[index] = [character for character in lines[index] if character in lost]
            elif self.unknown in ids:  # a piece is missing, though its characters are there
                words = lines[index].split()
                pairs = zip(words, self.encode(words), strict=True)
                found[index] = [word for word, ids in pairs if self.unknown in ids] or words
        return found

    def spellings(self) -> list[bytes]:
        """The bytes that each id stands for, which may be only a part of a character."""
        return [piece.encode() for piece in self.pieces]

    def cuts(self) -> list[list[tuple[int, int]]]:
        """For each id, the pairs of pieces that spell it. Whole words have none."""
        return [[] for _ in self.pieces]

    def for_language(self, code: str) -> "Vocabulary":
        """Only pretrained multilingual vocabularies mark the language of a line."""
        return self

    def with_codes(self, codes: Sequence[str]) -> "Vocabulary":
        """Grown by those of these language codes that it needs and lacks."""
        return self

    def prompted(self, form: str | None, sources: int) -> tuple["Vocabulary", ...] | None:
        """The sides for so many sources, if this is a vocabulary that makes a prompt of them."""
        return None

    def lacking(self, lines: Iterable[str]) -> list[str]:
        """What it would need as pieces, in order to hold these lines."""
        characters = sorted({character for line in lines for character in line})
        return [characters[index] for index in self.dropped(characters)]

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> "Vocabulary":
        """With those of `tags` that it lacks, and all `pieces`. Its ids keep their meaning."""
        raise InputError(f"a vocabulary of the kind {self.kind!r} cannot grow")

    def extends(self, other: "Vocabulary") -> bool:
        """Whether each id of `other` means the same here. A blank piece is a spare id."""
        pairs = zip(self.pieces, other.pieces, strict=False)
        alike = self.kind == other.kind and len(self) >= len(other)
        return alike and all(theirs in (ours, "") for ours, theirs in pairs)

    def __len__(self) -> int:
        return len(self.pieces)

    @cached_property
    def blank_ids(self) -> list[int]:
        """The ids that show nothing on their own."""
        texts = self.decode([[index] for index in range(len(self))])
        return [index for index, text in enumerate(texts) if is_blank(self.detokenize(text))]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for vocabularies in which every id means the same."""
        meaning = json.dumps([self.kind, self.start, self.end, self.pieces])
        return hashlib.sha256(meaning.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Vocabularies:
    """One vocabulary per side, the target last. Sides that share one hold the same object."""

    sides: tuple[Vocabulary, ...]
    source_prefix: str = ""
    tags: tuple[str, ...] | None = None  # of the training corpora, with "" for none; if known
    sourceless: bool = False  # a language model's: its one source is always empty

    @property
    def sources(self) -> tuple[Vocabulary, ...]:
        return self.sides[:-1]

    @property
    def target(self) -> Vocabulary:
        return self.sides[-1]

    @property
    def distinct(self) -> list[Vocabulary]:
        return list(dict.fromkeys(self.sides))

    @property
    def editable(self) -> bool:
        """Whether stored examples can be joined, or edited as text."""
        return not self.sourceless and all(side.editable for side in self.sides)

    @property
    def like_target(self) -> list[int]:
        """The sources in which an id means what it does in the target."""
        ours = self.target.fingerprint
        return [side for side, each in enumerate(self.sources) if each.fingerprint == ours]

    @property
    def fingerprint(self) -> str:
        joined = " ".join(side.fingerprint for side in self.sides)
        return hashlib.sha256(joined.encode()).hexdigest()[:16]

    def adapted(
        self, source_prefix: str | None, source_lang: str | None, target_lang: str | None
    ) -> "Vocabularies":
        """The same ids with another prefix or other languages, where those are given."""
        codes = zip(self.sides, [*[source_lang] * len(self.sources), target_lang], strict=True)
        sides = tuple(side.for_language(code) if code else side for side, code in codes)
        sides[-1].keeps_no_break_spaces = self.target.keeps_no_break_spaces
        prefix = self.source_prefix if source_prefix is None else source_prefix
        return replace(self, sides=sides, source_prefix=prefix)

    def prompted(self, form: str | None, sources: int) -> "Vocabularies":
        """For so many sources, which a pretrained decoder-only model reads in a prompt."""
        sides = self.target.prompted(form, sources)
        if not sides and form is not None:
            raise InputError("--prompt is for pretrained decoder-only models; use --source-prefix")
        return replace(self, sides=sides, sourceless=not sources) if sides else self

    def encode(
        self, block: Sequence[list[str]], tag: str = "", threads: int = 1
    ) -> list[list[list[int]]]:
        """Encode the first `len(block)` sides. The prefix and `tag` go before the first source."""
        lead = self.source_prefix + (f"{tag} " if tag else "")
        first = [""] * len(block[0]) if self.sourceless else block[0]
        first = [normalize(lead + line) for line in first] if lead else first
        sides = zip(self.sides, [first, *block[1:]], strict=False)
        return [vocabulary.encode(lines, threads) for vocabulary, lines in sides]

    def write(self, file: Writer) -> None:
        distinct = self.distinct
        for index, vocabulary in enumerate(distinct):
            file.add_bytes(f"vocabularies/{index}", vocabulary.stored)
        file.meta["vocabularies"] = {
            "kinds": [vocabulary.kind for vocabulary in distinct],
            "sizes": [len(vocabulary) for vocabulary in distinct],
            "sides": [distinct.index(side) for side in self.sides],
            "source_prefix": self.source_prefix,
            "fingerprint": self.fingerprint,
        }
        if self.target.keeps_no_break_spaces:
            file.meta["vocabularies"]["no_break_spaces"] = True
        if self.sourceless:
            file.meta["vocabularies"]["sourceless"] = True
        if self.tags is not None:
            file.meta["vocabularies"]["tags"] = list(self.tags)

    @classmethod
    def read(cls, file: Reader) -> Self:
        with interpreting(file.path):
            meta = file.meta["vocabularies"]
            distinct = [
                registry.lookup("vocabulary", kind)(file.read_bytes(f"vocabularies/{index}"))
                for index, kind in enumerate(meta["kinds"])
            ]
            sides = tuple(distinct[index] for index in meta["sides"])
            tags = tuple(map(str, meta["tags"])) if "tags" in meta else None
            found = cls(sides, meta["source_prefix"], tags, bool(meta.get("sourceless")))
            found.target.keeps_no_break_spaces = bool(meta.get("no_break_spaces"))
            if found.fingerprint != meta["fingerprint"]:
                raise ValueError("its vocabulary does not match its fingerprint")
        return found
