"""What makes a CTranslate2 folder a model: h5nmt's own file in it. This does not import torch.

That file holds all that a model file does, except the network.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..errors import DamagedFileError, InputError
from ..storage import hdf5
from ..storage.hdf5 import Reader, interpreting
from ..vocabulary.base import Vocabularies, Vocabulary
from .info import ModelInfo

RECORD_FILE = "h5nmt.h5"
WEIGHTS_FILE = "model.bin"
SHORTLIST_FILE = "vmap.txt"


def is_export(name: str | os.PathLike[str]) -> bool:
    """Tell whether a model's name is that of a CTranslate2 folder, whoever wrote it."""
    if any(os.path.exists(Path(name, file)) for file in ("best.h5", "last.h5")):  # a run
        return False
    return any(os.path.isfile(Path(name, file)) for file in (RECORD_FILE, WEIGHTS_FILE))


def token_names(vocabulary: Vocabulary) -> list[str]:
    """Return what CTranslate2 calls each id: its piece, unless an earlier id has the same."""
    first_ids: dict[str, int] = {}
    return [
        piece if first_ids.setdefault(piece, token) == token else f"{piece}\x1e{token}"
        for token, piece in enumerate(vocabulary.pieces)
    ]


@dataclass(frozen=True)
class Export:
    """A folder that `h5nmt export --format ctranslate2` wrote.

    Attributes:
        vocabularies: The model's.
        info: What the model records about itself.
        max_positions: The rows of its table of positions, if it has one.
        files: The content of the files that CTranslate2 reads, by their names.
    """

    vocabularies: Vocabularies
    info: ModelInfo
    max_positions: int | None
    files: dict[str, bytes]

    def write_record(self, folder: Path) -> None:
        """Write h5nmt's own file into the folder that has `files`."""
        with hdf5.create(folder / RECORD_FILE, "export") as record:
            record.meta["info"] = self.info.model_dump(mode="json")
            record.meta["max_positions"] = self.max_positions
            record.meta["files"] = {name: _digest(data) for name, data in self.files.items()}
            self.vocabularies.write(record)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read a folder, and verify its files: CTranslate2 takes damaged ones without a word."""
        if not (folder / RECORD_FILE).exists():
            raise InputError(
                f"{folder} is a CTranslate2 folder without {RECORD_FILE}, which says how the model "
                "reads and writes text. Copy that file too; or, if an earlier h5nmt or another "
                "tool wrote the folder, give the model itself, or export it again"
            )
        with Reader(folder / RECORD_FILE, "export") as record, interpreting(record.path):
            digests = record.meta["files"].items()
            return cls(
                vocabularies=Vocabularies.read(record),
                info=ModelInfo.model_validate(record.meta["info"]),
                max_positions=record.meta["max_positions"],
                files={name: _verified(folder, name, digest) for name, digest in digests},
            )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _verified(folder: Path, name: str, digest: str) -> bytes:
    """Read one of the folder's own files, which must have this digest."""
    path = folder / Path(name).name
    remedy = "copy the whole folder again, or export the model again"
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; {remedy}") from None
    if _digest(data) != digest:
        raise DamagedFileError(f"{path} is not the file that was exported; {remedy}")
    return data
