"""The command that started a run resumes it, even once presets and defaults have changed."""

import shutil
from pathlib import Path

import pytest
import yaml

from tests.helpers import assert_same_run, micro, rows
from transformer.config import Config, OptimConfig, loading

CONSTANT = {"optim.schedule": "constant", "train.validate_every": 6}
VERSION_ONE = Path(__file__).parents[1] / "fixtures" / "v1"
# What the run in that folder has besides the preset `tiny`.
ITS_SETTINGS = """
device=cpu threads=1 model.dim=8 model.ffn_dim=8 model.heads=2 model.encoder_layers=1
model.decoder_layers=1 optim.lr=0.008 optim.warmup=3 optim.schedule=inverse_sqrt gate.enabled=true
train.update_tokens=600 train.validate_every=6 decode.max_length=6 train.max_updates=12
"""


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    """Call it to move on to an h5nmt with another `tiny` and another default."""

    def change():
        tiny = yaml.safe_load(loading.presets()["tiny"].read_text())
        tiny["model"] |= {"dropout": 0.3, "norm": "post"}
        tiny["optim"] |= {"name": "adamw"}
        del tiny["train"]["ema_decay"]
        (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(tiny))
        presets = loading.presets() | {"tiny": tmp_path / "tiny.yaml"}
        monkeypatch.setattr(loading, "presets", lambda: presets)
        monkeypatch.setattr(OptimConfig.model_fields["clip_norm"], "default", 0.01)
        rebuild()

    def rebuild():
        for section in (OptimConfig, Config):
            section.model_rebuild(force=True)

    yield change
    monkeypatch.undo()
    rebuild()


def test_a_run_goes_on_as_it_began_and_a_new_one_takes_the_new_values(fit, upgrade):
    unbroken = fit(CONSTANT, "unbroken").run
    fit(CONSTANT | {"train.max_updates": 6})
    upgrade()
    fit(CONSTANT | {"train.max_updates": 6})
    assert_same_run(fit(CONSTANT).run, unbroken)

    new = yaml.safe_load((fit(CONSTANT, "new").run / "config.yaml").read_text())
    assert (new["model"]["dropout"], new["optim"]["clip_norm"]) == (0.3, 0.01)


def test_what_the_user_set_must_still_match(fit, h5nmt, data, upgrade):
    run = fit({"optim.weight_decay": 0.2}).run
    upgrade()
    assert (
        "optim.weight_decay was 0.2 and is now 0.3"
        in fit({"optim.weight_decay": 0.3}, status=2).err
    )
    assert "optim.weight_decay was 0.2 and is now 0.05" in fit(status=2).err
    flags = micro({"optim.weight_decay": 0.2}, "dynamic")
    assert "gate.enabled was False" in h5nmt("train", data, "--out", run, *flags, status=2).err


def test_a_limit_that_was_set_for_one_resume_is_not_inherited(fit, h5nmt, data, upgrade):
    run = fit(CONSTANT | {"train.max_updates": 3}).run
    flags = ["--config", run / "config.yaml", "--set", "train.max_updates=6", "train.max_epochs=9"]
    h5nmt("train", data, "--out", run, *flags)
    upgrade()
    assert "for 12 updates;" in fit(CONSTANT).err


@pytest.mark.parametrize("preset", [[], ["--config", "tiny"]])
def test_a_run_of_the_first_release(h5nmt, tmp_path, upgrade, preset):
    folder = shutil.copytree(VERSION_ONE, tmp_path / "files")
    expected = yaml.safe_load((folder / "expected.json").read_text())
    command = ["train", folder / "data", "--out", folder / "run", "--set", *ITS_SETTINGS.split()]
    upgrade()
    assert "model.dropout was 0.1" in h5nmt(*command, "--config", "multi30k", status=2).err
    assert "resuming from update 6" in h5nmt(*command, *preset).err
    losses = [row["loss"] for row in rows(folder / "run", None)]
    assert losses == pytest.approx(expected["losses"], abs=1e-3)
    assert "already finished" in h5nmt(*command, *preset).err
