"""Low-rank adapters (Hu et al., 2021), through PEFT."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ... import extras
from ...backends.half_storage import store_in_full, store_in_half
from ...config import LoraConfig
from ...errors import InputError
from .hub import library


def peft() -> Any:
    return extras.require("peft", "transformers")


def is_adapter(name: str) -> bool:
    return ".lora_" in name


def attach(
    model: Any, layers: Mapping[str, nn.Module], config: LoraConfig, tuned: Sequence[nn.Module]
) -> None:
    """Freeze `model` but for the modules `tuned`, and give its layers' linear maps adapters."""
    transposed = library("pytorch_utils").Conv1D  # GPT-2's linear map
    inside = {part for layer in layers.values() for part in layer.modules()}
    maps = {
        name: module
        for name, module in model.named_modules()
        if module in inside and isinstance(module, nn.Linear | transposed)
    }
    endings = tuple(f".{target}" for target in config.targets)
    for ending in endings or [""]:
        if not any(name.endswith(ending) for name in maps):
            known = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in maps)) or "none"
            raise InputError(f"lora.targets: no linear map ends in {ending!r}; there are {known}")
    described = peft().LoraConfig(
        r=config.rank,
        lora_alpha=config.alpha or 2 * config.rank,
        lora_dropout=config.dropout,
        target_modules=[name for name in maps if name.endswith(endings or "")],
        fan_in_fan_out=any(isinstance(module, transposed) for module in maps.values()),
    )
    peft().inject_adapter_in_model(described, model)
    for module in tuned:
        module.requires_grad_(True)
    for module in maps.values() if config.base_precision == "bf16" else ():
        store_in_half(module, transposed=isinstance(module, transposed))


def merge(model: Any) -> None:
    """Add the adapters to the weights, and leave the plain model."""
    store_in_full(model)
    for name, module in list(model.named_modules()):
        if isinstance(module, peft().tuners.lora.LoraLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
    del model.peft_config


def save(model: Any, head: Sequence[nn.Module], task: str, base: str, folder: Path) -> None:
    """As a `PeftModel` would: the adapters, and a copy of any head."""
    described = model.peft_config["default"]
    own = [name for name, child in model.named_modules() if child in head]
    weights = peft().get_peft_model_state_dict(model, save_embedding_layers=False)
    weights |= {k: w for k, w in model.state_dict().items() if k.startswith(tuple(own))}
    named = {f"base_model.model.{name}": weight.contiguous() for name, weight in weights.items()}
    save_file = extras.require("safetensors.torch", "transformers").save_file
    save_file(named, folder / peft().utils.SAFETENSORS_WEIGHTS_NAME, {"format": "pt"})
    changes = {"task_type": task, "base_model_name_or_path": base, "modules_to_save": own or None}
    replace(described, inference_mode=True, **changes).save_pretrained(str(folder))
