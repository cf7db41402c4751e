"""A vocabulary of space-separated tokens, for text that is already segmented."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from ..errors import InputError
from .base import Vocabulary

SPECIALS = ("<pad>", "<s>", "</s>", "<unk>")
MAX_WORDS = 64_000  # that are learned unless the user says otherwise, or that are added at once
_MIN_TEXT_SHARE = 0.95  # of the learned words; the others are tags and a source prefix
_UNKNOWN_ID = SPECIALS.index("<unk>")
_BPE_JOINT = re.compile("@@( |$)")  # in text that subword-nmt has cut
_WORD_START = "▁"  # in text that SentencePiece has cut
_WORD_OR_LAYOUT = re.compile(r"[^ \t\n]+|[ \t\n]{2,}|[\t\n]|^ ")
_LAYOUT_STARTS = (" ", "\t", "\n")


def _split_words(text: str) -> list[str]:
    """Split a text at its spaces. A no-break space is part of a word.

    In a text with layout, any white space other than one space between words is a word too.
    """
    if "\n" in text:
        return _WORD_OR_LAYOUT.findall(text)
    text = text.strip(" ")
    return text.split(" ") if text else []


def _join_words(words: list[str]) -> str:
    """Undo `_split_words`."""
    parts = []
    follows_word = False
    for word in words:
        is_word = not word.startswith(_LAYOUT_STARTS)
        parts.append(f" {word}" if is_word and follows_word else word)
        follows_word = is_word
    return "".join(parts)


def _by_frequency(lines: Iterable[str]) -> list[str]:
    """Return the distinct words of some lines, the most frequent first."""
    counts = Counter(word for line in lines for word in _split_words(line))
    return sorted(counts, key=lambda word: (-counts[word], word))


class WordVocabulary(Vocabulary):
    """A list of words after the four `SPECIALS`. It is stored as JSON."""

    kind = "words"
    start = SPECIALS.index("<s>")
    end = SPECIALS.index("</s>")
    unknown = _UNKNOWN_ID
    unwritable = (SPECIALS.index("<pad>"), start)

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        content = json.loads(stored)
        self.pieces = [*SPECIALS, *content["words"]]
        self._join_bpe = content["join_bpe"]
        self._join_word_starts = content.get("join_word_starts", False)
        # The specials are left out, so that a literal "</s>" is a word like any other.
        self._ids = {word: index for index, word in enumerate(content["words"], len(SPECIALS))}

    @classmethod
    def from_words(cls, words: Sequence[str], join_bpe: bool = True) -> Self:
        """Make a vocabulary of these words, in this order.

        With `join_bpe`, `detokenize` joins the subwords that another tool has marked.
        """
        content = {"words": words, "join_bpe": join_bpe}
        if join_bpe and sum(word.startswith(_WORD_START) for word in words) > len(words) / 10:
            content["join_word_starts"] = True
        return cls(json.dumps(content).encode())

    @classmethod
    def learn(cls, lines: Iterable[str], size: int, tags: Sequence[str], join_bpe: bool) -> Self:
        """Make a vocabulary of at most `size` pieces: the `tags`, and the most frequent words."""
        max_words = size - len(SPECIALS)
        if max_words <= len(tags):
            raise InputError(f"--vocab-size {size} leaves no room for words")
        words = list(dict.fromkeys([*tags, *_by_frequency(lines)]))
        return cls.from_words(words[:max_words], join_bpe)

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        id_of = self._ids.get
        return [
            [*(id_of(word, _UNKNOWN_ID) for word in _split_words(line)), self.end] for line in lines
        ]

    def decode(self, rows: list[list[int]]) -> list[str]:
        join = _join_words if self.whitespace.layout else " ".join
        return [join([self.pieces[index] for index in row]) for row in rows]

    def detokenize(self, text: str) -> str:
        if self._join_word_starts and _WORD_START in text:
            text = text.replace(" ", "").replace(_WORD_START, " ")
        if self._join_bpe:
            text = _BPE_JOINT.sub("", text)
        return super().detokenize(text)

    def spellings(self) -> list[bytes]:
        return [re.sub(rb"[\t\n]", b" ", spelling) for spelling in super().spellings()]

    def dropped(self, lines: list[str]) -> dict[int, list[str]]:
        dropped = {}
        for index, line in enumerate(lines):
            unknown_words = list(filter(self._lacks, _split_words(line)))
            if unknown_words:
                dropped[index] = unknown_words
        return dropped

    def lacking(self, lines: Iterable[str]) -> list[str]:
        """Return the unknown words, or the `MAX_WORDS` most frequent of them."""
        return sorted(list(filter(self._lacks, _by_frequency(lines)))[:MAX_WORDS])

    def was_learned_from(self, lines: Iterable[str]) -> bool:
        """Tell whether its words are just the most frequent ones of these lines, and some tags."""
        is_known = [word in self._ids for word in _by_frequency(lines)]
        known_words = sum(is_known)
        return all(is_known[:known_words]) and known_words >= _MIN_TEXT_SHARE * len(self._ids)

    def _lacks(self, word: str) -> bool:
        return word not in self._ids and word != "<unk>"

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> Self:
        content = json.loads(self.stored)
        content["words"] = list(dict.fromkeys([*content["words"], *tags, *pieces]))
        return type(self)(json.dumps(content).encode())
