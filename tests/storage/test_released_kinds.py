"""Each kind of file that version 1 stores must open, predict and resume in every later h5nmt.

Never regenerate these folders. h5nmt 0.1.0 wrote them from generated text and tiny random models,
without dropout. Each has a data set, a run that a signal stopped, that run's best model as
model.h5, and in expected.json the flags of the run and what that version made of the files.
"""

import json
import shutil
from pathlib import Path

import pytest

VERSION_ONE = Path(__file__).parents[1] / "fixtures" / "v1"
KINDS = [
    "memory",
    "retriever",
    "learned-memory",
    "lora",
    "classify",
    "regression",
    "tag",
    "extract",
    "decoder-only",
    "language",
    "causal",
    "gated",
]


@pytest.fixture
def expected(kind, tmp_path, monkeypatch):
    """What was recorded. The test runs in a copy of the kind's folder."""
    monkeypatch.chdir(shutil.copytree(VERSION_ONE / kind, tmp_path / kind))
    return json.loads(Path("expected.json").read_text(encoding="utf-8"))


def metrics(run):
    lines = Path(run, "metrics.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture(autouse=True)
def without_bf16(monkeypatch):
    """The figures were recorded on a processor on which `precision=fastest` is fp32."""
    monkeypatch.setattr("transformer.backends.cpu.has_bf16", lambda: False)


def assert_recorded(found, recorded):
    """Numbers may differ by rounding, and a later version may report more keys."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_recorded(found[key], value)
    elif isinstance(recorded, list):
        for ours, theirs in zip(found, recorded, strict=True):
            assert_recorded(ours, theirs)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, abs=1e-3)
    else:
        assert found == recorded


@pytest.mark.parametrize("kind", KINDS)
def test_data_opens_whole(h5nmt, expected):
    h5nmt("inspect", "data")
    assert h5nmt("inspect", "data", "--text", "dev").lines == expected["text"]["dev"]
    assert len(h5nmt("inspect", "data", "--text", "train").lines) == expected["train_examples"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_run_tunes_the_model_on_the_data(h5nmt, expected):
    h5nmt("train", "data", "--out", "tuned", *expected["tuning_flags"])
    first_update = next(row for row in metrics("tuned") if row["event"] == "update")
    assert_recorded(first_update["loss"], expected["first_tuning_loss"])


# No command predicts with a retriever alone. Its loss above stands for its outputs.
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "retriever"])
def test_the_model_gives_the_recorded_outputs(h5nmt, kind, expected):
    assert expected["outputs"]
    for case in expected["outputs"]:
        found = [json.loads(line) for line in h5nmt(*case["command"]).lines]
        recorded = case["lines"]
        if kind == "regression":  # its text is a number
            found, recorded = ([float(row["text"]) for row in rows] for rows in (found, recorded))
        assert_recorded(found, recorded)


@pytest.mark.parametrize("kind", KINDS)
def test_the_state_resumes_onto_the_same_curve(h5nmt, expected):
    """The models that the flags name, to start from or to retrieve with, are gone."""
    shutil.copy("model.h5", "run/best.h5")
    before = metrics("run")
    result = h5nmt("train", "data", "--out", "run", *expected["flags"])
    assert f"resuming from update {expected['stopped_at']}" in result.err
    assert_recorded(metrics("run"), before + expected["resumed"])
