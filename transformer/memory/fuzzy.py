"""Fuzzy matching: finding the entries whose source is the fewest edits away from a line.

The similarity is the mean of two edit similarities: of the words, in any case, and of the
characters. Comparing a line with every entry would be slow, so an inverted index proposes
candidates, and RapidFuzz scores only those. The index's *terms* are hashes of words, of pairs of
neighbouring words, and of whole lines. A *posting* says that an entry has a term.
"""

import re
import zlib
from functools import lru_cache

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ..text.lines import UNSPACED
from .entries import Hit

LEAST_SIMILARITY = 0.3
MOST_POSTINGS = 20_000  # that one lookup reads; the line's rarest terms come first
CANDIDATES = 200
MOST_UNINDEXED = 2_000  # new entries, which are all candidates until they are indexed
_ENTRIES_AT_ONCE = 20_000
_TERM_BITS = 24
_ENTRY_BITS = 32
_WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\w)+|\S")
_ASCII_WORD = re.compile(r"\w+|\S")  # the same, and quicker, where all is ASCII


@lru_cache(1 << 18)
def _word_code(word: str) -> str:
    return chr(1 + zlib.crc32(word.encode()) % 0xFFFFF)  # never NUL, which separates lines


def _word_codes(line: str) -> str:
    """Hash each word to one character, the form in which RapidFuzz compares words fastest."""
    pattern = _ASCII_WORD if line.isascii() else _WORD
    return "".join(map(_word_code, pattern.findall(line.casefold())))


def _terms(lines: list[str], codes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Give the terms of some lines, and for each term the index of its line."""
    joined = "\0".join(["", *codes, ""]).encode("utf-32-le", "surrogatepass")
    words = np.frombuffer(joined, np.uint32).astype(np.int64)
    is_word = words != 0
    line_of_word = np.cumsum(~is_word) - 1
    word_pairs = (words[:-1] * 2_654_435_761 + words[1:] * 40_503) >> 4
    whole_lines = np.array([zlib.crc32(line.encode()) for line in lines], np.int64)
    terms = np.concatenate([words[is_word], word_pairs, whole_lines]) % (1 << _TERM_BITS)
    line_of_term = np.concatenate([line_of_word[is_word], line_of_word[:-1], np.arange(len(lines))])
    return terms, line_of_term


def _similarities(line: str, others: list[str]) -> np.ndarray:
    table = cdist([line], others, scorer=Levenshtein.normalized_similarity)
    return np.asarray(table)[0]


class FuzzyIndex:
    """An index of a memory's sources.

    Args:
        sources: The list may grow afterwards. An empty source matches nothing.
    """

    def __init__(self, sources: list[str]) -> None:
        self.sources = sources
        self._codes: list[str] = []  # the `_word_codes` of each source
        self._word_counts = np.zeros(0, np.int32)  # of the indexed entries, which are the first
        self._postings = np.zeros(0, np.int64)  # term << _ENTRY_BITS | entry, sorted

    def find(self, line: str, count: int, exclude_identical: bool = False) -> list[Hit]:
        """Find the best entries, the newer first among equals.

        Of several entries with one source, only the newest counts.

        Args:
            line: A normalised source.
            count: The most hits to return.
            exclude_identical: Whether to pass over entries whose source is the line itself.
        """
        self.catch_up()
        unindexed = np.arange(len(self._word_counts), len(self.sources))
        candidates = np.concatenate([self._candidates(line), unindexed])
        return self._best(line, candidates, count, exclude_identical)

    def find_exhaustively(self, line: str, count: int) -> list[Hit]:
        """Compare the line with every entry. This is the plain twin of `find`."""
        self.catch_up()
        return self._best(line, np.arange(len(self.sources)), count, exclude_identical=False)

    def catch_up(self) -> None:
        """Take note of new sources, and index them once there are many."""
        self._codes += map(_word_codes, self.sources[len(self._codes) :])
        indexed = len(self._word_counts)
        if len(self.sources) - indexed <= MOST_UNINDEXED:
            return
        parts = [self._postings]
        for start in range(indexed, len(self.sources), _ENTRIES_AT_ONCE):
            block = slice(start, start + _ENTRIES_AT_ONCE)
            terms, line_of_term = _terms(self.sources[block], self._codes[block])
            postings = np.sort(terms << _ENTRY_BITS | (start + line_of_term))
            is_distinct = np.diff(postings, prepend=-1) != 0
            parts.append(postings[is_distinct])
        self._postings = np.concatenate(parts)
        del parts  # before the sort, as they are large
        self._postings.sort()
        self._word_counts = np.fromiter(map(len, self._codes), np.int32)

    def _candidates(self, line: str) -> np.ndarray:
        """Find the indexed entries that share the most terms with the line, for their length."""
        codes = _word_codes(line)
        terms, _ = _terms([line], [codes])
        postings = self._postings_of(np.unique(terms))
        # The cast keeps the low bits, which are the entry.
        entries, shared_terms = np.unique(postings.astype(np.int32), return_counts=True)
        overlap = shared_terms / np.maximum(self._word_counts[entries], len(codes) or 1)
        if len(entries) > CANDIDATES:  # a partition first, which is quicker than sorting them all
            is_high = overlap >= np.partition(overlap, -CANDIDATES)[-CANDIDATES]
            entries = entries[is_high]
            overlap = overlap[is_high]
        candidates: np.ndarray = entries[np.argsort(overlap, kind="stable")[-CANDIDATES:]]
        return candidates

    def _postings_of(self, terms: np.ndarray) -> np.ndarray:
        """Collect up to `MOST_POSTINGS`: those of rare terms first, and of a term the newest."""
        bounds = [terms << _ENTRY_BITS, (terms + 1) << _ENTRY_BITS]
        starts, stops = self._postings.searchsorted(bounds)
        remaining = MOST_POSTINGS
        lists = []
        for term in np.argsort(stops - starts, kind="stable").tolist():
            start = max(starts[term], stops[term] - remaining)
            lists.append(self._postings[start : stops[term]])
            remaining -= len(lists[-1])
            if not remaining:
                break
        return np.concatenate(lists)

    def _best(
        self, line: str, candidates: np.ndarray, count: int, exclude_identical: bool
    ) -> list[Hit]:
        """Score the candidates, and keep the best that have distinct sources."""
        entries = candidates.tolist()
        sources = [self.sources[entry] for entry in entries]
        by_words = _similarities(_word_codes(line), [self._codes[entry] for entry in entries])
        by_characters = _similarities(line, sources)
        scores = (by_words + by_characters) / 2
        excluded = {"", line} if exclude_identical else {""}
        hits: list[Hit] = []
        for index in np.lexsort([candidates, scores])[::-1].tolist():
            if scores[index] < LEAST_SIMILARITY or len(hits) == count:
                break
            if sources[index] not in excluded:
                excluded.add(sources[index])
                hits.append(Hit(entries[index], float(scores[index])))
        return hits
