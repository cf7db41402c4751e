import h5py
import numpy as np
import pytest

from tests.helpers import read_lines, rows

BATCHES = [[["b a", "z"], ["a", "y z x"]], [["c a b", "x x"]]]  # (source, target) pairs


@pytest.fixture
def neutron(tmp_path):
    def write(first_id=4, draft=False):
        (tmp_path / "src.vcb").write_text("3 a\n1 b c\n")
        (tmp_path / "tgt.vcb").write_text("3 x\n2 z\n1 y\n")
        groups = {"src": (0, "abc"), "tgt": (1, "xzy")} | ({"mt": (1, "xzy")} if draft else {})
        with h5py.File(tmp_path / "n.h5", "w") as file:
            file["ndata"], file["nword"] = [len(BATCHES)], [first_id + 3] * 2
            for group, (side, words) in groups.items():
                for index, batch in enumerate(BATCHES):
                    ids = [
                        [1, *(first_id + words.index(w) for w in p[side].split()), 2] for p in batch
                    ]
                    padded = [row + [0] * (max(map(len, ids)) - len(row)) for row in ids]
                    file.create_dataset(
                        f"{group}/{index}", data=np.int32(padded), compression="gzip"
                    )
        vocabularies = ["--vocabs", tmp_path / "src.vcb", tmp_path / "tgt.vcb"]
        return ["convert", tmp_path / "n.h5", *vocabularies, "--out", tmp_path / "data"]

    return write


@pytest.mark.parametrize(("first_id", "draft", "dev"), [(4, False, False), (3, True, True)])
def test_converted_data_holds_the_text_and_trains(
    h5nmt, fit, neutron, tmp_path, first_id, draft, dev
):
    command = neutron(first_id, draft) + ["--dev", tmp_path / "n.h5"] * dev
    h5nmt(*command)
    expected = ["\t".join([s, *[t] * (1 + draft)]) for batch in BATCHES for s, t in batch]
    assert h5nmt("inspect", tmp_path / "data", "--text", "train").lines == expected
    assert "up to date" in h5nmt(*command).err
    run = fit({"train.update_tokens": 9}, data=tmp_path / "data").run
    assert rows(run)[-1]["loss"] < rows(run)[0]["loss"] and (run / "best.h5").exists()
    assert not dev or len(read_lines(run / "dev.hyp")) == 3


def test_wrong_files_are_refused(h5nmt, neutron, tmp_path, data):
    command = neutron()
    (tmp_path / "src.vcb").write_text("3 a\n")
    assert "lists 1 words" in h5nmt(*command, status=2).err
    (tmp_path / "src.vcb").write_text("a b\n")
    assert "starts with a count" in h5nmt(*command, status=2).err
    neutron()
    with h5py.File(tmp_path / "n.h5", "r+") as file:
        file["tgt/1"][0, 1] = 99
    assert "damaged" in h5nmt(*command, status=2).err
    assert (
        "Neutron did not write it" in h5nmt("convert", data / "dev.h5", *command[2:], status=2).err
    )
    assert not (tmp_path / "data").exists()
    (tmp_path / "test.h5").write_bytes((tmp_path / "n.h5").read_bytes())
    assert "would be lost" in h5nmt(*neutron()[:-1], tmp_path, "--force", status=2).err


@pytest.mark.parametrize(
    "ids", [{"<unk>": 3, "a": 4, "b": 5, "c": 6}, {"a": 3, "<unk>": 4, "b": 5, "c": 6}]
)
def test_a_literal_unk_shifts_no_id(h5nmt, neutron, tmp_path, ids):
    command, lines = neutron(), ["a b c <unk>", "a b <unk> a"]
    with h5py.File(tmp_path / "n.h5", "w") as file:
        file["ndata"], file["nword"] = [1], [7, 7]
        for side in ("src", "tgt"):
            (tmp_path / f"{side}.vcb").write_text("6 a\n4 <unk> b\n2 c a <pad>\n")
            file[f"{side}/0"] = np.int32([[1, *map(ids.get, line.split()), 2] for line in lines])
    assert "lists <unk>" in h5nmt(*command).err
    stored = h5nmt("inspect", tmp_path / "data", "--text", "train").lines
    assert stored == [f"{line}\t{line}" for line in lines]
