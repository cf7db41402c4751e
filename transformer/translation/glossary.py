"""A glossary: terms with their required translations."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import dropwhile
from typing import NamedTuple, Self

from babel import Locale

from ..corpus.named import PathName
from ..corpus.options import ReadOptions
from ..corpus.reading import Shape, joined, read_corpus
from ..corpus.streams import display_name
from ..errors import InputError
from ..log import log
from ..text.languages import Language
from ..text.lines import UNSPACED, normalize

# A place that is not inside a word. In a script without spaces, any place may be a word's edge.
_LETTER = rf"(?:(?!{UNSPACED.pattern})[\w\u0300-\u036f\u0900-\u0963\u0966-\u0dff])"
WORD_EDGE = re.compile(rf"(?<!{_LETTER})|(?!{_LETTER})")

_SOURCE_HEADING = re.compile(r"(source|src|original|from)([ _-]?(term|text))?|terms?|word|msgid")
_TARGET_HEADING = re.compile(r"(target|tgt|trg|to)([ _-]?(term|text))?|translations?|msgstr")
_LANGUAGE_CODE = re.compile(r"[a-z]{2}([-_][a-z0-9]{2,4})*|[a-z]{3}[-_][a-z]{4}")


class Term(NamedTuple):
    """Where a term stands in a line, and what it must become."""

    start: int
    stop: int
    translation: str


def occurrences(term: str, text: str) -> int:
    """Count how often `text` has `term` as whole words."""
    count = 0
    start = text.find(term)
    while start >= 0:
        stop = start + len(term)
        if WORD_EDGE.match(text, start) and WORD_EDGE.match(text, stop):
            count += 1
            start = text.find(term, stop)
        else:
            start = text.find(term, start + 1)
    return count


class Glossary:
    """A term in lower case matches in any case; one with a capital matches only as it is.

    Args:
        pairs: Each term and its translation. Of a term's several translations, the last counts.
        name: What messages call it.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]], name: str = "the glossary") -> None:
        self._translations: dict[str, str] = {}
        incomplete = 0
        conflicting = []
        for pair in pairs:
            if not all(isinstance(side, str) for side in pair):
                raise InputError(f"{name} has the entry {pair!r}; give both sides as strings")
            term, translation = map(normalize, pair)
            if term and translation:
                if self._translations.get(term, translation) != translation:
                    conflicting.append(term)
                self._translations[term] = translation
            elif term or translation:
                incomplete += 1
        self._lengths = sorted({len(term) for term in self._translations}, reverse=True)
        if incomplete:
            log.warning(f"{name}: {incomplete:,} entries lack a side, and are left out")
        if conflicting:
            log.warning(
                f"{name}: {len(conflicting):,} term(s) have several translations, of which the "
                f"last counts (the first is {conflicting[0]!r})"
            )

    def __len__(self) -> int:
        return len(self._translations)

    @classmethod
    def read(cls, path: str, options: ReadOptions) -> Self:
        """Read a table of two columns, with or without a header, in any format of a corpus."""
        name = display_name(path)
        shape = Shape(1, 1, header_warnings=False)
        try:
            rows = joined(read_corpus([path], shape, replace(options, columns=())))
        except InputError as error:  # its advice on columns and parallel files is for corpora
            problem, _, advice = str(error).rpartition("; ")
            if "--columns" not in advice:
                raise
            raise InputError(
                f"{problem}; a glossary has just two columns, with tabs or as a .csv file"
            ) from None
        pairs = [pair for pair in zip(*rows.sides, strict=True) if any(map(normalize, pair))]
        glossary = cls(_without_header(pairs, name, options), name)
        if not glossary:
            raise InputError(f"{name} has no terms; give a table of two columns")
        return glossary

    @classmethod
    def of(cls, given: "Glossary | Mapping[str, str] | PathName") -> "Glossary":
        """Make a glossary of any of the forms that the Python interface takes."""
        if isinstance(given, Glossary):
            return given
        if isinstance(given, Mapping):
            return cls(given.items())
        return cls.read(os.fspath(given), ReadOptions())

    def find(self, line: str) -> list[Term]:
        """List the terms of a line, in its order. Of terms that overlap, the longer one counts."""
        edges = {match.start() for match in WORD_EDGE.finditer(line)}
        terms = []
        covered: set[int] = set()
        for length in self._lengths:
            for start in sorted(edge for edge in edges if edge + length in edges):
                stop = start + length
                text = line[start:stop]
                translation = self._translations.get(text) or self._translations.get(text.lower())
                if translation and covered.isdisjoint(range(start, stop)):
                    terms.append(Term(start, stop, translation))
                    covered.update(range(start, stop))
        return sorted(terms)


def _without_header(
    pairs: Sequence[tuple[str, str]], name: str, options: ReadOptions
) -> Sequence[tuple[str, str]]:
    """Leave out a row that names the columns, and swap them if it names the target first.

    Only the first row with both sides can be one. What stands above it, such as a title, goes too.
    """
    from_header = list(dropwhile(lambda pair: not all(map(normalize, pair)), pairs))
    if not from_header:
        return pairs
    header, *terms = from_header
    left, right = (normalize(field).strip('"').lower() for field in header)
    languages = _language_named(left), _language_named(right)
    if all(languages) and languages[0] != languages[1]:
        # Two codes could also be short words, so the user hears of it.
        log.info(f"{name}: {left!r} and {right!r} are taken for a header, and not for a term")
        wanted = [
            Language.parse(code or "").base for code in (options.source_lang, options.target_lang)
        ]
        is_swapped = languages[1] == wanted[0] or languages[0] == wanted[1]
    elif _SOURCE_HEADING.fullmatch(left) and _TARGET_HEADING.fullmatch(right):
        is_swapped = False
    elif _TARGET_HEADING.fullmatch(left) and _SOURCE_HEADING.fullmatch(right):
        is_swapped = True
    else:
        return pairs
    return [(second, first) for first, second in terms] if is_swapped else terms


def _language_named(heading: str) -> str | None:
    """Return the language that a heading such as "de-at", "german" or "deutsch" names, if any."""
    if _LANGUAGE_CODE.fullmatch(heading):
        code = Language.parse(heading).base
        return code if code in Locale("en").languages else None
    return _languages_by_name().get(heading)


@cache
def _languages_by_name() -> dict[str, str]:
    """Map the English names of the main languages, and some of their own names, to their codes."""
    english_names = Locale("en").languages
    codes = {name.lower(): code for code, name in english_names.items() if len(code) == 2}
    for code in ("de", "es", "fr", "it", "ja", "nl", "pl", "pt", "ru", "zh"):
        codes[Locale(code).languages[code].lower()] = code
    return codes
