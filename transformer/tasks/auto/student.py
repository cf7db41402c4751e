"""What the preset `auto` chooses for data whose targets a teacher wrote."""

from collections.abc import Mapping
from typing import Any

from . import Choice, Settings, writing
from .facts import MEDIUM, CorpusFacts

WIDEST = 256  # of the students that these rules choose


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
    ]
    if teacher["tokenize"]:
        chosen.append(Choice({"validation.tokenize": teacher["tokenize"]}, "as the teacher has it"))
    if not user_settings.get("train.init_from"):
        chosen = [_shape(facts, teacher, user_settings), _regularization(facts), *chosen]
    settings = {key: value for choice in chosen for key, value in choice.settings.items()}
    for usual, reason in writing.with_source(facts, settings | dict(user_settings)):
        chosen.append(Choice({key: usual[key] for key in usual if key not in settings}, reason))
    return chosen


def starts_from_teacher(teacher: Mapping[str, Any] | None, shape: Mapping[str, Any]) -> bool:
    """Tell whether the data has its teacher's weights, and a model of this shape can take them."""
    if not teacher or not teacher["has_weights"]:
        return False
    return all(shape.get(key) == teacher["shape"][key] for key in ("dim", "heads"))


def _shape(facts: CorpusFacts, teacher: Mapping[str, Any], user_settings: Settings) -> Choice:
    if facts.target_tokens >= MEDIUM:
        shape = {"dim": WIDEST, "ffn_dim": 1536, "heads": 8, "encoder_layers": 6}
        shape["decoder_layers"] = 2
    else:
        shape = {"dim": 128, "ffn_dim": 256, "heads": 4, "encoder_layers": 4}
        shape["decoder_layers"] = 1
    if teacher["shape"]:
        shape = _within(shape, teacher["shape"])
    reason = "a student's depth goes into the encoder, which runs once a sentence"
    final = {key: user_settings.get(f"model.{key}", value) for key, value in shape.items()}
    if starts_from_teacher(teacher, final):
        reason += "; it starts from the teacher's embeddings and first layers"
    return Choice({f"model.{key}": value for key, value in shape.items()}, reason)


def _within(student: Mapping[str, int], teacher: Mapping[str, int]) -> dict[str, int]:
    """Shrink a student's shape so that it is neither wider nor deeper than its teacher."""
    shape = dict(student)
    if teacher["dim"] <= student["dim"]:
        shape |= {key: teacher[key] for key in ("dim", "ffn_dim", "heads")}
    shape["decoder_layers"] = min(student["decoder_layers"], teacher["decoder_layers"])
    layers_left = teacher["encoder_layers"] + teacher["decoder_layers"] - shape["decoder_layers"]
    shape["encoder_layers"] = min(student["encoder_layers"], layers_left)
    return shape


def _regularization(facts: CorpusFacts) -> Choice:
    settings = {"model.dropout": 0.0 if facts.target_tokens >= MEDIUM else 0.1}
    settings["model.source_word_dropout"] = 0.0
    return Choice(settings, "a teacher's output has little noise to overfit")
