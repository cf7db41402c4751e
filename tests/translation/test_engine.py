"""`Translator` with an engine of another kind than torch's."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.translation.scripted import ScriptedEngine, scripted_translator
from transformer import InputError

WITHOUT_TORCH = """
import sys
from tests.translation.scripted import scripted_translator

translator = scripted_translator(str.upper)
print(translator.translate(["we go. you pay {0}."], protect=True, split="sentences")[0])
print(translator.score(["we"], ["we"])[0].logprob < 0)
print("torch" in sys.modules)
"""


def test_an_engine_without_torch_translates_in_a_process_without_torch():
    root = Path(__file__).parents[2]
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH], cwd=root, capture_output=True, text=True
    )
    assert result.stdout.splitlines() == ["WE GO. YOU PAY {0}.", "True", "False"], result.stderr


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"sample": True}, "--sample"),
        ({"no_repeat_ngram": 2}, "--no-repeat-ngram"),
        ({"prefixes": ["We"]}, "--prefix"),
    ],
)
def test_what_an_engine_cannot_do_is_refused_by_name(options, name):
    with pytest.raises(InputError, match=f"the script does not support {name};"):
        scripted_translator(str.upper).translate(["we go"], **options)


def test_so_is_scoring(monkeypatch):
    monkeypatch.setattr(ScriptedEngine, "features", ())
    translator = scripted_translator(str.upper)
    with pytest.raises(InputError, match="does not support scoring"):
        translator.score(["we"], ["WE"])
    with pytest.raises(InputError, match="does not support scoring"):
        translator.search(["we"], detail=True)
