"""SentencePiece vocabularies, set up so that every normalised text comes back unchanged."""

import io
import re
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import sentencepiece

from .. import signals
from ..errors import InputError
from ..text.whitespace import Whitespace
from .base import Vocabulary

_WORD_START = "▁"
# SentencePiece turns a literal "▁" into a space. It is encoded as this control character instead,
# which normalised text never holds.
_ESCAPED_WORD_START = "\x1f"
_LAYOUT_PIECES = ("\n", "\t")
_RESERVED_PIECE = re.compile("</?s>|<unk>|<pad>|<0x..>")
_MAX_LEARNED_CHARACTERS = 1000  # of each line; the trainer would skip longer ones whole
_FEW_LINES = 8  # are encoded sooner one by one, as SentencePiece starts a thread for any list
_TRAINER_THREADS = 4  # fixed, as the pieces vary with it
_MIN_CHARACTER_COUNT = 10  # a rarer character is better left to the byte pieces, which are trained

# A model is a protocol buffer. Bytes that are appended to one add to its lists and override its
# fields, so a model can be changed without a protobuf library. Each field starts with its key.
_PIECE_KEY = 10  # of a piece in the model, and of the text in a piece
_SCORE_KEY = 21
_TYPE_KEY = 24
_NORMAL_TYPE = 1
_USER_DEFINED_TYPE = 4
_MAX_PIECE_BYTES = 100  # so that each length fits into a single byte
_KEEP_RUNS_OF_SPACES = bytes([26, 2, 32, 0])  # normalizer_spec { remove_extra_whitespaces: false }


def with_pieces(model: bytes, pieces: Sequence[str], whole: Sequence[str] = ()) -> bytes:
    """Append pieces to a serialised SentencePiece model.

    Args:
        model: The model, whose ids keep their meaning.
        pieces: Ordinary pieces, which get a low score.
        whole: Pieces that are never split or normalised. They come first.
    """
    entries = [_piece_entry(text, _USER_DEFINED_TYPE, score=0) for text in whole]
    entries += [_piece_entry(text, _NORMAL_TYPE, score=-20) for text in pieces]
    return model + b"".join(entries)


def _piece_entry(text: str, piece_type: int, score: float) -> bytes:
    """Serialise one piece as a field of a model."""
    spelling = text.encode()
    if len(spelling) > _MAX_PIECE_BYTES:
        raise InputError(f"{text[:20]!r}... is too long to become a piece")
    entry = bytes([_PIECE_KEY, len(spelling)]) + spelling
    entry += struct.pack("<BfBB", _SCORE_KEY, score, _TYPE_KEY, piece_type)
    return bytes([_PIECE_KEY, len(entry)]) + entry


class SubwordVocabulary(Vocabulary):
    """A SentencePiece model: one that `learn` made, or a user's own.

    Attributes:
        lossless: Whether it spells any text, in bytes if need be, as a learned one does.
    """

    kind = "sentencepiece"

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        model = sentencepiece.SentencePieceProcessor(model_proto=stored)
        self._model = model
        self._model_size = model.get_piece_size()
        self.pieces = [model.id_to_piece(index) for index in range(self._model_size)]
        self.unknown = model.unk_id()
        self.end = model.eos_id()
        if self.end < 0:  # users' own models may lack an end or a start
            self.end = len(self.pieces)
            self.pieces.append("<end>")
        self.start = model.bos_id() if model.bos_id() >= 0 else self.end
        self.lossless = model.decode(model.encode(_ESCAPED_WORD_START)) == _ESCAPED_WORD_START
        special_ids = {self.start, model.pad_id()}
        if self.lossless:
            special_ids.add(self.unknown)
        self.unwritable = tuple(sorted(special_ids - {-1, self.end}))

    @classmethod
    def learn(
        cls,
        lines: Iterable[str],
        size: int,
        algorithm: str,
        tags: Sequence[str],
        *,
        whole: Sequence[str] = (),
        layout: bool = False,
    ) -> Self:
        """Learn a vocabulary.

        Args:
            lines: Normalised texts, which the trainer holds in memory.
            size: The most pieces.
            algorithm: "bpe", "unigram" or "char".
            tags: Words that become one piece each.
            whole: Strings that become one piece each, also inside a word.
            layout: Whether to learn pieces for line breaks, tabs and indentation.
        """
        whole = [text for text in whole if not _RESERVED_PIECE.fullmatch(text)]
        symbols = [*(_WORD_START + word for word in (*tags, *whole)), *whole]
        layout_options: dict[str, Any] = {}
        if layout:
            symbols += _LAYOUT_PIECES
            layout_options["remove_extra_whitespaces"] = False
            layout_options["allow_whitespace_only_pieces"] = True
        model = io.BytesIO()
        try:
            with signals.postponed():
                sentencepiece.SentencePieceTrainer.train(
                    sentence_iterator=(_escape(line[:_MAX_LEARNED_CHARACTERS]) for line in lines),
                    model_writer=model,
                    model_type=algorithm,
                    vocab_size=size,
                    hard_vocab_limit=False,
                    normalization_rule_name="identity",
                    byte_fallback=True,
                    split_digits=True,  # so that any number can be copied digit by digit
                    character_coverage=0.99995,
                    user_defined_symbols=list(dict.fromkeys(symbols)),
                    pad_id=0,
                    bos_id=1,
                    eos_id=2,
                    unk_id=3,
                    num_threads=_TRAINER_THREADS,
                    minloglevel=2,
                    **layout_options,
                )
        except (RuntimeError, ValueError) as error:
            raise _explain_failure(error, size) from None
        return cls(model.getvalue())

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        if self.lossless:
            lines = [_escape(line) for line in lines]
        rows: list[list[int]]
        if len(lines) <= _FEW_LINES:
            rows = [self._model.encode(line) for line in lines]
        else:
            rows = self._model.encode(lines, num_threads=threads)
        for row in rows:
            row.append(self.end)
        return rows

    def decode(self, rows: list[list[int]]) -> list[str]:
        texts = []
        for row in rows:
            ids = [index for index in row if index < self._model_size]
            text = self._model.decode(ids) if ids else ""
            texts.append(text.replace(_ESCAPED_WORD_START, _WORD_START))
        return texts

    def with_whitespace(self, whitespace: Whitespace) -> Self:
        """Return a vocabulary with the same ids, whose model keeps indentation if it must."""
        if whitespace.layout and self._model.encode("a  a") == self._model.encode("a a"):
            indenting = type(self)(self.stored + _KEEP_RUNS_OF_SPACES)
            indenting.whitespace = whitespace
            return indenting
        return super().with_whitespace(whitespace)

    def spellings(self) -> list[bytes]:
        spellings = super().spellings()
        for index in filter(self._model.is_byte, range(self._model_size)):
            spellings[index] = bytes([int(self.pieces[index][1:-1], 16)])  # from "<0x0A>"
        replacements = {_ESCAPED_WORD_START: _WORD_START}
        if self.whitespace.layout:
            replacements |= dict.fromkeys(_LAYOUT_PIECES, " ")
        for old, new in replacements.items():
            spellings = [spelling.replace(old.encode(), new.encode()) for spelling in spellings]
        return spellings

    def cuts(self) -> list[list[tuple[int, int]]]:
        model = self._model
        ordinary_ids = {
            self.pieces[index]: index
            for index in range(self._model_size)
            if not (model.is_byte(index) or model.is_control(index) or model.is_unknown(index))
        }
        cuts: list[list[tuple[int, int]]] = [[] for _ in self.pieces]
        for piece, index in ordinary_ids.items():
            for position in range(1, len(piece)):
                left = piece[:position]
                right = piece[position:]
                if left in ordinary_ids and right in ordinary_ids:
                    cuts[index].append((ordinary_ids[left], ordinary_ids[right]))
        return cuts

    def dropped(self, lines: list[str]) -> dict[int, list[str]]:
        return {} if self.lossless else super().dropped(lines)

    def lacking(self, lines: Iterable[str]) -> list[str]:
        """Return the characters that are lost; or, if none can be, the frequent ones in bytes."""
        if not self.lossless:
            return super().lacking(lines)
        counts: Counter[str] = Counter()
        for line in lines:
            counts.update(line)
        in_bytes = counts.keys() - {*self.pieces, " ", _WORD_START}
        return sorted(
            character for character in in_bytes if counts[character] >= _MIN_CHARACTER_COUNT
        )

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> Self:
        whole = [_WORD_START + tag for tag in tags if _WORD_START + tag not in self.pieces]
        # As ordinary pieces, these would be normalised to spaces by a user's own model.
        whole += [piece for piece in pieces if piece in _LAYOUT_PIECES]
        ordinary = [piece for piece in pieces if piece not in _LAYOUT_PIECES]
        return type(self)(with_pieces(self.stored, ordinary, whole))


def _escape(line: str) -> str:
    return line.replace(_WORD_START, _ESCAPED_WORD_START)


def _explain_failure(error: Exception, size: int) -> InputError:
    """Turn an error of SentencePiece's trainer into a message for the user."""
    needed = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
    if needed:
        return InputError(
            f"--vocab-size {size} is too small: this text's characters and the 256 bytes "
            f"alone need {needed[1]}"
        )
    return InputError(f"cannot learn a vocabulary of {size} pieces: {error}")
