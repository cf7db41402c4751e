"""The vocabularies and the facts of a model from `hf:NAME` that labels, or is to learn to."""

from typing import Any

from ...config import checked
from ...errors import InputError
from ...interop.huggingface.hub import export_notes, published_task
from ...model.info import ModelInfo
from ...vocabulary.base import Vocabularies
from .facts import LabellingFacts
from .tokenizer import EncoderVocabulary
from .vocabularies import LabelVocabulary, NumberVocabulary

MAX_POSITIONS = 65_535  # a position is stored in 16 bits


def vocabularies_of(
    name: str, config: Any, tokenizer: Any, description: dict[str, Any], task: str
) -> Vocabularies:
    """Return the vocabularies of the pieces, of their marks, and of the labels.

    Args:
        name: `hf:NAME`, for messages.
        config: The model's config.
        tokenizer: Its tokenizer.
        description: Of that tokenizer as a `HubVocabulary`.
        task: "classify", "tag" or "extract". Without a head for it, the labels are blank.
    """
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"{name}'s tokenizer does not tell where its pieces are; take another model"
        )
    has_head = published_task(config) == task
    if has_head and config.problem_type == "multi_label_classification":
        raise InputError(f"{name} gives a text several labels at once, which h5nmt does not do")
    end = tokenizer.sep_token_id if description["end"] is None else description["end"]
    max_tokens = _max_tokens(config, tokenizer)
    pieces = EncoderVocabulary.of(description | {"end": end, "room": max_tokens})

    labels = [config.id2label[index] if has_head else "" for index in range(config.num_labels)]
    numbers = NumberVocabulary()
    is_regression = has_head and len(labels) == 1
    target = numbers if task == "extract" or is_regression else LabelVocabulary.of(labels)
    return Vocabularies((pieces, numbers, target))


def info_of(tokenizer: EncoderVocabulary, config: Any, task: str) -> ModelInfo:
    """Return how the model cuts text into windows: as it was exported, or else as is usual."""
    window = tokenizer.usual_window(task)
    facts = export_notes(config).get("labelling", {})
    if facts.get("task") != task:
        facts = {"task": task, "window": window}
    return ModelInfo(longest_source=window, labelling=checked(LabellingFacts, facts).model_dump())


def _max_tokens(config: Any, tokenizer: Any) -> int:
    positions = getattr(config, "max_position_embeddings", None) or MAX_POSITIONS
    if config.model_type.endswith(("roberta", "camembert")):
        positions -= config.pad_token_id + 1  # their positions count on from the padding's id
    return int(min(positions, tokenizer.model_max_length, MAX_POSITIONS))
