"""A pretrained tokenizer as a vocabulary. Its files are stored whole, so it loads offline."""

import json
import os
import re
import threading
from collections.abc import Sequence
from typing import Any, Self

from ...errors import InputError
from ...vocabulary.base import Vocabulary
from ...vocabulary.labels import EncoderVocabulary, Pieces
from .hub import library
from .tokenizer_files import files_of, open_tokenizer, with_characters

MOST_IDS = 1 << 22

# A call switches a tokenizer between its source and target modes. A fork waits for the call to
# end, or the child would have a lock that nobody releases.
_tokenizing = threading.Lock()
os.register_at_fork(
    before=_tokenizing.acquire,
    after_in_parent=_tokenizing.release,
    after_in_child=_tokenizing.release,
)


class HubVocabulary(Vocabulary):
    """One side of a tokenizer, as sources and targets may be split or marked differently."""

    kind = "huggingface"

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self._content = content = json.loads(stored)
        if content["size"] > MOST_IDS:
            raise ValueError("its vocabulary is absurdly large")
        self.tokenizer = tokenizer = open_tokenizer(content["files"])
        self._is_target = content["is_target"]
        self._language_key = "tgt_lang" if self._is_target else "src_lang"
        self._multilingual = hasattr(tokenizer, "src_lang")
        self.start, self.end, self.unknown = (
            content["start"],
            content["end"],
            tokenizer.unk_token_id,
        )
        known = {index: piece for piece, index in tokenizer.get_vocab().items()}
        self.pieces = [known.get(index, "") for index in range(content["size"])]
        self._known = (
            max(known) + 1 if not getattr(tokenizer, "separate_vocabs", False) else len(self)
        )
        # Embedding tables are often padded to a round size with ids that no piece has.
        spare = {tokenizer.pad_token_id, *range(self._known, len(self))} - {None, self.end}
        self.unwritable = tuple(sorted(spare))
        self._after_end: list[int] = []
        if content["language"]:
            self._set_language(content["language"])

    @classmethod
    def of(cls, content: dict[str, Any]) -> Self:
        return cls(json.dumps(content).encode())

    def tokenized(self, *texts: Any, **options: Any) -> Any:
        with _tokenizing:
            return self.tokenizer(*texts, return_attention_mask=False, **options)

    def _codes(self) -> list[str]:
        # Without a list of its own, a tokenizer would take any piece for a code, such as "en".
        return list(getattr(self.tokenizer, "lang_code_to_token", ())) or [
            piece for piece in self.tokenizer.get_added_vocab() if not piece.startswith("<")
        ]

    def _set_language(self, code: str) -> None:
        if code not in (codes := self._codes()):
            similar = [each for each in codes if each.lower().startswith(code[:2].lower())]
            examples = ", ".join(map(repr, similar[:8] or [self.tokenizer.src_lang]))
            raise InputError(
                f"this model has no language code {code!r}; its codes look like {examples}, "
                "and 'h5nmt prepare --grow-vocab' adds a new one"
            )
        setattr(self.tokenizer, self._language_key, code)
        # mBART puts the code after the end. Its decoder starts from that, and need not write it.
        mark = self.tokenizer.convert_tokens_to_ids(code)
        if self._rows([""])[0] == [self.end, mark]:
            self._after_end = [mark]
            self.start, self.editable = (mark, True) if self._is_target else (self.start, False)

    def for_language(self, code: str) -> Vocabulary:
        if not self._multilingual or code == self._content["language"]:
            return self
        return self.of(self._content | {"language": code})

    def with_codes(self, codes: Sequence[str]) -> Vocabulary:
        new = [code for code in codes if self._multilingual and code not in self._codes()]
        if not new or hasattr(self.tokenizer, "lang_code_to_token"):  # M2M100's list is fixed
            return self
        tokenizer = open_tokenizer(self._content["files"])
        tokenizer.add_tokens(new, special_tokens=True)
        return self._with(tokenizer)

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> Vocabulary:
        tokenizer = open_tokenizer(with_characters(self._content["files"], pieces))
        tokenizer.add_tokens([tag for tag in tags if tag not in self.pieces])
        return self._with(tokenizer)

    def _with(self, tokenizer: Any) -> Self:
        size = max(len(self), max(tokenizer.get_vocab().values()) + 1)
        return self.of(self._content | {"files": files_of(tokenizer), "size": size})

    def _rows(self, lines: list[str]) -> list[list[int]]:
        side = "text_target" if self._is_target else "text"
        rows: list[list[int]] = self.tokenized(**{side: lines})["input_ids"]
        return rows

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        if self._multilingual and not self._content["language"]:
            raise InputError("this model marks languages; give --source-lang and --target-lang")
        rows, ending = self._rows(lines), [self.end, *self._after_end]
        if any(row[-len(ending) :] != ending for row in rows):
            raise InputError("this tokenizer does not close lines with the model's end token")
        return [row[:-1] for row in rows] if self._after_end and self._is_target else rows

    def decode(self, rows: list[list[int]]) -> list[str]:
        known = ([index for index in row if index < self._known] for row in rows)
        return [self.tokenizer.decode(row, skip_special_tokens=True) for row in known]

    def spellings(self) -> list[bytes]:
        # Pretrained models know line breaks and tabs, which come out as spaces.
        return [re.sub(rb"\s", b" ", each) for each in self._piece_bytes()]

    def _piece_bytes(self) -> list[bytes]:
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        decoder = repr(backend.decoder) if backend else type(self.tokenizer).__name__
        byte_pieces: dict[str, int] = {}
        if "ByteLevel" in decoder:  # as BART: every character of a piece stands for a byte
            letters = library("convert_slow_tokenizer").bytes_to_unicode()
            as_bytes = {ord(letter): byte for byte, letter in letters.items()}
            return [each.translate(as_bytes).encode("latin-1", "replace") for each in self.pieces]
        if "ByteFallback" in decoder:
            byte_pieces = {f"<0x{byte:02X}>": byte for byte in range(256)}
        elif "ByT5" in decoder:
            byte_pieces = {chr(byte): byte for byte in range(256)}
        return [
            bytes([byte_pieces[piece]]) if piece in byte_pieces else piece.encode()
            for piece in self.pieces
        ]

    @property
    def language(self) -> str | None:
        code: str | None = self._content["language"]
        return code


class HubEncoderVocabulary(HubVocabulary, EncoderVocabulary):
    """Of a model that labels. A special token's name in the text is text."""

    kind = "huggingface-encoder"
    editable = False

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self.room = self._content["room"]

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        return [each.ids for each in self.pieces_of([(line,) for line in lines])]

    def pieces_of(self, rows: Sequence[Sequence[str]]) -> list[Pieces]:
        if not rows:
            return []
        found = self.tokenized(*map(list, zip(*rows, strict=True)), split_special_tokens=True)
        return [Pieces(e.ids, e.type_ids, e.sequence_ids, e.offsets) for e in found.encodings]

    @property
    def takes_types(self) -> bool:
        return "token_type_ids" in self.tokenizer.model_input_names
