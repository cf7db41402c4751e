"""SentencePiece vocabularies, set up so that every normalised line comes back unchanged."""

import io
import re
import struct
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import sentencepiece

from .. import signals
from ..errors import InputError
from .base import Vocabulary

# SentencePiece turns a literal "▁" into a space. It travels as this separator instead, which
# normalised text never holds.
_MARK, _STAND_IN = "▁", "\x1f"
_RESERVED = re.compile("</?s>|<unk>|<pad>|<0x..>")
_LEARNED_CHARACTERS = 1000  # of each line; the trainer would skip longer ones whole
_TRAINER_THREADS = 4  # fixed, as the pieces vary with it
_FREQUENT = 10  # a rarer character is better left to the byte pieces, which are trained
_NORMAL, _USER_DEFINED = 1, 4  # SentencePiece's types of piece


def with_pieces(model: bytes, pieces: Sequence[str], whole: Sequence[str] = ()) -> bytes:
    """A SentencePiece model with more pieces. In a protocol buffer, appending adds to a list."""
    for text, kind in [*((t, _USER_DEFINED) for t in whole), *((t, _NORMAL) for t in pieces)]:
        if len(spelled := text.encode()) > 100:  # so that each length is a single byte
            raise InputError(f"{text[:20]!r}... is too long to become a piece")
        score = 0 if kind == _USER_DEFINED else -20
        entry = bytes([10, len(spelled)]) + spelled + struct.pack("<BfBB", 21, score, 24, kind)
        model += bytes([10, len(entry)]) + entry
    return model


class SubwordVocabulary(Vocabulary):
    kind = "sentencepiece"

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self._model = model = sentencepiece.SentencePieceProcessor(model_proto=stored)
        self._known = model.get_piece_size()
        self.pieces = [model.id_to_piece(index) for index in range(self._known)]
        self.unknown = model.unk_id()
        self.end = model.eos_id()
        if self.end < 0:  # users' own models may lack these
            self.end = len(self.pieces)
            self.pieces.append("<end>")
        self.start = model.bos_id() if model.bos_id() >= 0 else self.end
        self._lossless = self._model.decode(self._model.encode(_STAND_IN)) == _STAND_IN
        special = {self.start, model.pad_id(), self.unknown if self._lossless else -1}
        self.unwritable = tuple(sorted(special - {-1, self.end}))

    @classmethod
    def learn(
        cls,
        lines: Iterable[str],
        size: int,
        algorithm: str,
        tags: Sequence[str],
        whole: Sequence[str] = (),
    ) -> Self:
        """Learn at most `size` pieces. Each tag becomes one, as does each of `whole` anywhere."""
        model, whole = io.BytesIO(), [text for text in whole if not _RESERVED.fullmatch(text)]
        try:
            with signals.postponed():
                sentencepiece.SentencePieceTrainer.train(
                    sentence_iterator=(
                        line[:_LEARNED_CHARACTERS].replace(_MARK, _STAND_IN) for line in lines
                    ),
                    model_writer=model,
                    model_type=algorithm,
                    vocab_size=size,
                    hard_vocab_limit=False,
                    normalization_rule_name="identity",
                    byte_fallback=True,
                    split_digits=True,  # so that any number can be copied digit by digit
                    character_coverage=0.99995,
                    user_defined_symbols=list(
                        dict.fromkeys([*(_MARK + tag for tag in (*tags, *whole)), *whole])
                    ),
                    pad_id=0,
                    bos_id=1,
                    eos_id=2,
                    unk_id=3,
                    num_threads=_TRAINER_THREADS,
                    minloglevel=2,
                )
        except (RuntimeError, ValueError) as error:
            if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                raise InputError(
                    f"--vocab-size {size} is too small: this text's characters and the 256 bytes "
                    f"alone need {needed[1]}"
                ) from None
            raise InputError(f"cannot learn a vocabulary of {size} pieces: {error}") from None
        return cls(model.getvalue())

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        if self._lossless:
            lines = [line.replace(_MARK, _STAND_IN) for line in lines]
        rows: list[list[int]] = self._model.encode(lines, num_threads=threads)
        for row in rows:
            row.append(self.end)
        return rows

    def decode(self, rows: list[list[int]]) -> list[str]:
        known = ([index for index in row if index < self._known] for row in rows)
        return [self._model.decode(row).replace(_STAND_IN, _MARK) if row else "" for row in known]

    def cuts(self) -> list[list[tuple[int, int]]]:
        """For each id, the pairs of pieces that spell it."""
        model = self._model
        ordinary = {
            self.pieces[index]: index
            for index in range(self._known)
            if not (model.is_byte(index) or model.is_control(index) or model.is_unknown(index))
        }
        return [
            [
                (ordinary[piece[:at]], ordinary[piece[at:]])
                for at in range(1, len(piece) if piece in ordinary else 0)
                if piece[:at] in ordinary and piece[at:] in ordinary
            ]
            for piece in self.pieces
        ]

    def dropped(self, lines: list[str]) -> dict[int, list[str]]:
        return {} if self._lossless else super().dropped(lines)

    def lacking(self, lines: Iterable[str]) -> list[str]:
        if not self._lossless:
            return super().lacking(lines)
        counts, known = Counter(each for line in lines for each in line), {*self.pieces, " ", _MARK}
        return sorted(each for each in counts.keys() - known if counts[each] >= _FREQUENT)

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> Self:
        whole = [_MARK + tag for tag in tags if _MARK + tag not in self.pieces]
        return type(self)(with_pieces(self.stored, pieces, whole))

    def spellings(self) -> list[bytes]:
        spelled = super().spellings()
        for index in filter(self._model.is_byte, range(self._known)):
            spelled[index] = bytes([int(self.pieces[index][1:-1], 16)])  # from "<0x0A>"
        return [each.replace(_STAND_IN.encode(), _MARK.encode()) for each in spelled]
