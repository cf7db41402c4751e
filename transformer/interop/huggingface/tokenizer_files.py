"""A pretrained tokenizer as the files that it saves: storing, opening and growing them."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...errors import InputError
from ...vocabulary.subwords import with_pieces
from .hub import library, plain_settings

Files = dict[str, str]  # the content of each file, in base64, by its name

_HARMLESS_NAME = re.compile(r"\w[\w.-]*\.(json|txt|model|spm)")
_SETTINGS_FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")


def files_of(tokenizer: Any) -> Files:
    """Return the files that a tokenizer saves, without its chat template."""
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return {
            path.name: b64encode(path.read_bytes()).decode()
            for path in sorted(Path(folder).iterdir())
            if path.is_file() and path.suffix != ".jinja"
        }


def open_tokenizer(files: Files) -> Any:
    """Load the tokenizer of `files_of`. The files may be a stranger's, so they run no code."""
    with TemporaryDirectory() as folder:
        for name, encoded in files.items():
            if not _HARMLESS_NAME.fullmatch(name):
                raise ValueError(f"its tokenizer has a file named {name!r}")
            content = b64decode(encoded)
            if name in _SETTINGS_FILES:
                content = json.dumps(plain_settings(json.loads(content))).encode()
            (Path(folder) / name).write_bytes(content)
        return library().AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, local_files_only=True
        )


def with_characters(files: Files, characters: Sequence[str]) -> Files:
    """Return the files of a tokenizer that also has `characters` as pieces.

    They go into the subword model itself. As added tokens, they would cut words in two.
    """
    if not characters:
        return files
    tokenizer = open_tokenizer(files)
    contents = {name: b64decode(encoded) for name, encoded in files.items()}
    if "tokenizer.json" in contents:
        contents["tokenizer.json"] = _grown_tokenizer_json(tokenizer, characters)
    elif "source.spm" in contents and not tokenizer.separate_vocabs:
        contents |= _grown_marian_files(tokenizer, contents, characters)
    else:
        raise InputError(f"a {type(tokenizer).__name__} cannot take new characters")
    return {name: b64encode(content).decode() for name, content in contents.items()}


def _grown_tokenizer_json(tokenizer: Any, characters: Sequence[str]) -> bytes:
    """Add `characters` to the BPE, WordPiece or unigram model of the library `tokenizers`."""
    backend = tokenizer.backend_tokenizer
    description = json.loads(backend.to_str())
    subword_model = description["model"]
    if backend.normalizer:
        characters = [backend.normalizer.normalize_str(character) for character in characters]
    new_pieces = list("".join(characters).replace(" ", ""))
    if continuation_mark := subword_model.get("continuing_subword_prefix"):  # such as "##"
        new_pieces += [continuation_mark + piece for piece in new_pieces]
    # The added tokens go into the subword model too, or the new pieces would take their ids.
    ids = _with_new_ids(tokenizer.get_vocab(), new_pieces)
    if isinstance(subword_model["vocab"], list):  # a unigram model lists pieces with their scores
        scored = subword_model["vocab"]
        lowest_score = min(score for _, score in scored)
        unscored = sorted(ids, key=ids.__getitem__)[len(scored) :]
        scored.extend([piece, lowest_score] for piece in unscored)
    else:
        subword_model["vocab"] = ids
    return json.dumps(description).encode()


def _grown_marian_files(
    tokenizer: Any, contents: dict[str, bytes], characters: Sequence[str]
) -> dict[str, bytes]:
    """Add `characters` to Marian's two SentencePiece models, and to the table of their ids."""
    grown = {"vocab.json": json.dumps(_with_new_ids(tokenizer.get_vocab(), characters)).encode()}
    models = {"source.spm": tokenizer.spm_source, "target.spm": tokenizer.spm_target}
    for name, model in models.items():
        unknown = [piece for piece in characters if model.is_unknown(model.piece_to_id(piece))]
        grown[name] = with_pieces(contents[name], unknown)
    return grown


def with_marian_ids(files: Files, new_ids: Mapping[int, int]) -> Files:
    """Return the files of a Marian tokenizer in which the ids that are keys of `new_ids` change."""
    pieces = open_tokenizer(files).get_vocab()  # with the added tokens
    settings = json.loads(b64decode(files["tokenizer_config.json"]))
    settings["added_tokens_decoder"] = {
        new_ids.get(int(token), int(token)): added
        for token, added in settings["added_tokens_decoder"].items()
    }
    contents = {
        "vocab.json": {piece: new_ids.get(token, token) for piece, token in pieces.items()},
        "tokenizer_config.json": settings,
    }
    kept = {name: encoded for name, encoded in files.items() if name != "added_tokens.json"}
    return kept | {
        name: b64encode(json.dumps(content).encode()).decode() for name, content in contents.items()
    }


def _with_new_ids(ids: dict[str, int], pieces: Sequence[str]) -> dict[str, int]:
    """Return `ids`, with the next free id for each of `pieces` that it lacks."""
    new_pieces = [piece for piece in dict.fromkeys(pieces) if piece not in ids]
    first_free = max(ids.values()) + 1
    return ids | {piece: token for token, piece in enumerate(new_pieces, first_free)}
