"""Finding the entries whose source is the fewest edits away from a line.

The similarity is the mean of two edit similarities: of the words, in any case, and of the
characters. An inverted index of words and word pairs proposes candidates for RapidFuzz to score.
"""

import re
import zlib
from functools import lru_cache

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from ..text.lines import UNSPACED
from .entries import Found

LEAST_SIMILARITY = 0.3
MOST_POSTINGS = 20_000  # that a line may look at; its rarest terms come first
CANDIDATES = 200
MOST_UNINDEXED = 2_000  # new entries, which are all candidates until the index is built again
_BLOCK = 20_000  # entries
_TERM_BITS = 24
_WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\w)+|\S")
_PLAIN_WORD = re.compile(r"\w+|\S")  # the same, and quicker, where all is ASCII


@lru_cache(1 << 18)
def _symbol(word: str) -> str:
    return chr(1 + zlib.crc32(word.encode()) % 0xFFFFF)


def _symbols(line: str) -> str:
    """One character for each word, the form in which RapidFuzz compares words fastest."""
    pattern = _PLAIN_WORD if line.isascii() else _WORD
    return "".join(map(_symbol, pattern.findall(line.casefold())))


def _terms(lines: list[str], symbols: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Hashes of each word, each pair of neighbours and each whole line; and whose they are."""
    joined = "\0".join(["", *symbols, ""]).encode("utf-32-le", "surrogatepass")
    words = np.frombuffer(joined, np.uint32).astype(np.int64)
    owners, real = np.cumsum(words == 0) - 1, words != 0
    pairs = (words[:-1] * 2_654_435_761 + words[1:] * 40_503) >> 4
    wholes = np.array([zlib.crc32(line.encode()) for line in lines], np.int64)
    terms = np.concatenate([words[real], pairs, wholes]) % (1 << _TERM_BITS)
    return terms, np.concatenate([owners[real], owners[:-1], np.arange(len(lines))])


class FuzzyIndex:
    """`sources` may grow afterwards. An empty one matches nothing."""

    def __init__(self, sources: list[str]) -> None:
        self.sources = sources
        self._symbols: list[str] = []
        self._sizes = np.zeros(0, np.int32)  # the words of each indexed entry
        self._postings = np.zeros(0, np.int64)  # term << 32 | entry, sorted

    def find(self, line: str, count: int, but_itself: bool = False) -> list[Found]:
        """The best entries, the newer first among equals. Of one source, only the newest counts."""
        self.catch_up()
        new = np.arange(len(self._sizes), len(self.sources))
        return self._best(line, np.concatenate([self._candidates(line), new]), count, but_itself)

    def find_exhaustively(self, line: str, count: int) -> list[Found]:
        """The plain twin of `find`."""
        self.catch_up()
        return self._best(line, np.arange(len(self.sources)), count, but_itself=False)

    def catch_up(self) -> None:
        self._symbols += map(_symbols, self.sources[len(self._symbols) :])
        if len(self.sources) - len(self._sizes) <= MOST_UNINDEXED:
            return
        parts = [self._postings]
        for start in range(len(self._sizes), len(self.sources), _BLOCK):
            block = slice(start, start + _BLOCK)
            terms, owners = _terms(self.sources[block], self._symbols[block])
            keys = np.sort(terms << 32 | (owners + start))
            parts.append(keys[np.diff(keys, prepend=-1) != 0])
        self._postings = np.concatenate(parts)
        del parts
        self._postings.sort()
        self._sizes = np.fromiter(map(len, self._symbols), np.int32)

    def _candidates(self, line: str) -> np.ndarray:
        """The indexed entries that share the most terms with the line, for their length."""
        symbols = _symbols(line)
        terms = np.unique(_terms([line], [symbols])[0])
        starts, stops = self._postings.searchsorted([terms << 32, (terms + 1) << 32])
        room, lists = MOST_POSTINGS, []
        for at in np.argsort(stops - starts, kind="stable").tolist():
            lists.append(self._postings[max(starts[at], stops[at] - room) : stops[at]])
            if not (room := room - len(lists[-1])):
                break
        entries, shared = np.unique(np.concatenate(lists).astype(np.int32), return_counts=True)
        promise = shared / np.maximum(self._sizes[entries], len(symbols) or 1)
        if len(entries) > CANDIDATES:
            kept = promise >= np.partition(promise, -CANDIDATES)[-CANDIDATES]
            entries, promise = entries[kept], promise[kept]
        best: np.ndarray = entries[np.argsort(promise, kind="stable")[-CANDIDATES:]]
        return best

    def _best(self, line: str, entries: np.ndarray, count: int, but_itself: bool) -> list[Found]:
        numbers = entries.tolist()
        sources = [self.sources[entry] for entry in numbers]
        by_words = _similarities(_symbols(line), [self._symbols[entry] for entry in numbers])
        scores = (by_words + _similarities(line, sources)) / 2
        seen, found = {"", line if but_itself else ""}, list[Found]()
        for at in np.lexsort([entries, scores])[::-1].tolist():
            if scores[at] < LEAST_SIMILARITY or len(found) == count:
                break
            if sources[at] not in seen:
                seen.add(sources[at])
                found.append(Found(numbers[at], float(scores[at])))
        return found


def _similarities(one: str, others: list[str]) -> np.ndarray:
    table = cdist([one], others, scorer=Levenshtein.normalized_similarity)
    return np.asarray(table)[0]
