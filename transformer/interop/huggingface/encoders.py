"""The vocabularies and the facts of a pretrained model that labels text."""

from collections.abc import Sequence
from typing import Any

from ...errors import InputError
from ...model.file import ModelInfo
from ...vocabulary.base import Vocabularies
from ...vocabulary.labels import (
    EncoderVocabulary,
    Labelling,
    LabelVocabulary,
    NumberVocabulary,
    Pieces,
)
from .hub import export_notes, published_task
from .vocabulary import HubVocabulary

MAX_POSITIONS = 65_535  # a position is stored in 16 bits


class HubEncoderVocabulary(HubVocabulary, EncoderVocabulary):
    """The tokenizer of a model that labels. A special token's name in the text is only text.

    Its description also has `room`, the most pieces that the model reads at once.
    """

    kind = "huggingface-encoder"
    editable = False

    def __init__(self, stored: bytes) -> None:
        super().__init__(stored)
        self.room = self._description["room"]

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        return [pieces.ids for pieces in self.pieces_of([(line,) for line in lines])]

    def pieces_of(self, rows: Sequence[Sequence[str]]) -> list[Pieces]:
        if not rows:
            return []
        columns = [list(column) for column in zip(*rows, strict=True)]
        return [
            Pieces(encoding.ids, encoding.type_ids, encoding.sequence_ids, encoding.offsets)
            for encoding in self.tokenized(*columns, split_special_tokens=True).encodings
        ]

    @property
    def takes_types(self) -> bool:
        """Whether the model is told to which text of a pair each piece belongs."""
        return "token_type_ids" in self.tokenizer.model_input_names


def labelling_vocabularies(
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
    pieces = HubEncoderVocabulary.of(description | {"end": end, "room": _room(config, tokenizer)})

    labels = [config.id2label[index] if has_head else "" for index in range(config.num_labels)]
    numbers = NumberVocabulary()
    is_regression = has_head and len(labels) == 1
    target = numbers if task == "extract" or is_regression else LabelVocabulary.of(labels)
    return Vocabularies((pieces, numbers, target))


def labelling_info(vocabulary: HubEncoderVocabulary, config: Any, task: str) -> ModelInfo:
    """Return how the model cuts text into windows: as it was exported, or else as is usual."""
    window = vocabulary.usual_window(task)
    facts = export_notes(config).get("labelling", {})
    if facts.get("task") != task:
        facts = {"task": task, "window": window}
    return ModelInfo(longest_source=window, labelling=Labelling.model_validate(facts))


def _room(config: Any, tokenizer: Any) -> int:
    positions = getattr(config, "max_position_embeddings", None) or MAX_POSITIONS
    if config.model_type.endswith(("roberta", "camembert")):
        positions -= config.pad_token_id + 1  # their positions count on from the padding's id
    return int(min(positions, tokenizer.model_max_length, MAX_POSITIONS))
