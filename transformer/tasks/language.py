"""The task of a language model, which writes text from no source."""

from dataclasses import replace
from typing import Any

from ..backends import Backend
from ..config import Config
from ..data.dataset import DataSet, Split
from ..errors import InputError
from ..model.file import Model
from .auto import Choice, Settings, writing
from .auto.facts import CorpusFacts
from .base import Evaluation, Measurements, Share
from .generation import LARGEST_SHOWN_PERPLEXITY, LOSS_METRICS, Generation


class LanguageModelling(Generation):
    """Predicting plain text. With no references to compare with, it is judged by perplexity."""

    @classmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        facts = CorpusFacts.measure(data, can_augment=False, has_source=False)
        return writing.without_source(facts, user_settings)

    @classmethod
    def check_settings(cls, config: Config) -> None:
        super().check_settings(config)
        if config.validation.metric not in LOSS_METRICS:
            raise InputError(
                f"a language model has no references for {config.validation.metric}; "
                "set validation.metric=perplexity"
            )

    @classmethod
    def accepts(cls, data_task: str, network_task: str) -> bool:
        return network_task == "generation"

    def new_model(self, start: Model | None) -> Model:
        model = super().new_model(start)
        # No source says how long a line may get, so the longest in training does.
        max_length = model.info.decode.max_length or self.data.train.longest[-1]
        decode = model.info.decode.model_copy(update={"max_length": max_length})
        return replace(model, info=model.info.model_copy(update={"decode": decode}))

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> Measurements:
        return self.sum_losses(model, split, backend, share, split.batch)

    def evaluation(
        self, model: Model, split: Split, measurements: list[Measurements]
    ) -> Evaluation:
        return loss_evaluation(split.name, self.loss_scores(split, measurements))


def loss_evaluation(name: str, scores: dict[str, Any]) -> Evaluation:
    """Report the `LOSS_METRICS` of the set `name`, for which no text was written."""
    summary = (
        f"perplexity {min(scores['perplexity'], LARGEST_SHOWN_PERPLEXITY):.2f}, "
        f"loss {scores['loss']:.3f}, error {scores['error']:.1%}"
    )
    return Evaluation(name, scores, summary, hypotheses=[])
