import random

import h5py
import numpy as np
import pytest

from transformer import InputError
from transformer.storage import hdf5
from transformer.storage.atomic import locked
from transformer.storage.hdf5 import Reader
from transformer.storage.staging import finish_commit, staging

VALUES = np.arange(1, 40_000, dtype=np.uint16)


@pytest.fixture
def path(tmp_path):
    with hdf5.create(tmp_path / "file.h5", "data") as file:
        file.meta["long"] = "x" * 70_000
        file.add("scalar", np.array(2.5))
        file.add_chunks("group/flat", np.uint16, len(VALUES), np.array_split(VALUES, 7))
    return tmp_path / "file.h5"


def contents(path):
    with Reader(path) as file:
        return file.meta, file.read("scalar").tolist(), file.read("group/flat").tolist()


def test_round_trip_and_slices(path):
    assert contents(path) == ({"long": "x" * 70_000}, 2.5, VALUES.tolist())
    with Reader(path) as file:
        for start, stop in [(0, 1), (8191, 8193), (8192, 16384), (39_000, 39_999), (5, 5)]:
            assert np.array_equal(file.read_slice("group/flat", start, stop), VALUES[start:stop])


def test_no_damage_goes_unnoticed(path):
    sound, expected, rng, noticed = path.read_bytes(), contents(path), random.Random(0), 0
    for trial in range(300):
        data = bytearray(sound)
        at = rng.randrange(2048 if trial % 2 else len(data))  # HDF5's own structures come first
        if trial % 3 == 0:
            data[at] ^= 1 << rng.randrange(8)
        else:
            data[at:] = b"" if trial % 3 == 1 else bytes(4096) + data[at + 4096 :]
        path.write_bytes(data)
        try:
            assert contents(path) == expected
        except InputError:
            noticed += 1
    assert noticed > 250


def test_values_that_do_not_fit_are_not_clamped_and_leave_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(TypeError), hdf5.create(path, "data") as file:
        file.add_chunks("x", np.uint16, 1, [np.array([70_000])])
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_wrong_kind_and_newer_version(path, monkeypatch):
    with pytest.raises(InputError, match="is a data file, but a model file is needed"):
        Reader(path, "model")
    with monkeypatch.context() as patch:
        patch.setitem(hdf5.VERSIONS, "data", 99)
        with hdf5.create(path, "data"):
            pass
    with pytest.raises(InputError, match="version 99; upgrade"):
        Reader(path)


def test_a_file_is_replaced_while_others_have_it_open(path):
    with h5py.File(path, "r") as held:
        with hdf5.create(path, "model"):
            pass
        assert held["scalar"][()] == 2.5
    with Reader(path) as file:
        assert file.kind == "model"


def test_a_lock_excludes_and_is_released(tmp_path):
    with locked(tmp_path), pytest.raises(InputError, match="in use"), locked(tmp_path):
        pass
    with locked(tmp_path):
        assert (tmp_path / ".lock").exists()


def test_a_commit_cut_short_is_finished_by_the_next_reader(tmp_path, monkeypatch):
    (tmp_path / "a").write_text("old")
    monkeypatch.setattr("transformer.storage.staging.finish_commit", lambda _: None)
    with staging(tmp_path) as stage:
        (stage / "a").write_text("new")
        (stage / "b").write_text("new")
    assert (tmp_path / "a").read_text() == "old"
    finish_commit(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new", "b": "new"}
