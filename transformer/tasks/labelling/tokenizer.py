"""A pretrained encoder's tokenizer, which also tells where each piece lies in the text."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ...interop.huggingface.vocabulary import HubVocabulary

USUAL_EXTRACTION_WINDOW = 384  # in tokens
_SPECIAL = -1


class Pieces(NamedTuple):
    """One text or a pair as an encoder takes it, with its special tokens and nothing cut off."""

    ids: np.ndarray  # (pieces,)
    token_types: np.ndarray  # (pieces,): the segment ids of BERT
    spans: np.ndarray  # (pieces, 2): the start and stop of each piece, in its text's characters
    first_text: np.ndarray  # the positions of that text's pieces
    second_text: np.ndarray
    specials: np.ndarray  # the positions of the special tokens

    @classmethod
    def of(cls, encoding: Any) -> Self:
        """Convert an `Encoding` of the library `tokenizers`."""
        owners = np.array([_SPECIAL if text is None else text for text in encoding.sequence_ids])
        return cls(
            ids=np.array(encoding.ids, np.int64),
            token_types=np.array(encoding.type_ids, np.int64),
            spans=np.array(encoding.offsets, np.int64).reshape(-1, 2),
            first_text=np.flatnonzero(owners == 0),
            second_text=np.flatnonzero(owners == 1),
            specials=np.flatnonzero(owners == _SPECIAL),
        )


class EncoderVocabulary(HubVocabulary):
    """The vocabulary of a model that labels. A special token's name in the text is plain text."""

    kind = "huggingface-encoder"
    editable = False

    @property
    def max_tokens(self) -> int:
        """The most that its model reads at once."""
        return int(self._description["room"])

    @property
    def takes_token_types(self) -> bool:
        """Whether its model has segment embeddings."""
        return "token_type_ids" in self.tokenizer.model_input_names

    def usual_window(self, task: str) -> int:
        """Give the size of a window, in tokens, where the user names none."""
        if task == "extract":
            return min(self.max_tokens, USUAL_EXTRACTION_WINDOW)
        return self.max_tokens

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        return [pieces.ids.tolist() for pieces in self.pieces_of([(line,) for line in lines])]

    def pieces_of(self, rows: Sequence[Sequence[str]]) -> list[Pieces]:
        """Tokenize rows that are all single texts, or all pairs."""
        if not rows:
            return []
        columns = [list(column) for column in zip(*rows, strict=True)]
        tokenized = self.tokenized(*columns, split_special_tokens=True)
        return [Pieces.of(encoding) for encoding in tokenized.encodings]
