"""Opening an HDF5 file that anybody may have made.

HDF5 lets a file point at other files, load plug-ins, and declare arrays far larger than itself.
None of that is allowed here.
"""

import math
import os
from pathlib import Path

import h5py

from ..errors import InputError

# Any other filter would load a plug-in.
_BUILT_IN_FILTERS = {
    h5py.h5z.FILTER_DEFLATE,
    h5py.h5z.FILTER_SHUFFLE,
    h5py.h5z.FILTER_FLETCHER32,
    h5py.h5z.FILTER_LZF,
}


def open_untrusted(
    path: Path, max_compression: int = 1
) -> tuple[h5py.File, dict[str, h5py.Dataset]]:
    """Open an HDF5 file of plain numeric arrays that refers to nothing outside itself.

    Call it within `hdf5.interpreting`, which reports the errors about the file's content.

    Args:
        path: The file.
        max_compression: How many times the file's size its arrays may declare. Above 1, HDF5's
            built-in compression is allowed.

    Returns:
        The open file, which the caller must close, and its arrays by name.
    """
    try:
        with path.open("rb") as raw:
            file_bytes = os.fstat(raw.fileno()).st_size
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    file = h5py.File(path, "r", locking=False)  # files never change in place
    try:
        datasets = _list_datasets(file)
        allowed_filters = _BUILT_IN_FILTERS if max_compression > 1 else set()
        declared_bytes = 0
        for name, dataset in datasets.items():
            _check_dataset(name, dataset, allowed_filters)
            declared_bytes += math.prod(dataset.shape) * dataset.dtype.itemsize
        if declared_bytes > file_bytes * max_compression:
            raise ValueError(f"it has {file_bytes:,} bytes but declares {declared_bytes:,}")
    except BaseException:
        file.close()
        raise
    return file, datasets


def _list_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """List a file's arrays by name, without following any link that could lead elsewhere."""
    link_types: dict[bytes, int] = {}
    file.id.links.visit(lambda name, info: link_types.update({name: info.type}), info=True)
    if any(link_type != h5py.h5l.TYPE_HARD for link_type in link_types.values()):
        raise ValueError("it holds a soft or external link")
    items = {name.decode(): file[name] for name in link_types}
    return {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}


def _check_dataset(name: str, dataset: h5py.Dataset, allowed_filters: set[int]) -> None:
    """Refuse an array that is stored elsewhere, holds more than numbers, or needs other filters."""
    storage = dataset.id.get_create_plist()
    if storage.get_external_count() or storage.get_layout() == h5py.h5d.VIRTUAL:
        raise ValueError(f"{name} is stored in an external file")
    filters = {storage.get_filter(index)[0] for index in range(storage.get_nfilters())}
    if dataset.dtype.kind not in "iuf" or not filters <= allowed_filters:
        raise ValueError(f"{name} is not an array of plain numbers")
