"""What the preset `auto` chooses for a new model that writes text: its size and its schedule."""

import math
from typing import Any

import numpy as np

from ...config.gate import CAP_RATIO
from ...data.preparation.writer import DEFAULT_BATCH_TOKENS
from . import Choice, Settings
from .facts import LARGE, MEDIUM, MODEST, SIZABLE, SMALL, CorpusFacts

VALIDATIONS = 12  # in a run
TIMED_VALIDATIONS = 8  # they come on top of `train.max_minutes`, and a faster GPU makes more
GPU_TOKENS_PER_SECOND = 400_000  # about what `base` makes; see docs/benchmarks.md
LIMITS = ("train.max_updates", "train.max_epochs", "train.max_minutes")
WIDE_SHAPE = {
    "model.dim": 192,
    "model.ffn_dim": 512,
    "model.heads": 4,
    "model.encoder_layers": 4,
    "model.decoder_layers": 2,
}
# Muon's rate at that width is half that at 128, so weights then shrink as fast as they do there.
WIDE_DECAY_FACTOR = 2


def choices(facts: CorpusFacts, user_settings: Settings) -> list[Choice]:
    """Choose the shape, the regularisation, the update size, the schedule and the rate."""
    shape = _shape(facts)
    regularization = _regularization(facts)
    if _suits_wide_shape(facts, user_settings):
        if WIDE_SHAPE.keys().isdisjoint(user_settings):
            reason = f"{facts.target_tokens:,} target tokens gain more from width than from depth"
            shape = Choice(dict(WIDE_SHAPE), reason)
            regularization.settings["optim.weight_decay"] *= WIDE_DECAY_FACTOR
        else:
            shape = Choice(
                shape.settings, "a size is already set, so the others are the basic ones"
            )
    update_size = _update_size(facts, user_settings)
    settings = {**shape.settings, **update_size.settings, **user_settings}
    chosen = [
        shape,
        regularization,
        update_size,
        _schedule(facts, settings),
        _learning_rate(facts, settings),
    ]
    if facts.must_learn_to_copy:
        reason = f"{facts.copied_share:.0%} of the dev words are new and must be copied"
        chosen.append(Choice({"train.new_words": 0.5}, reason))
    if facts.target_tokens < MEDIUM:
        reason = "on a GPU, compiling would take longer than it saves in so short a run"
        chosen.append(Choice({"train.compile": False}, reason))
    return chosen


def _shape(facts: CorpusFacts) -> Choice:
    if facts.target_tokens >= SIZABLE:
        shape = _transformer(dim=512, ffn_dim=2048, heads=8, layers=6)
    elif facts.target_tokens >= MEDIUM:
        shape = _transformer(dim=256, ffn_dim=1024, heads=4, layers=6)
    else:
        shape = _transformer(dim=128, ffn_dim=256, heads=4, layers=4)
    return Choice(shape, f"{facts.target_tokens:,} target tokens can train a model of this size")


def _suits_wide_shape(facts: CorpusFacts, user_settings: Settings) -> bool:
    """Whether the corpus has the size for `WIDE_SHAPE`, and the model has an encoder."""
    kind = user_settings.get("model.kind", "transformer")
    has_encoder = facts.has_source and kind == "transformer"
    return has_encoder and SMALL <= facts.target_tokens < MEDIUM


def _transformer(*, dim: int, ffn_dim: int, heads: int, layers: int) -> dict[str, Any]:
    return {
        "model.dim": dim,
        "model.ffn_dim": ffn_dim,
        "model.heads": heads,
        "model.encoder_layers": layers,
        "model.decoder_layers": layers,
    }


def _regularization(facts: CorpusFacts) -> Choice:
    if SIZABLE <= facts.target_tokens < LARGE:
        settings = {"model.dropout": 0.2, "optim.weight_decay": 0.05}
        return Choice(settings, "a wide model overfits a corpus of this size, so it is held back")
    light = {"model.dropout": 0.1, "optim.weight_decay": 0.05}
    if facts.target_tokens >= MODEST:
        return Choice(light, "a corpus of this size needs little regularisation")
    settings = {"model.dropout": 0.2, "optim.weight_decay": 0.12}
    if facts.single_words:  # of which each letter matters, so none is dropped
        return Choice(settings, "small word lists overfit, so they need more regularisation")
    if facts.target_tokens < SMALL and facts.can_augment and facts.has_subwords:
        settings["train.subword_dropout"] = 0.1
    elif facts.has_source:
        settings["model.source_word_dropout"] = 0.1
    if facts.target_tokens + facts.stored_mono_tokens >= MODEST:
        reason = "with so much monolingual text, a small corpus needs little dropout"
        return Choice(settings | light, reason)
    return Choice(settings, "small corpora overfit, so they need more regularisation")


def _update_size(facts: CorpusFacts, user_settings: Settings) -> Choice:
    batch_tokens = 4096 if facts.target_tokens >= MEDIUM else 1024
    if facts.target_tokens >= LARGE:
        update_tokens = 25_000
    elif facts.target_tokens >= SIZABLE:
        update_tokens = 16_000
    elif facts.target_tokens >= MEDIUM:
        update_tokens = 8000
    elif facts.target_tokens >= MODEST:
        update_tokens = 3000
    else:
        update_tokens = 1500
    reason = "small corpora learn faster from many small updates, and large ones need steady ones"
    settings = {}
    if user_settings.get("gate.enabled"):
        settings["gate.reference_tokens"] = min(update_tokens, max(1, facts.target_tokens // 4))
        batch_tokens = max(1, min(batch_tokens, facts.target_tokens // 4) // 4)
        update_tokens *= CAP_RATIO
        reason = "the gate compares small batches, and train.update_tokens only caps an update"
    update_tokens = min(update_tokens, max(1, facts.target_tokens // 4))
    update_tokens = user_settings.get("train.update_tokens", update_tokens)
    if facts.stored_batch_tokens == DEFAULT_BATCH_TOKENS:  # else the user chose it in `prepare`
        settings["train.batch_tokens"] = min(batch_tokens, update_tokens)
    settings["train.update_tokens"] = update_tokens
    return Choice(settings, reason)


def _tokens_per_update(facts: CorpusFacts, settings: Settings) -> int:
    """Estimate an update's size, which is a whole number of batches."""
    batch_tokens: int = settings.get("train.batch_tokens") or facts.stored_batch_tokens
    cap: int = settings["train.update_tokens"]
    usual_tokens = min(cap, settings.get("gate.reference_tokens") or cap)
    batches: int = math.ceil(usual_tokens / batch_tokens)
    return batches * batch_tokens


def epochs_for(tokens: float) -> int:
    """Return a run's usual length. The smaller the corpus, the more often it must be seen."""
    return round(float(np.clip(20 * (400_000 / tokens) ** 0.75, 15, 150)))


def _default_epochs(facts: CorpusFacts) -> int:
    shown_tokens = float(facts.target_tokens)
    if facts.must_learn_to_copy:
        shown_tokens *= 1.5  # with the made-up words
    return epochs_for(shown_tokens)


def _schedule(facts: CorpusFacts, settings: Settings) -> Choice:
    """Choose the run's length, and from that its warm-up, averaging and validation interval."""
    chosen: dict[str, Any] = {}
    epochs = _default_epochs(facts)
    if not any(settings.get(limit) for limit in LIMITS):
        chosen["train.default_epochs"] = epochs
        if facts.has_dev:
            chosen["validation.patience"] = 8
    epochs = settings.get("train.max_epochs") or settings.get("train.default_epochs") or epochs
    tokens_per_update = _tokens_per_update(facts, settings)
    updates_per_epoch = math.ceil((facts.target_tokens + facts.mono_tokens) / tokens_per_update)
    updates = settings.get("train.max_updates") or epochs * updates_per_epoch
    validate_every = max(updates // VALIDATIONS, updates_per_epoch)
    reason = f"for a run of about {updates:,} updates"
    is_large = facts.target_tokens >= MEDIUM
    if [limit for limit in LIMITS if settings.get(limit)] == ["train.max_minutes"]:
        reason = f"the speed is not known, so as {reason}"
        if is_large:  # such a corpus is trained on a GPU, whose speed can be guessed
            tokens = 60 * settings["train.max_minutes"] * GPU_TOKENS_PER_SECOND
            updates = math.ceil(tokens / tokens_per_update)
            validate_every = max(updates // TIMED_VALIDATIONS, 100)
            reason = f"for the {updates:,} updates or so that a fast GPU makes in this time"
    # The warm-up is no share of the time, which compiling at the first update could use up.
    shortest_warmup = min(500 if is_large else 100, updates // 10)
    averaged_updates = float(np.clip(updates / 20, 10, 1000))
    chosen["optim.warmup"] = int(np.clip(updates // 50, shortest_warmup, 2000))
    chosen["train.ema_decay"] = round(1 - 1 / averaged_updates, 4)
    chosen["train.validate_every"] = min(validate_every, 2000)
    return Choice(chosen, reason)


def _learning_rate(facts: CorpusFacts, settings: Settings) -> Choice:
    narrowness = 128 / max(128, int(settings["model.dim"]))
    if settings.get("optim.name", "muon") != "muon":
        rate = 0.004 * narrowness
        reason = "for this optimizer at this width"
    else:
        # At the width of `base`, these give its rate, and twice that for a much shorter run.
        exponent = 1.3 if MEDIUM <= facts.target_tokens < LARGE else 1.8
        rate = 0.012 * narrowness**exponent
        reason = "for Muon at this width"
    return Choice({"optim.lr": float(f"{rate:.2g}")}, reason)
