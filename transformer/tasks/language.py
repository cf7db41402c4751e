"""Writing text from no source: a language model, which is judged by its perplexity."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..backends import Backend
from ..data.dataset import Split
from ..errors import InputError
from ..model.file import Model
from .base import Evaluation, Share
from .generation import FROM_LOGITS, Generation


class LanguageModelling(Generation):
    def new_model(self, start: Model | None) -> Model:
        if (metric := self.config.validation.metric) not in FROM_LOGITS:
            raise InputError(
                f"a language model has no references for {metric}; set validation.metric=perplexity"
            )
        model = super().new_model(start)
        # No source says how long a line may get.
        longest = model.info.decode.max_length or self.data.train.longest[-1]
        decode = model.info.decode.model_copy(update={"max_length": longest})
        return replace(model, info=model.info.model_copy(update={"decode": decode}))

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> dict[str, Any]:
        return self.losses(model, split, backend, share)

    def evaluation(self, model: Model, split: Split, findings: list[dict[str, Any]]) -> Evaluation:
        scores = self.scores_from_logits(split, findings)
        summary = f"perplexity {min(scores['perplexity'], 1e9):.2f}, loss {scores['loss']:.3f}"
        return Evaluation(split.name, scores, f"{summary}, error {scores['error']:.1%}", [])

    def pitfalls(self, model: Model) -> Iterator[str]:
        yield from ()
