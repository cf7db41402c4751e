"""The shell pipelines, against stand-ins for the network and for SLURM."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import micro

SCRIPTS = Path(__file__).parents[2] / "scripts"


def bash(script, *arguments, first_in_path=(), **env):
    path = os.pathsep.join(
        map(str, [*first_in_path, Path(sys.executable).parent, os.environ["PATH"]])
    )
    env = os.environ | {key: str(value) for key, value in env.items()} | {"PATH": path}
    return subprocess.run(
        ["bash", SCRIPTS / script, *arguments], env=env, capture_output=True, text=True
    )


def run_here(h5nmt, folder, script, *arguments, **env):
    """Note a script's commands with a stand-in and run them here, which saves starts of Python."""
    (folder / "h5nmt").write_text("#!/bin/sh\nprintf '%s\\t' \"$@\"; echo\n")
    (folder / "h5nmt").chmod(0o755)
    commands = bash(script, *arguments, first_in_path=[folder], **env).stdout.splitlines()
    return [h5nmt(*line.split("\t")[:-1]) for line in commands]


@pytest.mark.skipif(not shutil.which("curl"), reason="no curl")
def test_multi30k_downloads_trains_scores_and_continues(h5nmt, text, tmp_path):
    for split, name in (("train", "train"), ("dev", "val"), ("test", "test_2016_flickr")):
        for path in text[split]:
            shutil.copy(path, tmp_path / f"{name}.lc.norm.tok{path.suffix}")
    first = bash(
        "multi30k.sh",
        *micro(preset=None)[1:],
        WORK=tmp_path / "work",
        MULTI30K_URL=tmp_path.as_uri(),
    )
    assert first.returncode == 0, first.stderr
    assert "tok:none" in first.stdout.splitlines()[-3]
    arguments = tmp_path / "work" / "corpus", *micro(preset=None)[1:]
    again = run_here(h5nmt, tmp_path, "multi30k.sh", *arguments, WORK=tmp_path / "work")
    assert "up to date" in again[0].err and "already finished" in again[1].err
    assert "".join(result.out for result in again) == first.stdout


@pytest.mark.parametrize(
    ("status", "requeued"), [(0, False), (1, False), (143, False), (138, True)]
)
def test_slurm_requeues_only_at_the_time_limit(tmp_path, status, requeued):
    stand_ins = {
        "srun": '[ "$1" = --cpus-per-task=4 ] && shift 3 && '
        'SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_NTASKS=8 "$@"',
        "scontrol": '[ "$1" = show ] && echo 127.0.0.1 || echo "$@"',
        "h5nmt": f'echo "$RANK $LOCAL_RANK $WORLD_SIZE $MASTER_ADDR $*"; exit {status}',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_ID": 7, "SLURM_JOB_NODELIST": "node", "SLURM_CPUS_PER_TASK": 4}
    result = bash("slurm.sh", "data", "--out", "run", first_in_path=[tmp_path], **job)
    assert (
        result.stdout.splitlines()
        == ["5 1 8 127.0.0.1 train data --out run"] + ["requeue 7"] * requeued
    )
    assert result.returncode == status


def test_kftt_trains_for_a_time_and_scores_under_both_tokenizers(h5nmt, text, tmp_path):
    for split, paths in text.items():
        for path, language in zip(paths, ("ja", "en"), strict=True):
            shutil.copy(path, tmp_path / f"{split}.{language}")
    settings = micro({"train.max_updates": None}, preset=None)[1:]
    env = {"WORK": tmp_path / "my work", "MINUTES": "0.0000001"}
    _, trained, first, second = run_here(h5nmt, tmp_path, "kftt.sh", tmp_path, *settings, **env)
    assert "finished at train.max_minutes" in trained.err
    assert "tok:13a" in first.lines[0] and "tok:intl" in second.lines[0]


def test_the_gpu_benchmark_rehearses_on_a_cpu(tmp_path):
    parts = ["base", "base, plain loop", "decoding", "decoding, plain loop"]
    flags = "--device", "cpu", "--small", "--only", "machine", *parts
    result = bash("bench/gpu.sh", tmp_path, *flags, PYTHON=sys.executable)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("as shipped ÷ this") == 2
    figures = json.loads((tmp_path / "rehearsal" / "results.json").read_text())
    assert figures["base"]["path"].startswith("packed passes")


def test_an_update_of_base_launches_at_most_1500_operators():
    command = [sys.executable, "-m", "scripts.bench.speed.operators"]
    report = subprocess.check_output(command, cwd=SCRIPTS.parent, text=True)
    assert 1000 < int(report.splitlines()[1].split()[0].replace(",", "")) <= 1500
