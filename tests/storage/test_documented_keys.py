"""The page on file formats names every key that a data set, a model file and a state have."""

import re
from pathlib import Path

from transformer.storage.hdf5 import Reader

PAGE = Path(__file__).parents[2] / "docs" / "formats.md"


def test_every_stored_key_is_documented(data, trained):
    quoted = " ".join(re.findall("`(.+?)`", PAGE.read_text(encoding="utf-8")))
    documented = set(re.findall(r"\w+", quoted))
    for path in (data / "train.h5", trained / "best.h5", max(trained.glob("states/*.h5"))):
        with Reader(path) as file:
            keys = {*file.meta, *file.meta["vocabularies"], *file.meta.get("info", ())}
            arrays = {name.partition("/")[0] for name in file.shapes()}
        assert (keys | arrays) - documented == set(), path.name
