"""Low-rank adapters (LoRA; Hu et al., 2021) on a model of transformers, through PEFT.

An adapter adds `alpha / rank * B @ A` to the frozen weight of a linear layer. The adapters are
put into the model itself, not into a `PeftModel` around it, so that its modules keep their names.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ... import extras
from ...backends.half_storage import store_in_full, store_in_half
from ...config import LoraConfig
from ...errors import InputError
from .hub import library, split_revision


def is_adapter(weight_name: str) -> bool:
    """Tell whether a weight is a factor of an adapter."""
    return ".lora_" in weight_name


def attach(
    model: Any, layers: Iterable[nn.Module], config: LoraConfig, trained: Sequence[nn.Module]
) -> None:
    """Freeze a model, and give its linear layers adapters.

    Args:
        model: A model of transformers.
        layers: Its Transformer layers. Only linear layers inside them are adapted.
        config: The settings `lora.*`.
        trained: The modules that are not frozen, such as a new head.
    """
    linears = _linear_layers(model, layers)
    peft_config = _peft().LoraConfig(
        r=config.rank,
        lora_alpha=_alpha(config),
        lora_dropout=config.dropout,
        target_modules=_targeted(list(linears), config.targets),
        fan_in_fan_out=any(map(_is_transposed, linears.values())),
    )
    _peft().inject_adapter_in_model(peft_config, model)
    for module in trained:
        module.requires_grad_(True)
    if config.base_precision == "bf16":
        for linear in linears.values():
            store_in_half(linear, transposed=_is_transposed(linear))


def merge(model: Any) -> None:
    """Add the adapters to the weights under them, and remove them from the model."""
    store_in_full(model)
    for name, module in list(model.named_modules()):
        if isinstance(module, _peft().tuners.lora.LoraLayer):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
    del model.peft_config


def stack(models: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """Return the factors of one set of adapters that adds the mean of what those of `models` add.

    The mean of the products `B @ A` is not the product of the means. It is the product of the
    factors set side by side, which has the sum of their ranks.
    """
    stacked = {}
    for name in filter(is_adapter, models[0]):
        factors = [weights[name] for weights in models]
        if ".lora_A." in name:
            stacked[name] = torch.cat(factors, 0)  # (ranks, inputs)
        else:
            stacked[name] = torch.cat(factors, 1) / len(models)  # (outputs, ranks)
    return stacked


def stacked_config(config: LoraConfig, count: int) -> LoraConfig:
    """Return the settings of `count` stacked adapters. The scale `alpha / rank` stays the same."""
    return config.model_copy(update={"rank": count * config.rank, "alpha": count * _alpha(config)})


def save(
    model: Any,
    folder: Path,
    *,
    head: Sequence[nn.Module],
    embeddings: Mapping[str, Tensor],
    peft_task: str,
    base_name: str,
) -> None:
    """Write the files that `PeftModel.from_pretrained` reads.

    Args:
        model: A model to which adapters are attached.
        folder: Where the files go.
        head: The modules of a head that trained beside the adapters. PEFT loads them as copies.
        embeddings: Any weights of a grown vocabulary. PEFT loads them in place, so ties hold.
        peft_task: PEFT's name for what the model does.
        base_name: The published model that the adapters fit.
    """
    head_names = [name for name, module in model.named_modules() if module in head]
    weights = _peft().get_peft_model_state_dict(model, save_embedding_layers=False)
    weights |= embeddings
    for key, weight in model.state_dict().items():
        if key.startswith(tuple(head_names)):
            weights[key] = weight
    wrapped = {f"base_model.model.{name}": weight.contiguous() for name, weight in weights.items()}
    safetensors = extras.require("safetensors.torch", "transformers")
    safetensors.save_file(
        wrapped, folder / _peft().utils.SAFETENSORS_WEIGHTS_NAME, metadata={"format": "pt"}
    )
    name, revision = split_revision(base_name)
    peft_config = replace(
        model.peft_config["default"],
        inference_mode=True,
        task_type=peft_task,
        base_model_name_or_path=name,
        revision=revision,
        modules_to_save=head_names or None,
    )
    peft_config.save_pretrained(str(folder))


def _alpha(config: LoraConfig) -> float:
    return config.alpha or 2 * config.rank


def _linear_layers(model: Any, layers: Iterable[nn.Module]) -> dict[str, nn.Module]:
    """Return the linear layers inside `layers`, by their names in `model`."""
    inside = {module for layer in layers for module in layer.modules()}
    return {
        name: module
        for name, module in model.named_modules()
        if module in inside and (isinstance(module, nn.Linear) or _is_transposed(module))
    }


def _targeted(names: list[str], targets: Sequence[str]) -> list[str]:
    """Return those of the linear layers' `names` that `lora.targets` chooses: all, by default."""
    endings = tuple(f".{target}" for target in targets) or ("",)
    for ending in endings:
        if not any(name.endswith(ending) for name in names):
            last_parts = dict.fromkeys(name.rpartition(".")[2] for name in names)
            known = ", ".join(last_parts) or "none"
            raise InputError(f"lora.targets: no linear layer ends in {ending!r}; there are {known}")
    return [name for name in names if name.endswith(endings)]


def _is_transposed(module: nn.Module) -> bool:
    """Tell whether this is GPT-2's linear layer, whose weight is (inputs, outputs)."""
    return isinstance(module, library("pytorch_utils").Conv1D)


def _peft() -> Any:
    return extras.require("peft", "transformers")
