"""scripts/backtranslate.sh, with its commands run in this process so that torch loads only once."""

import gzip
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.helpers import micro, read_lines, write_lines

SCRIPT = Path(__file__).parents[2] / "scripts" / "backtranslate.sh"
# Prints its arguments for the test to run, and ends with the status that it is told.
RELAY = '#!/bin/bash\n(IFS=$\'\\t\'; echo "$*")\nread -r status\nexit "$status"\n'


@pytest.fixture
def backtranslate(h5nmt, text, tmp_path):
    for split, name in (("train", "train"), ("dev", "val"), ("test", "test2016")):
        for path in text[split]:
            write_lines(tmp_path / f"{name}{path.suffix}", read_lines(path)[:100])
    (tmp_path / "h5nmt").write_text(RELAY)
    (tmp_path / "h5nmt").chmod(0o755)
    env = {"WORK": str(tmp_path / "my work"), "PART_LINES": "10", "BEAM": "2"}
    env = os.environ | env | {"VOCAB_SIZE": "400", "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def run(monolingual, stop_at=None, **variables):
        """The script's status, and each command's name and result."""
        command = [
            "bash",
            SCRIPT,
            tmp_path,
            monolingual,
            *micro({"train.max_updates": 3}, None)[1:],
        ]
        pipes, done = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, []
        with subprocess.Popen(command, env=env | variables, text=True, **pipes) as script:
            for line in script.stdout:
                words, stops = line.rstrip("\n").split("\t"), len(done) == stop_at
                if not stops:
                    done.append((words[0], h5nmt(*words)))
                print(143 if stops else 0, file=script.stdin, flush=True)
        return script.returncode, done

    return run


@pytest.mark.skipif(not shutil.which("gzip"), reason="no gzip")
def test_it_goes_on_after_a_stop_and_trains_on_aligned_pairs(backtranslate, h5nmt, text, tmp_path):
    lines, work = read_lines(text["train"][1])[100:125], tmp_path / "my work"
    monolingual = tmp_path / "mono.gz"
    monolingual.write_bytes(gzip.compress("\n".join(lines).encode()))

    status, done = backtranslate(monolingual, stop_at=3)
    assert (status, [name for name, _ in done]) == (143, ["prepare", "train", "translate"])
    status, done = backtranslate(monolingual)
    assert status == 0 and "already finished" in done[1][1].err
    assert [name for name, _ in done].count("translate") == 2
    assert done[-1][1].lines[0].startswith("BLEU") and "baseline" in done[-1][1].lines[0]

    sources = h5nmt("translate", work / "reverse", "--beam", 2, "-i", monolingual).lines
    stored = h5nmt("inspect", work / "improved-data", "--text", "train").lines
    assert [row for row in stored if "<bt>" in row] == [
        f"<bt> {a}\t{b}" for a, b in zip(sources, lines, strict=True)
    ]


@pytest.mark.skipif(not shutil.which("gzip"), reason="no gzip")
def test_a_model_of_both_ways_samples_its_own_sources(backtranslate, text, tmp_path):
    lines = [*read_lines(text["train"][1])[100:400], read_lines(text["test"][1])[0]]
    variables = {"BOTH_WAYS": "1", "DECODE": "--sample --top-k 10", "PART_LINES": "1000"}
    variables["VOCAB_SIZE"] = ""  # an untrained model samples many characters
    status, done = backtranslate(write_lines(tmp_path / "mono", lines), **variables)
    assert status == 0
    commands = ["prepare", "train", "translate", "prepare", "train", "evaluate"]
    assert [name for name, _ in done] == commands
    work = tmp_path / "my work"
    assert "2\t301\toverlap" in read_lines(work / "improved-data" / "dropped.tsv")
    settings = yaml.safe_load((work / "improved" / "config.yaml").read_text())
    assert settings["train"]["corpus_weights"] == [1, 2]


def test_missing_text_is_refused_before_any_work(backtranslate, tmp_path):
    assert backtranslate(tmp_path / "absent") == (2, [])
