"""Files of each released format version must open and resume in every later h5nmt.

Never regenerate a folder in tests/fixtures. When a format changes, add one beside it. Each holds
generated text only: a data set, a gated run stopped at update 6, two more model files, and in
expected.json what the version that wrote them made of them.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.helpers import rows
from transformer import Translator
from transformer.search.valid_text import ValidText

FOLDERS = sorted((Path(__file__).parent / "fixtures").glob("v*"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def released(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "files")
    return folder, json.loads((folder / "expected.json").read_text(encoding="utf-8"))


def test_version_one_is_kept():
    assert FOLDERS[0].name == "v1"


def test_data_opens_whole(h5nmt, released):
    folder, expected = released
    for split, lines in expected["text"].items():
        assert h5nmt("inspect", folder / "data", "--text", split).lines == lines


def test_models_translate_and_score_as_they_did(released, monkeypatch):
    # Version 1 could write broken bytes, and one of its barely trained models does.
    monkeypatch.setattr(ValidText, "__call__", lambda *_: None)
    folder, expected = released
    for name, case in expected["models"].items():
        translator = Translator.load(folder / name, device="cpu")
        ((best,),) = translator.search([case["line"]], max_length=6)
        assert (best.text, best.logprob) == (case["text"], pytest.approx(case["logprob"], abs=1e-3))


def test_a_state_resumes_onto_the_same_curve(h5nmt, released):
    folder, expected = released
    run = folder / "run"
    flags = ["--config", run / "config.yaml", "--set", "train.max_updates=12"]
    assert "resuming from update 6" in h5nmt("train", folder / "data", "--out", run, *flags).err
    assert [row["tokens"] for row in rows(run)] == expected["tokens"]
    assert [row["loss"] for row in rows(run, None)] == pytest.approx(expected["losses"], abs=1e-3)
