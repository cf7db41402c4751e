"""Loading an export for a `Translator`. This module does not import torch."""

import os
from collections.abc import Sequence
from pathlib import Path

from ..corpus.named import PathName
from ..errors import InputError
from ..model.exported import Export, is_export
from ..search.ctranslate2.engine import CTranslate2Engine


def load_export(
    names: Sequence[PathName], device: str, precision: str, threads: int | None
) -> tuple[CTranslate2Engine, Export]:
    """Load the export among `names`. The arguments are those of `Translator.load`."""
    name = os.fspath(next(filter(is_export, names)))
    if len(names) > 1:
        raise InputError(
            f"{name} is an export, and CTranslate2 does not support ensembles; "
            "give it alone, or give the models' own files"
        )
    if precision in ("tf32", "bf16", "fp16"):
        raise InputError(
            f"CTranslate2 does not support --precision {precision}; leave it out, "
            f"as {name} computes in the precision that it was exported in"
        )
    export = Export.read(Path(name))
    return CTranslate2Engine(export, device, threads), export
