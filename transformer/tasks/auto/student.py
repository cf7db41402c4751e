"""What the preset `auto` chooses for data whose targets a teacher wrote."""

from collections.abc import Mapping
from typing import Any

from . import Choice, Settings, writing
from .facts import MEDIUM, CorpusFacts


def choices(
    facts: CorpusFacts, teacher: Mapping[str, Any], user_settings: Settings
) -> list[Choice]:
    """Choose as for any translator, but for a student's shape, regularisation and search.

    Args:
        facts: Those of the data.
        teacher: What the data records of its teacher.
        user_settings: What the user has set.
    """
    chosen = [
        Choice({"decode.beam": 1}, "a model that has learned a beam's output needs no beam"),
        Choice({"validation.tokenize": teacher["tokenize"]}, "as the teacher has it"),
    ]
    if not user_settings.get("train.init_from"):
        chosen = [_shape(facts, teacher["shape"]), _regularization(facts), *chosen]
    settings = {key: value for choice in chosen for key, value in choice.settings.items()}
    for usual, reason in writing.with_source(facts, settings | dict(user_settings)):
        chosen.append(Choice({key: usual[key] for key in usual if key not in settings}, reason))
    return chosen


def _shape(facts: CorpusFacts, teacher: Mapping[str, int] | None) -> Choice:
    if facts.target_tokens >= MEDIUM:
        shape = {"dim": 256, "ffn_dim": 1536, "heads": 8, "encoder_layers": 6, "decoder_layers": 2}
    else:
        shape = {"dim": 128, "ffn_dim": 256, "heads": 4, "encoder_layers": 4, "decoder_layers": 1}
    if teacher:  # which a student should not outgrow
        if teacher["dim"] <= shape["dim"]:
            shape |= {"dim": teacher["dim"], "heads": teacher["heads"]}
            shape["ffn_dim"] = min(shape["ffn_dim"], teacher["ffn_dim"])
        shape["decoder_layers"] = min(shape["decoder_layers"], teacher["decoder_layers"])
        layers_left = (
            teacher["encoder_layers"] + teacher["decoder_layers"] - shape["decoder_layers"]
        )
        shape["encoder_layers"] = min(shape["encoder_layers"], layers_left)
    reason = "a student's depth goes into the encoder, which runs once a sentence"
    return Choice({f"model.{key}": value for key, value in shape.items()}, reason)


def _regularization(facts: CorpusFacts) -> Choice:
    settings = {"model.dropout": 0.0 if facts.target_tokens >= MEDIUM else 0.1}
    return Choice(settings, "a teacher's output has little noise to overfit")
