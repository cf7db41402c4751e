"""A pretrained tokenizer as the files that it saves, which a vocabulary stores in base64."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...errors import InputError
from ...vocabulary.subwords import with_pieces
from .hub import library, plain_settings

Files = dict[str, str]


def files_of(tokenizer: Any) -> Files:
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        paths = sorted(p for p in Path(folder).iterdir() if p.suffix != ".jinja" and p.is_file())
        return {path.name: b64encode(path.read_bytes()).decode() for path in paths}


def open_tokenizer(files: Files) -> Any:
    with TemporaryDirectory() as folder:
        for name, encoded in files.items():
            if not re.fullmatch(r"\w[\w.-]*\.(json|txt|model|spm)", name):
                raise ValueError(f"its tokenizer has a file named {name!r}")
            data = b64decode(encoded)
            if name in ("tokenizer_config.json", "special_tokens_map.json", "config.json"):
                data = json.dumps(plain_settings(json.loads(data))).encode()
            (Path(folder) / name).write_bytes(data)
        load = library().AutoTokenizer.from_pretrained
        return load(folder, trust_remote_code=False, local_files_only=True)


def with_characters(files: Files, characters: Sequence[str]) -> Files:
    """They go into the subword model itself. As added tokens, they would cut words in two."""
    if not characters:
        return files
    tokenizer, raw = open_tokenizer(files), {name: b64decode(data) for name, data in files.items()}
    ids: dict[str, int] = tokenizer.get_vocab()
    if "tokenizer.json" in raw:
        raw["tokenizer.json"] = _grown_model(tokenizer.backend_tokenizer, ids, characters)
    elif "source.spm" in raw and not tokenizer.separate_vocabs:  # Marian's
        raw["vocab.json"] = json.dumps(_numbered(ids, characters)).encode()
        for name, model in (("source", tokenizer.spm_source), ("target", tokenizer.spm_target)):
            new = [each for each in characters if model.is_unknown(model.piece_to_id(each))]
            raw[f"{name}.spm"] = with_pieces(raw[f"{name}.spm"], new)
    else:
        raise InputError(f"a {type(tokenizer).__name__} cannot take new characters")
    return {name: b64encode(data).decode() for name, data in raw.items()}


def _grown_model(backend: Any, ids: dict[str, int], characters: Sequence[str]) -> bytes:
    """The added tokens go in too, or the new pieces would take their ids."""
    content = json.loads(backend.to_str())
    model, normal = content["model"], backend.normalizer
    new = list("".join(map(normal.normalize_str if normal else str, characters)).replace(" ", ""))
    if inside := model.get("continuing_subword_prefix"):  # as "##"
        new += [inside + each for each in new]
    ids = _numbered(ids, new)
    if isinstance(scored := model["vocab"], list):  # a unigram model's
        lowest = min(score for _, score in scored)
        scored += [[piece, lowest] for piece in sorted(ids, key=ids.__getitem__)[len(scored) :]]
    else:
        model["vocab"] = ids
    return json.dumps(content).encode()


def _numbered(ids: dict[str, int], pieces: Sequence[str]) -> dict[str, int]:
    new = [piece for piece in dict.fromkeys(pieces) if piece not in ids]
    return ids | {piece: index for index, piece in enumerate(new, max(ids.values()) + 1)}
