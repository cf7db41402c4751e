"""What a model's vocabularies can spell, and the text of the ids that it writes."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain

from ..errors import InputError
from ..search.engine import Ids
from ..vocabulary.base import Vocabularies

LATIN_ALNUM = "0-9A-Za-zÀ-ɏ"  # for a character class
UNKNOWN_MARK = "⁇"  # what SentencePiece shows for its unknown token
CACHE_SIZE = 4_096
_ANCHOR = "1"  # text is encoded after this, so that it gets the pieces of a line's middle
_STAND_IN_NUMBERS = [str(number) for number in range(21, 1000) if "0" not in str(number)]
_PLAIN_WORD = re.compile(f"[{LATIN_ALNUM}]+")
_LATIN_LETTER_NAME = re.compile(
    r"LATIN (CAPITAL|SMALL) (?:LETTER|LIGATURE) (?:\w+ )??([A-Z]{1,2})\b"
)


class NoStandInError(InputError):
    """The vocabulary has no word left to stand in for a protected item."""


class Speller:
    """Answers questions about the first source's vocabulary and the target's, with caches."""

    def __init__(self, vocabularies: Vocabularies) -> None:
        self._source = vocabularies.sources[0]
        self._target = vocabularies.target
        self.ids = lru_cache(CACHE_SIZE)(self._ids)
        self.can_spell = lru_cache(CACHE_SIZE)(self._can_spell)
        self.cannot_read = lru_cache(1 << 16)(self._cannot_read)

    def text(self, ids: Sequence[int]) -> str:
        """Return what the user sees of some target ids. An unknown token always shows."""
        target = self._target
        if target.unknown in ids and target.unknown in target.blank_ids:
            return target.detokenize(self._decode_with_marks(ids))
        return target.detokenize(self._decode(ids))

    def stand_ins(self, sentence: str) -> Iterator[str]:
        """Yield words that the model can read and write, and that `sentence` does not have.

        They are numbers or, in a vocabulary without those, its rarest words. None is a part of
        another.
        """
        rarest_first = (self.text([token]) for token in reversed(range(len(self._target))))
        taken = [sentence]
        for word in chain(_STAND_IN_NUMBERS, filter(_PLAIN_WORD.fullmatch, rarest_first)):
            is_free = not any(word in other or other in word for other in taken)
            if is_free and self.can_spell(word):
                taken.append(word)
                yield word
        raise NoStandInError(
            "a sentence has more placeholders than this model's vocabulary has words to stand in "
            "for them; cut it into several, or give --no-protect"
        )

    def respelled(self, word: str) -> str | None:
        """Spell a word with the plain forms of the letters that the model cannot read, if it can.

        So "Łódź" may become "Lódz", which a model still takes for a name.
        """
        letters = [_plain_letter(letter) if self.cannot_read(letter) else letter for letter in word]
        plain = "".join(letters)
        return plain if _PLAIN_WORD.fullmatch(plain) and self.can_spell(plain) else None

    @cached_property
    def letters_without_capital(self) -> dict[str, str]:
        """The small letters whose capitals the model cannot write, each with all its pieces."""
        pieces = self._target.pieces
        characters = set("".join(pieces))
        return {
            letter: " ".join(piece for piece in pieces if letter in piece)
            for letter in sorted(characters)
            if len(letter.upper()) == 1 and letter.upper() not in characters
        }

    def _ids(self, text: str, after_space: bool) -> Ids:
        """Return ids that add `text` to an output. Without a space before it, they may not."""
        separator = " " if after_space else ""
        anchor, whole = self._target.encode([_ANCHOR, _ANCHOR + separator + text])
        anchor_length = len(anchor) - 1  # without the end token
        if whole[:anchor_length] == anchor[:-1] and len(whole) > len(anchor):
            return tuple(whole[anchor_length:-1])
        empty, alone = self._target.encode(["", text])
        return tuple(alone[len(empty) - 1 : -1])  # without any language code

    def _can_spell(self, text: str) -> bool:
        """Tell whether the model can both read and write `text`."""
        return not self._source.dropped([text]) and self.text(self.ids(text, True)) == text

    def _cannot_read(self, character: str) -> bool:
        """Tell whether the source's vocabulary lacks a character, in whatever word."""
        if character.isspace():
            return False
        if self._source.kind == "words":
            return character not in self._source_characters
        if unicodedata.category(character) == "No":  # a tokenizer may make 102 of 10²
            return character not in self._source.decode(self._source.encode([character]))[0]
        return bool(self._source.dropped([character]))

    @cached_property
    def _source_characters(self) -> set[str]:
        return set("".join(self._source.pieces))

    def _decode(self, ids: Sequence[int]) -> str:
        return self._target.decode([list(ids)])[0]

    def _decode_with_marks(self, ids: Sequence[int]) -> str:
        """Decode for a vocabulary that would skip its unknown token.

        A letter takes the token's place, so that the spaces around it come out right.
        """
        letter = self._letter_token
        replaced = [letter if token == self._target.unknown else token for token in ids]
        characters = list(self._decode(replaced))
        for index, token in enumerate(ids):
            if token == self._target.unknown:
                position = min(len(self._decode(replaced[: index + 1])), len(characters)) - 1
                characters[position] = UNKNOWN_MARK
        return "".join(characters)

    @cached_property
    def _letter_token(self) -> int:
        """A token that is one letter, with no space before it."""
        pieces = enumerate(self._target.pieces)
        return next(token for token, piece in pieces if len(piece) == 1 and piece.isalpha())


def _plain_letter(letter: str) -> str:
    """Return a Latin letter without its accent or stroke, and any other character as it is."""
    match = _LATIN_LETTER_NAME.match(unicodedata.name(letter, ""))
    if match is None:
        return letter
    return match[2] if match[1] == "CAPITAL" else match[2].lower()
