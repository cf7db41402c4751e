"""A pretrained tokenizer as a vocabulary. Its files are stored whole, so it loads offline."""

import base64
import json
import os
import re
import threading
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...errors import InputError
from ...text.vocabulary import Vocabularies, Vocabulary
from .hub import fetching, library, load_config, plain_settings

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
        self.tokenizer = tokenizer = _open_tokenizer(content["files"])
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
        if content["language"]:
            self._set_language(content["language"])

    def _set_language(self, code: str) -> None:
        # Without a list of its own, a tokenizer would take any piece for a code, such as "en".
        codes = getattr(self.tokenizer, "lang_code_to_token", None) or [
            piece for piece in self.tokenizer.get_added_vocab() if not piece.startswith("<")
        ]
        if code not in codes:
            similar = [each for each in codes if each.lower().startswith(code[:2].lower())]
            examples = ", ".join(map(repr, similar[:8] or [self.tokenizer.src_lang]))
            raise InputError(
                f"this model has no language code {code!r}; its codes look like {examples}"
            )
        setattr(self.tokenizer, self._language_key, code)

    def for_language(self, code: str) -> Vocabulary:
        if not self._multilingual or code == self._content["language"]:
            return self
        return HubVocabulary(json.dumps(self._content | {"language": code}).encode())

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        if self._multilingual and not self._content["language"]:
            raise InputError("this model marks languages; give --source-lang and --target-lang")
        with _tokenizing:
            side = "text_target" if self._is_target else "text"
            encoded = self.tokenizer(**{side: lines}, return_attention_mask=False)
        rows: list[list[int]] = encoded["input_ids"]
        if any(row[-1:] != [self.end] for row in rows):
            raise InputError("this tokenizer does not close lines with the model's end token")
        return rows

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


def _open_tokenizer(files: dict[str, str]) -> Any:
    with TemporaryDirectory() as folder:
        for name, encoded in files.items():
            if not re.fullmatch(r"\w[\w.-]*\.(json|txt|model|spm)", name):
                raise ValueError(f"its tokenizer has a file named {name!r}")
            data = base64.b64decode(encoded)
            if name in ("tokenizer_config.json", "special_tokens_map.json", "config.json"):
                data = json.dumps(plain_settings(json.loads(data))).encode()
            (Path(folder) / name).write_bytes(data)
        load = library().AutoTokenizer.from_pretrained
        return load(folder, trust_remote_code=False, local_files_only=True)


def load_pretrained(name: str) -> Vocabularies:
    config = load_config(name)
    with fetching(name) as place, TemporaryDirectory() as folder:
        tokenizer = library().AutoTokenizer.from_pretrained(place, trust_remote_code=False)
        tokenizer.save_pretrained(folder)
        paths = sorted(path for path in Path(folder).iterdir() if path.suffix != ".jinja")
        files = {path.name: base64.b64encode(path.read_bytes()).decode() for path in paths}
    start = getattr(config, "decoder_start_token_id", None)
    if start is None or tokenizer.eos_token_id is None:
        raise InputError(f"{name} names no decoder_start_token_id or no end token in its config")
    # A folder that h5nmt exported remembers its prefix and languages.
    saved = (getattr(config, "task_specific_params", None) or {}).get("h5nmt", {})
    shared = {"files": files, "start": start, "end": tokenizer.eos_token_id}
    target_size = getattr(config, "decoder_vocab_size", None) or config.vocab_size
    sides = [
        {"is_target": False, "size": config.vocab_size, "language": saved.get("source_lang")},
        {"is_target": True, "size": target_size, "language": saved.get("target_lang")},
    ]
    with fetching(name):
        built = tuple(HubVocabulary(json.dumps(shared | side).encode()) for side in sides)
    # A Marian model for several target languages needs a tag such as ">>deu<<".
    tags = tuple(getattr(tokenizer, "supported_language_codes", ()))
    return Vocabularies(built, saved.get("source_prefix", ""), tags if len(tags) > 1 else None)
