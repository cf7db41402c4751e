"""A pretrained tokenizer as a vocabulary. Its files are stored whole, so it loads offline."""

import json
import os
import re
import threading
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Self

from ...errors import InputError
from ...vocabulary.base import Vocabulary
from .hub import library
from .tokenizer_files import files_of, open_tokenizer, with_characters, with_marian_ids

MAX_SIZE = 1 << 22
SUGGESTED_CODES = 8
DEEPEST_INDENTATION = 32  # in spaces, for a tokenizer that has to grow in order to keep any

# A call switches a tokenizer between its source and target modes. A fork waits for the call to
# end, or the child would have a lock that nobody releases.
_tokenizing = threading.Lock()
os.register_at_fork(
    before=_tokenizing.acquire,
    after_in_parent=_tokenizing.release,
    after_in_child=_tokenizing.release,
)


class HubVocabulary(Vocabulary):
    """One side of a tokenizer, which may split or mark sources and targets differently.

    It is stored as a JSON object, its *description*, with these keys:

        files       the tokenizer's, as `files_of` gives them
        size        the rows of the model's embeddings
        start, end  the ids of the decoder's first input, and of a text's end
        is_target   whether this side is the target
        language    its code, for a tokenizer that marks languages
    """

    kind = "huggingface"

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self._description = json.loads(stored)
        size = self._description["size"]
        if size > MAX_SIZE:
            raise ValueError("its vocabulary is absurdly large")
        self.tokenizer = open_tokenizer(self._description["files"])
        self.language: str | None = self._description["language"]
        self.start = self._description["start"]
        self.end = self._description["end"]
        self.unknown = self.tokenizer.unk_token_id
        self._is_target = self._description["is_target"]
        self.marks_languages = hasattr(self.tokenizer, "src_lang")

        piece_of = {token: piece for piece, token in self.tokenizer.get_vocab().items()}
        self.pieces = [piece_of.get(token, "") for token in range(size)]
        # Embedding tables are often padded to a round size, with spare ids that no piece has.
        has_two_tables = getattr(self.tokenizer, "separate_vocabs", False)
        self._first_spare_id = size if has_two_tables else max(piece_of) + 1
        unwritable = {self.tokenizer.pad_token_id, *range(self._first_spare_id, size)}
        self.unwritable = tuple(sorted(unwritable - {None, self.end}))

        self._layout_ids = {
            token
            for piece, token in self.tokenizer.get_added_vocab().items()
            if piece.startswith(("\n", "\t"))
        }
        self._after_end: list[int] = []
        if self.language:
            self._set_language(self.language)

    @classmethod
    def of(cls, description: dict[str, Any]) -> Self:
        """Make the vocabulary that is stored as `description`."""
        return cls(json.dumps(description).encode())

    def tokenized(self, *texts: Any, **options: Any) -> Any:
        """Call the tokenizer, one thread at a time."""
        with _tokenizing:
            return self.tokenizer(*texts, return_attention_mask=False, **options)

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        if self.marks_languages and not self.language:
            raise InputError("this model marks languages; give --source-lang and --target-lang")
        rows = self._ids_with_special_tokens(lines)
        ending = [self.end, *self._after_end]
        if any(row[-len(ending) :] != ending for row in rows):
            raise InputError("this tokenizer does not close lines with the model's end token")
        if self._after_end and self._is_target:
            return [row[:-1] for row in rows]
        return rows

    def _ids_with_special_tokens(self, lines: list[str]) -> list[list[int]]:
        argument = "text_target" if self._is_target else "text"
        rows: list[list[int]] = self.tokenized(**{argument: lines})["input_ids"]
        return rows

    def decode(self, rows: list[list[int]]) -> list[str]:
        return [self._decode_row(row) for row in rows]

    def _decode_row(self, row: list[int]) -> str:
        # SentencePiece starts anew after an added token, with a space that the text never had.
        # Decoding each stretch between such line breaks on its own removes that space again.
        ids = [token for token in row if token < self._first_spare_id]
        parts = []
        for is_layout, stretch in groupby(ids, self._layout_ids.__contains__):
            if is_layout:
                parts += [self.pieces[token] for token in stretch]
            else:
                parts.append(self.tokenizer.decode(list(stretch), skip_special_tokens=True))
        return "".join(parts)

    def spells_line_breaks(self) -> bool:
        """Tell whether a line break, and the indentation after it, survive encoding."""
        ids = self.tokenized("a\n    a", add_special_tokens=False)["input_ids"]
        return "\n    " in self._decode_row(ids)

    def spellings(self) -> list[bytes]:
        return [re.sub(rb"\s", b" ", spelling) for spelling in self._piece_bytes()]

    def _piece_bytes(self) -> list[bytes]:
        """Return the bytes of each piece. Tokenizers have three ways to write a single byte."""
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        decoder = repr(backend.decoder) if backend else type(self.tokenizer).__name__
        if "ByteLevel" in decoder:  # as in GPT-2: every character of a piece stands for a byte
            character_of = library("convert_slow_tokenizer").bytes_to_unicode()
            byte_of = {ord(character): byte for byte, character in character_of.items()}
            return [piece.translate(byte_of).encode("latin-1", "replace") for piece in self.pieces]
        byte_pieces: dict[str, bytes] = {}
        if "ByteFallback" in decoder:
            byte_pieces = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
        elif "ByT5" in decoder:
            byte_pieces = {chr(byte): bytes([byte]) for byte in range(256)}
        return [byte_pieces.get(piece) or piece.encode() for piece in self.pieces]

    def for_language(self, code: str) -> Vocabulary:
        if not self.marks_languages or code == self.language:
            return self
        return self.of(self._description | {"language": code})

    def _language_codes(self) -> list[str]:
        # Without a list of its own, a tokenizer would take any piece for a code, such as "en".
        if listed := list(getattr(self.tokenizer, "lang_code_to_token", ())):
            return listed
        return [piece for piece in self.tokenizer.get_added_vocab() if not piece.startswith("<")]

    def _set_language(self, code: str) -> None:
        """Make the tokenizer mark this side's texts with a language."""
        codes = self._language_codes()
        if code not in codes:
            similar = [known for known in codes if known.lower().startswith(code[:2].lower())]
            examples = ", ".join(map(repr, similar[:SUGGESTED_CODES] or [self.tokenizer.src_lang]))
            raise InputError(
                f"this model has no language code {code!r}; its codes look like {examples}, "
                "and 'h5nmt prepare --grow-vocab' adds a new one"
            )
        setattr(self.tokenizer, "tgt_lang" if self._is_target else "src_lang", code)
        # mBART puts the code after the end. Its decoder starts from that, and need not write it.
        code_id = self.tokenizer.convert_tokens_to_ids(code)
        if self._ids_with_special_tokens([""]) == [[self.end, code_id]]:
            self._after_end = [code_id]
            if self._is_target:
                self.start = code_id
            else:
                self.editable = False

    def with_codes(self, codes: Sequence[str]) -> Vocabulary:
        has_fixed_codes = hasattr(self.tokenizer, "lang_code_to_token")  # as M2M100 has
        if not self.marks_languages or has_fixed_codes:
            return self
        new_codes = [code for code in codes if code not in self._language_codes()]
        if not new_codes:
            return self
        tokenizer = open_tokenizer(self._description["files"])
        tokenizer.add_tokens(new_codes, special_tokens=True)
        return self._with_tokenizer(tokenizer)

    def grown(self, tags: Sequence[str], pieces: Sequence[str]) -> Vocabulary:
        characters = [piece for piece in pieces if piece not in ("\n", "\t")]
        tokenizer = open_tokenizer(with_characters(self._description["files"], characters))
        tokenizer.add_tokens([tag for tag in tags if tag not in self.pieces])
        if self.kind == HubVocabulary.kind:  # a model that only reads has no need of layout
            tokenizer.add_tokens(_layout_tokens(pieces))
        return self._with_tokenizer(tokenizer)

    def with_swapped_ids(self, first: int, second: int) -> Self:
        """Return a Marian vocabulary in which two pieces have exchanged their ids."""
        swap = {first: second, second: first}
        changes = {
            "files": with_marian_ids(self._description["files"], swap),
            "start": swap.get(self.start, self.start),
        }
        return self.of(self._description | changes)

    def _with_tokenizer(self, tokenizer: Any) -> Self:
        size = max(len(self), max(tokenizer.get_vocab().values()) + 1)
        return self.of(self._description | {"files": files_of(tokenizer), "size": size})


def _layout_tokens(lacking: Sequence[str]) -> list[Any]:
    """Return tokens for a tab, and for a line break with each indentation, where those are lacking.

    The normaliser turns all white space into one space, and only added tokens get past it.
    """
    pieces = ["\t"] if "\t" in lacking else []
    if "\n" in lacking:
        pieces += ["\n" + " " * depth for depth in range(DEEPEST_INDENTATION + 1)]
    return [library().AddedToken(piece, normalized=False) for piece in pieces]
