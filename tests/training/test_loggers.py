"""Users' loggers get every row, and cannot harm the run."""

import re
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

from tests.helpers import assert_same_run, interrupt, rows
from transformer import register, registry
from transformer.training.update.accumulator import Accumulator

SHORT = {"train.max_updates": 4, "train.validate_every": 2}


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.OPEN_GROUPS})


def test_a_logger_gets_each_row_once_across_a_stop(fit, monkeypatch, tmp_path):
    calls = []
    plain_rows = []

    @register("logger", "recorder")
    class Recorder:
        def __init__(self, run, settings):
            calls.append((run, settings["optim.lr"]))

        def log(self, row):
            calls.append(dict(row))
            row.clear()  # which the next logger must not notice

        def close(self):
            calls.append("closed")

    register("logger", "plain")(lambda row: plain_rows.append(row))
    settings = SHORT | {"train.loggers": ["recorder", "plain"]}
    interrupt(monkeypatch, Accumulator, "accumulate", call=3)
    fit(settings, status=143)
    written = rows(fit(settings).run, None)
    started = (tmp_path / "run", 0.008)
    assert calls == [started, *written[:3], "closed", started, *written[3:], "closed"]
    assert plain_rows == written


@pytest.mark.parametrize("failure", [ConnectionError, SystemExit])
def test_failing_loggers_cost_only_warnings(fit, failure):
    received = []

    @register("logger", "flaky")
    class Flaky:
        def __init__(self, run, settings):
            pass

        def log(self, row):
            if row["update"] == 2:
                raise failure("no network")
            received.append(row["update"])

        def close(self):
            raise failure("still none")

    @register("logger", "stillborn")
    class Stillborn:
        def __init__(self, run, settings):
            raise failure("no key")

    result = fit(SHORT | {"train.loggers": ["stillborn", "flaky"]})
    assert_same_run(result.run, fit(SHORT, "plain").run)
    assert received == [1, 3, 4, 4]
    assert result.err.count("no network") == 1 and "failed on 2 row(s)" in result.err
    assert "no key" in result.err and "still none" in result.err


def test_an_unknown_logger_is_refused_before_any_work(fit):
    result = fit({"train.loggers": ["wandb"]}, status=2)
    assert "--import" in result.err and not result.run.exists()


def test_the_loggers_in_the_manual_pass_the_scores_to_their_clients(fit, monkeypatch):
    wandb = MagicMock()
    mlflow = MagicMock()
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
    for code in re.findall(r"```python\n(import (?:wandb|mlflow)\n.*?)```", page, re.S):
        exec(code, {"__name__": "manual"})

    result = fit(SHORT | {"train.loggers": ["wandb", "mlflow"]})
    last_row = rows(result.run, None)[-1]
    for receiver in (wandb.init().log, mlflow.log_metrics):
        assert receiver.call_count == 6
        assert receiver.call_args.args[0]["dev/loss"] == last_row["loss"]
    assert wandb.init().finish.called and "the logger" not in result.err
