"""The average of models with LoRA is the average of the models that they stand for."""

import peft
import pytest
import torch
import transformers as hf

from tests.interop.tiny_models import save_model
from transformer import prepare
from transformer.config import LoraConfig
from transformer.model.file import load_model


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def folder(request, text, tmp_path_factory):
    return save_model(tmp_path_factory.mktemp(request.param), request.param, text["train"])


def save_adapted(folder, path, seed, rank=2, moves_base=False):
    """A model with large random adapters, for which the mean of the factors is far off."""
    model = load_model(f"hf:{folder}")
    model.network.adapt(LoraConfig(rank=rank), grown=False)
    torch.manual_seed(seed)
    for name, weight in model.network.weights().items():
        if ".lora_" in name or moves_base:
            weight.normal_(std=0.3)
    model.save(path)
    return path


def merged_weights(path):
    network = load_model(path).network
    network.merge_adapters()
    return network.weights()


def assert_is_mean(path, models):
    parts = [merged_weights(model) for model in models]
    mean = {name: sum(weights[name] for weights in parts) / len(parts) for name in parts[0]}
    torch.testing.assert_close(merged_weights(path), mean, atol=1e-5, rtol=1e-4)


def test_adapters_on_one_base_average_to_an_adapter(h5nmt, folder, tmp_path):
    models = [save_adapted(folder, tmp_path / f"{seed}.h5", seed) for seed in range(3)]
    h5nmt("average", *models, "--out", tmp_path / "mean.h5")
    assert_is_mean(tmp_path / "mean.h5", models)

    h5nmt("export", tmp_path / "mean.h5", "--format", "adapter", "--out", tmp_path / "adapter")
    base = hf.AutoModelForCausalLM.from_pretrained(folder)
    merged = peft.PeftModel.from_pretrained(base, tmp_path / "adapter").merge_and_unload()
    for name, weight in merged_weights(tmp_path / "mean.h5").items():
        torch.testing.assert_close(merged.get_parameter(name.removeprefix("model.")), weight)


@pytest.mark.parametrize("folder", ["llama"], indirect=True)
@pytest.mark.parametrize("difference", [{"rank": 3}, {"rank": 0}, {"moves_base": True}])
def test_unlike_adapters_are_merged_first(h5nmt, folder, tmp_path, difference):
    models = [
        save_adapted(folder, tmp_path / "a.h5", 0),
        save_adapted(folder, tmp_path / "b.h5", 1, **difference),
    ]
    h5nmt("average", *models, "--out", tmp_path / "mean.h5")
    assert_is_mean(tmp_path / "mean.h5", models)
    settings = load_model(tmp_path / "mean.h5").network.settings
    assert settings.adapters is None and settings.base_name is None


@pytest.mark.parametrize("folder", ["llama"], indirect=True)
def test_factors_get_a_moving_average_only_on_request(h5nmt, folder, text, tmp_path):
    prepare(text["dev"], out=tmp_path / "data", vocab_from=f"hf:{folder}", dev_size=0)
    flags = ["--config", "tiny", "--set", f"train.init_from=hf:{folder}", "lora.rank=2"]
    flags.append("train.max_updates=1")
    h5nmt("train", tmp_path / "data", "--out", tmp_path / "run", *flags)
    assert "ema_decay: 0.0" in (tmp_path / "run" / "config.yaml").read_text()
    asked = h5nmt(
        "train", tmp_path / "data", "--out", tmp_path / "b", *flags, "train.ema_decay=0.9"
    )
    assert "h5nmt average" in asked.err
