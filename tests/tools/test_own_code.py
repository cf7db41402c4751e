"""The code of docs/extending.md, as users run it."""

import re
import signal
from pathlib import Path

import pytest

from tests.helpers import MICRO, assert_same_run, finish, read_lines, rows, spawn
from tests.tools.test_ranks import run_ranks, start_ranks
from transformer import InputError, Translator, register, registry, train

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "own_code.py"
SNIPPETS = re.findall("```python\n(.+?)```", (ROOT / "docs/extending.md").read_text(), re.S)
LSTM = {key: value for key, value in MICRO.items() if not key.startswith("model.")} | {
    "model.kind": "lstm",
    "model.hidden": 24,
    "train.loss": "focal",
    "validation.metric": "first_word",
}


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.OPEN_GROUPS})


def test_the_page_quotes_the_file():
    assert all(snippet in EXAMPLE.read_text() for snippet in SNIPPETS[:3])


def test_it_trains_gated_on_two_ranks_resumes_exactly_and_translates(h5nmt, data, text, tmp_path):
    settings = {"gate.enabled": True, "gate.reference_tokens": 400, "train.max_updates": 25}
    flags = ["--import", EXAMPLE, "--set", *(f"{k}={v}" for k, v in (LSTM | settings).items())]
    run, unbroken = tmp_path / "run", tmp_path / "unbroken"
    stop_midway = f"""
import pytest
from tests.helpers import interrupt
from transformer.backends.executor import Executor
interrupt(pytest.MonkeyPatch(), Executor, "run", call=15, number={signal.SIGTERM})
"""
    run_ranks(2, data, unbroken, flags)
    assert [finish(p)[0] for p in start_ranks(2, data, run, flags, {1: stop_midway})] == [143] * 2
    assert 0 < len(rows(run)) < 25
    run_ranks(2, data, run, flags)
    assert_same_run(run, unbroken)
    updates, best = rows(run), max(rows(run, "validation"), key=lambda row: row["first_word"])
    assert updates[-1]["loss"] < updates[0]["loss"] - 1 and 0 <= best["first_word"] <= 100
    assert {row["layer"] for row in updates} == {"encoder", "decoder", "combine"}

    assert "--import" in h5nmt("translate", run, stdin="We\n", status=2).err
    flags = ["--import", EXAMPLE, "-i", text["dev"][0], "--beam", 1, "--no-protect"]
    assert h5nmt("translate", run / "last.h5", *flags).lines == read_lines(run / "dev.hyp")


def test_a_kind_has_its_own_settings_and_can_be_fine_tuned(data, tmp_path):
    registry.import_code(str(EXAMPLE))
    with pytest.raises(InputError, match=r"unknown setting 'model\.heads'"):
        train(data, tmp_path / "run", overrides=LSTM | {"model.heads": 2})
    with pytest.raises(InputError, match=r"'model\.hidden' cannot be 'wide'"):
        train(data, tmp_path / "run", overrides=LSTM | {"model.hidden": "wide"})
    best = train(data, tmp_path / "run", overrides=LSTM)
    tuning = {"train.init_from": best, "train.max_updates": 2, "model.dropout": 0.3}
    train(data, tmp_path / "tuned", "finetune", tuning | {"decode.max_length": 3})
    config = tmp_path / "tuned" / "config.yaml"
    assert "kind: lstm\n  hidden: 24\n  dropout: 0.3\n" in config.read_text()
    train(data, tmp_path / "tuned", config, {"train.max_updates": 3})
    assert len(rows(tmp_path / "tuned")) == 3


def test_the_pages_policy_and_rule(fit, h5nmt, trained, tmp_path):
    header = "import torch\nfrom transformer import Policy, Verdict, register\n"
    (tmp_path / "mine.py").write_text(header + "".join(SNIPPETS[-2:]).replace('","', '"▁um"'))
    registry.import_code(str(tmp_path / "mine.py"))
    updates = rows(fit({"train.policy": "every_other", "train.update_tokens": 1000}).run)
    assert {(row["batches"], row["rounds"]) for row in updates} == {(2, 2)}
    translator, line = Translator.load(trained), "We will find four chairs at half past nine."
    assert " um " in translator.translate([line])[0]
    assert translator.translate([line], rules=["no_commas"]) != translator.translate([line])


@pytest.mark.parametrize(
    "key", ["model.kind", "train.loss", "train.policy", "validation.metric", "decode.rules"]
)
def test_an_unknown_kind_names_the_flag(fit, tmp_path, key):
    error = fit({key: ["mine"] if key == "decode.rules" else "mine"}, status=2).err
    assert "'mine'" in error and "--import" in error and not (tmp_path / "run").exists()


def test_code_that_cannot_be_imported_gets_a_message(h5nmt, data, tmp_path):
    (tmp_path / "broken.py").write_text("\nimport no_such_library\n")
    flags = ["inspect", data, "--import"]
    assert "broken.py, line 2" in h5nmt(*flags, tmp_path / "broken.py", status=2).err
    assert "No such file" in h5nmt(*flags, tmp_path / "absent.py", status=2).err
    (tmp_path / "module.py").write_text("import sys; print('imported', file=sys.stderr)")
    assert finish(spawn(*flags, "module", cwd=tmp_path)) == (0, "imported\n")


def test_names_cannot_be_taken_twice():
    register("loss", "mine")(len)
    with pytest.raises(InputError, match="already registered"):
        register("loss", "mine")(sum)
    with pytest.raises(InputError, match="h5nmt's own"):
        register("metric", "bleu")
