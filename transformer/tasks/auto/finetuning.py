"""What the preset `auto` chooses for fine-tuning, where a model has much to lose."""

from typing import Any

from ...config import read_settings
from . import Choice, Settings

REASON = "fine-tuning takes small steps"


def preset_settings(*left_out: str) -> dict[str, Any]:
    """Give the settings of the preset `finetune`, but for the keys that another rule chooses."""
    settings = read_settings("finetune").inherited | {"train.ema_decay": 0.0}
    return {key: value for key, value in settings.items() if key not in left_out}


def learning_rate(user_settings: Settings, *, full: float, lora: float) -> Choice:
    """Choose between a rate for all weights and one for LoRA adapters."""
    if user_settings.get("lora.rank"):
        return Choice({"optim.lr": lora}, "adapters start from nothing, and take larger steps")
    return Choice({"optim.lr": full}, "a higher rate would undo the pretraining")


def choices(decoder_only: bool, user_settings: Settings) -> list[Choice]:
    """Choose the settings that fine-tune a model that writes text."""
    if not decoder_only and not user_settings.get("lora.rank"):
        return [Choice(preset_settings(), REASON)]
    settings = preset_settings("optim.lr")
    if decoder_only:
        settings["train.label_smoothing"] = 0.0
        settings["train.update_tokens"] = 500
        settings["train.default_epochs"] = 2
    return [Choice(settings, REASON), learning_rate(user_settings, full=1e-4, lora=1e-3)]
