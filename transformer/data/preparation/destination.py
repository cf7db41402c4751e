"""The folder that a data set goes into, and what it may already hold."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...storage.hdf5 import Reader, is_foreign
from ...storage.staging import staging
from ..dataset import split_files
from .filters import DROPPED_FILE, DROPPED_HEADER
from .recipe import UNRECORDED_DEFAULTS


class Destination:
    """Where a new data set is built, beside any that the folder holds.

    Attributes:
        folder: The user's `--out`.
        stage: The folder for the new files. They move into `folder` once all are written.
        scratch: The folder for spools, which is deleted at the end.
        force: Whether other data in `folder` may be replaced.
    """

    def __init__(self, folder: Path, stage: Path, force: bool) -> None:
        self.folder = folder
        self.stage = stage
        self.scratch = stage / "scratch"
        self.force = force

    @property
    def keeps_data(self) -> bool:
        """Whether the folder holds data that may not be replaced."""
        return not self.force and bool(split_files(self.folder))

    def recorded_defaults(self) -> dict[str, Any]:
        """Return the defaults that `prepare` had when it wrote the folder's data."""
        with suppress(InputError), Reader(self.folder / "train.h5", "data") as file:
            defaults = file.meta.get("defaults")
            if isinstance(defaults, dict):
                return defaults
        return UNRECORDED_DEFAULTS

    def is_up_to_date(self, recipe: str, splits: Sequence[str]) -> bool:
        """Tell whether the folder holds these splits of this recipe, undamaged.

        Raises:
            InputError: If it holds other data, which may not be replaced.
        """
        if not self.keeps_data:
            return False
        try:
            for split in splits:
                with Reader(self.folder / f"{split}.h5", "data") as file:
                    if file.meta["recipe"] != recipe:
                        raise InputError("made from other text or with other flags")
                    file.verify()
        except InputError as error:
            raise InputError(
                f"{self.folder} holds other data ({error}); "
                "add --force to replace it, or choose another --out"
            ) from None
        return True


@contextmanager
def destination(folder: Path, force: bool) -> Iterator[Destination]:
    """Yield a destination whose stage replaces the folder's data set if the block succeeds."""
    _refuse_foreign_files(folder)
    with staging(folder) as stage:
        target = Destination(folder, stage, force)
        target.scratch.mkdir()
        yield target
        shutil.rmtree(target.scratch)
        written = {path.name for path in split_files(stage)}
    if written:
        for path in split_files(folder):
            if path.name not in written:  # a split that only the replaced data had
                path.unlink(missing_ok=True)


def _refuse_foreign_files(folder: Path) -> None:
    """Refuse a folder in which a file of the user's has the name of one of a data set's."""
    for path in split_files(folder):
        if is_foreign(path, "data"):
            raise InputError(f"{path} is not h5nmt's data, and would be lost; choose another --out")
    report = folder / DROPPED_FILE
    with suppress(OSError), report.open(encoding="utf-8", errors="replace") as file:
        if file.readline(len(DROPPED_HEADER)) != DROPPED_HEADER:
            raise InputError(f"{report} is not h5nmt's, and would be lost; choose another --out")
