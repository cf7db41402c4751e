"""Terms with their required translations."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

from ..corpus.options import ReadOptions
from ..corpus.reading import Shape, joined, read_corpus
from ..corpus.streams import display_name
from ..errors import InputError
from ..log import log
from ..text.lines import UNSPACED, normalize

# A place that is not inside a word. In a script without spaces, any place may be a word's edge.
_LETTER = rf"(?:(?!{UNSPACED.pattern})[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
EDGE = re.compile(rf"(?<!{_LETTER})|(?!{_LETTER})")


class Term(NamedTuple):
    start: int
    stop: int
    translation: str


def occurrences(term: str, text: str) -> int:
    """As whole words."""
    count, at = 0, text.find(term)
    while at >= 0:
        is_whole = bool(EDGE.match(text, at) and EDGE.match(text, at + len(term)))
        count, at = count + is_whole, text.find(term, at + (len(term) if is_whole else 1))
    return count


class Glossary:
    """A term in lower case matches in any case; one with a capital matches only as it is."""

    def __init__(self, pairs: Iterable[tuple[str, str]], name: str = "the glossary") -> None:
        self._terms: dict[str, str] = {}
        empty, repeated = 0, []
        for pair in pairs:
            if not all(isinstance(side, str) for side in pair):
                raise InputError(f"{name} has the entry {pair!r}; give both sides as strings")
            term, translation = map(normalize, pair)
            if not (term and translation):
                empty += bool(term or translation)
                continue
            if self._terms.get(term, translation) != translation:
                repeated.append(term)
            self._terms[term] = translation
        self._lengths = {len(term) for term in self._terms}
        if empty:
            log.warning(f"{name}: {empty:,} entries lack a side, and are left out")
        if repeated:
            log.warning(
                f"{name}: {len(repeated):,} term(s) have several translations, of which the last "
                f"counts (the first is {repeated[0]!r})"
            )

    @classmethod
    def read(cls, path: str, options: ReadOptions) -> Self:
        try:
            rows = joined(read_corpus([path], Shape(1, 1), replace(options, columns=())))
        except InputError as error:  # its advice on columns and parallel files is for corpora
            problem, _, advice = str(error).rpartition("; ")
            if "--columns" not in advice:
                raise
            raise InputError(
                f"{problem}; a glossary has just two columns, with tabs or as a .csv file"
            ) from None
        glossary = cls(zip(*rows.sides, strict=True), display_name(path))
        if not glossary._terms:
            raise InputError(f"{display_name(path)} has no terms; give a table of two columns")
        return glossary

    @classmethod
    def of(cls, given: "Glossary | Mapping[str, str] | str | os.PathLike[str]") -> "Glossary":
        if isinstance(given, Glossary):
            return given
        if isinstance(given, Mapping):
            return cls(given.items())
        return cls.read(os.fspath(given), ReadOptions())

    def find(self, line: str) -> list[Term]:
        """In the order of the line. Of terms that overlap, the longer one counts."""
        edges = {match.start() for match in EDGE.finditer(line)}
        found, taken = [], set[int]()
        for length in sorted(self._lengths, reverse=True):
            for start in sorted(edges & {edge - length for edge in edges}):
                text, places = line[start : start + length], range(start, start + length)
                translation = self._terms.get(text) or self._terms.get(text.lower())
                if translation and taken.isdisjoint(places):
                    found.append(Term(start, start + length, translation))
                    taken.update(places)
        return sorted(found)
