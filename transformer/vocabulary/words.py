"""A vocabulary of space-separated tokens, for text that is already segmented."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from ..errors import InputError
from .base import Vocabulary

SPECIALS = ("<pad>", "<s>", "</s>", "<unk>")
_JOINT = re.compile("@@( |$)")
_WORD_START = "▁"  # in text that SentencePiece has cut


def _words(line: str) -> list[str]:
    """A no-break space, where targets keep them, is part of a word."""
    return line.strip(" ").split(" ") if line.strip(" ") else []


class WordVocabulary(Vocabulary):
    kind = "words"
    start, end, unknown = 1, 2, 3
    unwritable = (0, 1)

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
        content = {"words": words, "join_bpe": join_bpe}
        if join_bpe and sum(word.startswith(_WORD_START) for word in words) > len(words) / 10:
            content["join_word_starts"] = True
        return cls(json.dumps(content).encode())

    @classmethod
    def learn(cls, lines: Iterable[str], size: int, tags: Sequence[str], join_bpe: bool) -> Self:
        """Keep the tags and the most frequent words, `size` pieces at most."""
        room = size - len(SPECIALS)
        if room <= len(tags):
            raise InputError(f"--vocab-size {size} leaves no room for words")
        counts = Counter(word for line in lines for word in _words(line))
        ranked = sorted(counts, key=lambda word: (-counts[word], word))
        return cls.from_words(list(dict.fromkeys([*tags, *ranked]))[:room], join_bpe)

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        find, unknown = self._ids.get, SPECIALS.index("<unk>")
        return [[*(find(word, unknown) for word in _words(line)), self.end] for line in lines]

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [" ".join(self.pieces[index] for index in row) for row in rows]

    def dropped(self, lines: list[str]) -> dict[int, list[str]]:
        lacking = ([w for w in _words(x) if w not in self._ids and w != "<unk>"] for x in lines)
        return {index: words for index, words in enumerate(lacking) if words}

    def lacking(self, lines: Iterable[str]) -> list[str]:
        """A word that occurs once would not be learned."""
        counts = Counter(word for line in lines for word in _words(line))
        return sorted(word for word, count in counts.items() if count > 1 and word not in self._ids)

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> Self:
        content = json.loads(self.stored)
        content["words"] = list(dict.fromkeys([*content["words"], *tags, *pieces]))
        return type(self)(json.dumps(content).encode())

    def detokenize(self, text: str) -> str:
        if self._join_word_starts and _WORD_START in text:
            text = text.replace(" ", "").replace(_WORD_START, " ")
        return super().detokenize(_JOINT.sub("", text) if self._join_bpe else text)
