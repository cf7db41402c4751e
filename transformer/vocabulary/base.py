"""The interface of a vocabulary, and the set of vocabularies that a data set or a model has.

A *piece* is an entry of a vocabulary, and its *id* is its index. A *side* is one column of a
corpus: each source is one, and the target is the last.
"""

import copy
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
from ..text.directions import Direction, choose_direction
from ..text.lines import is_blank
from ..text.whitespace import Whitespace

# Follows the stored kind of a vocabulary that keeps layout. A reader that would flatten its texts
# does not know that kind, and so refuses the file.
_LAYOUT_SUFFIX = "+layout"


class Vocabulary(ABC):
    """Maps normalised texts to ids and back. Every encoded text ends with the id `end`.

    Attributes:
        kind: The name of the class in stored files and in the registry.
        stored: The bytes from which the constructor rebuilds this vocabulary.
        pieces: The piece of each id. A blank one marks a spare id.
        start: The id that is the decoder's first input.
        end: The id that ends a text.
        unknown: The id of text that no piece covers, if there is such an id.
        unwritable: The ids that search must not choose, such as padding.
        whitespace: What normalising keeps. `Vocabularies` stores it; it is not part of `stored`.
        editable: Whether only `end` follows a text's own ids, so that augmentation can join and
            edit encoded texts.
        marks_languages: Whether it adds a language's code to each text, as NLLB's does.
        holds_text: False for a side whose ids stand for something else, such as classes.
    """

    kind: ClassVar[str]
    pieces: list[str]
    start: int
    end: int
    unknown: int | None
    unwritable: tuple[int, ...] = ()
    whitespace = Whitespace()
    editable = True
    marks_languages = False
    holds_text = True

    @abstractmethod
    def __init__(self, stored: bytes) -> None:
        self.stored = stored
        self._survives_encoding: dict[str, bool] = {}  # a cache, by character

    def __len__(self) -> int:
        return len(self.pieces)

    @abstractmethod
    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        """Return the ids of each normalised text, with `end` last."""

    @abstractmethod
    def decode(self, rows: list[list[int]]) -> list[str]:
        """Return the text of each row of ids, which is given without its final `end`."""

    def detokenize(self, text: str) -> str:
        """Return decoded text, or a reference, as it is shown to users and to BLEU."""
        return self.normalize_target(text)

    def normalize_source(self, text: str) -> str:
        """Return a source in the form that the training sources had."""
        return self.whitespace.normalize_source(text)

    def normalize_target(self, text: str) -> str:
        """Return a target or a prefix in the form that the training targets had."""
        return self.whitespace.normalize_target(text)

    def with_whitespace(self, whitespace: Whitespace) -> Self:
        """Return a vocabulary with the same ids that keeps other white space."""
        changed = copy.copy(self)
        changed.whitespace = whitespace
        return changed

    def round_trip(self, text: str) -> str:
        """Return what is left of a text after encoding and decoding it."""
        (ids,) = self.encode([text])
        return self.decode([ids[:-1]])[0]

    def dropped(self, lines: list[str]) -> dict[int, list[str]]:
        """Find the characters or words that encoding loses, by the index of their line."""
        if not lines:
            return {}
        lost_characters = self._lost_characters(set("".join(lines)))
        dropped = {}
        for index, (line, ids) in enumerate(zip(lines, self.encode(lines), strict=True)):
            if not lost_characters.isdisjoint(line):
                dropped[index] = [character for character in line if character in lost_characters]
            elif self.unknown in ids:  # a piece is missing, though its characters are there
                words = line.split()
                encoded = zip(words, self.encode(words), strict=True)
                dropped[index] = [word for word, ids in encoded if self.unknown in ids] or words
        return dropped

    def _lost_characters(self, characters: set[str]) -> set[str]:
        """Return those of the characters that encoding loses. Invisible ones do not count."""
        untried = list(characters - self._survives_encoding.keys())
        if untried:
            rows = [ids[:-1] for ids in self.encode(untried)]
            for character, ids, decoded in zip(untried, rows, self.decode(rows), strict=True):
                survives = self.unknown not in ids and not is_blank(decoded)
                self._survives_encoding[character] = survives or is_blank(character)
        return {character for character in characters if not self._survives_encoding[character]}

    def spellings(self) -> list[bytes]:
        """Return the bytes that each id stands for, which may be only a part of a character.

        Search never writes a control character, so a line feed or tab that it may write is given
        as a space.
        """
        return [piece.encode() for piece in self.pieces]

    def cuts(self) -> list[list[tuple[int, int]]]:
        """Return, for each id, the pairs of ids that spell the same. Subword dropout uses them."""
        return [[] for _ in self.pieces]

    def for_language(self, code: str) -> "Vocabulary":
        """Return the vocabulary that marks texts with this language, if it marks any."""
        return self

    def with_codes(self, codes: Sequence[str]) -> "Vocabulary":
        """Return the vocabulary with these language codes added, if it marks languages."""
        return self

    def prompted(self, form: str | None, sources: int) -> tuple["Vocabulary", ...] | None:
        """Return one vocabulary per side, if this kind joins the sources into a prompt.

        Args:
            form: The user's prompt, with `{}` for each source; or None for the model's own.
            sources: The number of sources.
        """
        return None

    def lacking(self, lines: Iterable[str]) -> list[str]:
        """Return the pieces to add, so that encoding loses nothing of these lines."""
        characters: set[str] = set()
        for line in lines:
            characters.update(line)
        lost = self._lost_characters(characters)
        for character in characters.intersection("\n\t"):
            if character not in self.round_trip(f"a{character}a"):
                lost.add(character)
        return sorted(lost)

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> "Vocabulary":
        """Return a larger vocabulary, in which the present ids keep their meaning.

        Args:
            tags: Corpus tags. Each becomes one piece, unless it is one already.
            pieces: The pieces to add, as `lacking` gives them.
        """
        raise InputError(f"a vocabulary of the kind {self.kind!r} cannot grow")

    def extends(self, other: "Vocabulary") -> bool:
        """Tell whether each id of `other` means the same here, apart from its spare ids."""
        if self.kind != other.kind or len(self) < len(other):
            return False
        pairs = zip(self.pieces, other.pieces, strict=False)
        return all(other_piece in (piece, "") for piece, other_piece in pairs)

    @cached_property
    def blank_ids(self) -> list[int]:
        """The ids that show nothing on their own."""
        texts = self.decode([[index] for index in range(len(self))])
        return [index for index, text in enumerate(texts) if is_blank(self.detokenize(text))]

    @cached_property
    def fingerprint(self) -> str:
        """A digest that is equal for vocabularies in which every id means the same."""
        return _short_digest(json.dumps([self.kind, self.start, self.end, self.pieces]))


@dataclass(frozen=True)
class Vocabularies:
    """The vocabularies of a data set or a model, and the text that goes before its first source.

    Attributes:
        sides: One vocabulary per side, the target last. Sides that share one hold the same object.
        source_prefix: Text that goes before every first source.
        tags: The tags of the training corpora, with "" for an untagged one; None if unknown.
        sourceless: Whether these are a language model's, whose one source is always empty.
        directions: Those of the training corpora, if they had `--langs`. Of several, one must be
            chosen with `in_direction` before any source is encoded.
    """

    sides: tuple[Vocabulary, ...]
    source_prefix: str = ""
    tags: tuple[str, ...] | None = None
    sourceless: bool = False
    directions: tuple[Direction, ...] = ()

    @property
    def sources(self) -> tuple[Vocabulary, ...]:
        """The vocabulary of each source."""
        return self.sides[:-1]

    @property
    def target(self) -> Vocabulary:
        """The vocabulary of the target."""
        return self.sides[-1]

    @property
    def distinct(self) -> list[Vocabulary]:
        """Each vocabulary once, however many sides share it."""
        return list(dict.fromkeys(self.sides))

    @property
    def whitespace(self) -> Whitespace:
        """The white space that sources and targets keep."""
        return self.target.whitespace

    @property
    def editable(self) -> bool:
        """Whether augmentation can join stored examples, or edit them as text."""
        return not self.sourceless and all(side.editable for side in self.sides)

    @property
    def like_target(self) -> list[int]:
        """The indices of the sources in which an id means what it does in the target."""
        return [
            index
            for index, source in enumerate(self.sources)
            if source.fingerprint == self.target.fingerprint
        ]

    @property
    def fingerprint(self) -> str:
        """A digest that is equal where every id of every side means the same."""
        return _short_digest(" ".join(side.fingerprint for side in self.sides))

    def with_whitespace(self, whitespace: Whitespace) -> Self:
        """Return vocabularies with the same ids that keep other white space."""
        changed = {
            side: side if side.whitespace == whitespace else side.with_whitespace(whitespace)
            for side in self.distinct
        }
        return replace(self, sides=tuple(changed[side] for side in self.sides))

    def with_sides(self, sides: Iterable[Vocabulary]) -> Self:
        """Replace the vocabulary of each side, and keep the rest, such as the white space."""
        return replace(self, sides=tuple(sides)).with_whitespace(self.whitespace)

    def adapted(
        self, source_prefix: str | None, source_lang: str | None, target_lang: str | None
    ) -> Self:
        """Return the same ids with another prefix or other languages. None changes nothing."""
        codes = [source_lang] * len(self.sources) + [target_lang]
        adapted = self.with_sides(
            side.for_language(code) if code else side
            for side, code in zip(self.sides, codes, strict=True)
        )
        return adapted if source_prefix is None else replace(adapted, source_prefix=source_prefix)

    def in_direction(self, source_lang: str | None, target_lang: str | None) -> Self:
        """Return the same ids for that one of the `directions` which the codes single out."""
        if not self.directions:
            return self
        direction = choose_direction(self.directions, source_lang, target_lang)
        return self.with_language_tag(direction.tag)

    def with_language_tag(self, tag: str) -> Self:
        """Return the same ids with a direction's tag, which may be "", as part of the prefix."""
        prefix = f"{tag} {self.source_prefix}" if tag else self.source_prefix
        return replace(self, source_prefix=prefix, directions=())

    def prompted(self, form: str | None, sources: int) -> Self:
        """Fit a pretrained decoder-only model's vocabularies to a prompt. Others stay as they are.

        Args:
            form: The user's prompt, with `{}` for each source; or None for the model's own.
            sources: The number of sources, which is 0 for a language model.
        """
        sides = self.target.prompted(form, sources)
        if sides:
            return replace(self.with_sides(sides), sourceless=sources == 0)
        if form is not None:
            raise InputError("--prompt is for pretrained decoder-only models; use --source-prefix")
        return self

    def encode(
        self, block: Sequence[list[str]], tag: str = "", threads: int = 1
    ) -> list[list[list[int]]]:
        """Encode examples, and return their ids by side and then by example.

        Args:
            block: The normalised texts of each side. Later sides may be left out.
            tag: Goes between the source prefix and the first source.
            threads: The threads that the tokenizer may use.
        """
        if self.directions:
            return self.in_direction(None, None).encode(block, tag, threads)
        first_sources = [""] * len(block[0]) if self.sourceless else block[0]
        prefix = f"{self.source_prefix}{tag} " if tag else self.source_prefix
        if prefix:
            normalize = self.whitespace.normalize_source
            first_sources = [normalize(prefix + source) for source in first_sources]
        sides = zip(self.sides, [first_sources, *block[1:]], strict=False)
        return [vocabulary.encode(texts, threads) for vocabulary, texts in sides]

    def write(self, file: Writer) -> None:
        """Store the vocabularies in a data file, a model file or a state."""
        distinct = self.distinct
        for index, vocabulary in enumerate(distinct):
            file.add_bytes(f"vocabularies/{index}", vocabulary.stored)
        suffix = _LAYOUT_SUFFIX if self.whitespace.layout else ""
        meta = {
            "kinds": [vocabulary.kind + suffix for vocabulary in distinct],
            "sizes": [len(vocabulary) for vocabulary in distinct],
            "sides": [distinct.index(side) for side in self.sides],
            "source_prefix": self.source_prefix,
            "fingerprint": self.fingerprint,
        }
        if self.whitespace.no_break_spaces:
            meta["no_break_spaces"] = True
        if self.sourceless:
            meta["sourceless"] = True
        if self.tags is not None:
            meta["tags"] = list(self.tags)
        if self.directions:
            meta["directions"] = [list(direction) for direction in self.directions]
        file.meta["vocabularies"] = meta

    @classmethod
    def read(cls, file: Reader) -> Self:
        """Load what `write` stored."""
        with interpreting(file.path):
            meta = file.meta["vocabularies"]
            distinct = []
            for index, kind in enumerate(meta["kinds"]):
                constructor = registry.lookup("vocabulary", str(kind).removesuffix(_LAYOUT_SUFFIX))
                distinct.append(constructor(file.read_bytes(f"vocabularies/{index}")))
            vocabularies = cls(
                sides=tuple(distinct[index] for index in meta["sides"]),
                source_prefix=meta["source_prefix"],
                tags=tuple(map(str, meta["tags"])) if "tags" in meta else None,
                sourceless=bool(meta.get("sourceless")),
                directions=tuple(Direction(*map(str, row)) for row in meta.get("directions", ())),
            )
            if vocabularies.fingerprint != meta["fingerprint"]:
                raise ValueError("its vocabulary does not match its fingerprint")
            whitespace = Whitespace(
                layout=meta["kinds"][0].endswith(_LAYOUT_SUFFIX),
                no_break_spaces=bool(meta.get("no_break_spaces")),
            )
        return vocabularies.with_whitespace(whitespace)


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
