"""Outputs that would destroy something, or that have nowhere to go."""

import os
import shutil
import subprocess

import pytest

from tests.helpers import contents, finish, read_lines, spawn, wait_for, write_lines


def test_no_output_replaces_an_input_or_a_stored_file(h5nmt, trained, text, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # or --import adds a file to the folder
    run, data = (shutil.copytree(trained.parent / n, tmp_path / n) for n in ("run", "data"))
    source, target = (shutil.copy(path, tmp_path) for path in text["dev"])
    old = shutil.copy(run / "best.h5", tmp_path / "old")
    code = write_lines(tmp_path / "code_of_outputs.py", [])
    weights = write_lines(tmp_path / "pytorch_model.bin", ["weights"])
    (tmp_path / "link.png").symlink_to(old)
    before = contents(tmp_path)

    evaluate = ["evaluate", trained, "-i", source, "--ref", target]
    for flags in (["--baseline", old, "-o", old], ["--import", code, "-o", code], ["-o", target]):
        assert "also an input" in h5nmt(*evaluate, *flags, status=2).err
    commands = [
        [*evaluate, "-o"],
        ["translate", trained, "-o"],
        ["score", trained, "-i", source, "--target", target, "-o"],
        ["average", trained, "--last", 2, "--out"],
    ]
    for command in commands:
        for path in (old, weights, data / "train.h5", next((run / "states").iterdir())):
            assert "would be lost" in h5nmt(*command, path, status=2).err
        assert "belongs to a run" in h5nmt(*command, run / "metrics.jsonl", status=2).err
    assert "would be lost" in h5nmt("plot", run, "--out", tmp_path / "link.png", status=2).err
    assert contents(tmp_path) == before


def test_an_average_may_replace_an_average(h5nmt, trained, tmp_path):
    out = tmp_path / "mean.h5"
    h5nmt("average", trained, "--last", 1, "--out", out)
    first = out.read_bytes()
    h5nmt("average", trained, "--last", 2, "--out", out)
    assert out.read_bytes() != first
    assert "also an input" in h5nmt("average", trained, out, "--out", out, status=2).err


def test_folders_keep_a_users_files(h5nmt, text, tmp_path):
    own = write_lines(tmp_path / "dropped.tsv", ["We\tWir"])
    flags = ["--train", own, "--dev", *text["dev"], "--out", tmp_path, "--force"]
    assert "would be lost" in h5nmt("prepare", *flags, status=2).err
    (tmp_path / "text").mkdir()
    own = own.rename(tmp_path / "text" / "train.en")
    assert "holds other text" in h5nmt("demo", "--out", tmp_path, status=2).err
    assert read_lines(own) == ["We\tWir"]


def test_standard_output_may_not_feed_the_input(trained, tmp_path):
    source = write_lines(tmp_path / "in", ["We will."])
    with source.open("a") as file:
        status, said = finish(spawn("translate", trained, "-i", source, stdout=file))
    assert status == 2 and "standard output is also an input" in said


def test_training_spares_the_output_of_a_live_command(fit):
    run = fit({"train.max_updates": 1}).run
    process = spawn("translate", run, "-o", run / "test.out", stdin=subprocess.PIPE)
    wait_for(lambda: list(run.glob(".test.out.*")), process)
    fit({"train.max_updates": 2})
    process.stdin.write("We will.\n")
    assert finish(process)[0] == 0 and len(read_lines(run / "test.out")) == 1


@pytest.mark.parametrize("descriptor", [0, 1, 2])
def test_a_closed_standard_stream(h5nmt, trained, descriptor):
    flags = ["translate", trained, "--seed", 2]  # which gives a warning
    process = spawn(*flags, stdin=subprocess.PIPE, preexec_fn=lambda: os.close(descriptor))
    out, err = process.communicate("We will.\n", timeout=240)
    if descriptor == 2:
        assert (process.returncode, out) == (0, h5nmt(*flags, stdin="We will.\n").out)
    else:
        problem = ["cannot read standard input", "cannot write standard output"][descriptor]
        assert process.returncode == 2 and problem in err and "Traceback" not in err
