"""Giving a text a class or a number, each word a tag, or a question its answer."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from ...backends import Backend
from ...backends.executor import Packing
from ...config import Config
from ...corpus.formats.rows import Example
from ...data.augmentation import Augmentation
from ...data.dataset import DataSet, Split
from ...data.sequences import Sequences
from ...errors import InputError
from ...model.batch import Batch
from ...model.file import Model, ModelInfo
from ...model.interface import Network
from ...model.objective import Objective
from ...vocabulary.labels import Labelling
from ..auto import Choice, Settings
from ..base import Evaluation, Share, Task, hypotheses_in_order
from ..networks import continued_network
from . import auto
from .labeller import Labeller
from .losses import ClassLoss, LabelLoss, SpanLoss, SquaredError, TagLoss
from .metrics import built_in, eval_set, label_scorer
from .schemes import Classes, Numbers, Scheme, Spans, Tags, scheme_for

LOSSES: dict[type[Scheme], type[LabelLoss]] = {
    Classes: ClassLoss,
    Numbers: SquaredError,
    Tags: TagLoss,
    Spans: SpanLoss,
}
LARGE_NUMBER = 100  # a new head starts near 0, and moves slowly


def scheme_of(data: DataSet) -> Scheme:
    return scheme_for(Labelling.model_validate(data.train.meta["labelling"]), data.vocabularies)


def _examples(split: Split) -> list[Example]:
    rows = map(json.loads, split.text()[0])
    return [Example(line, tuple(texts), tuple(answers), at) for line, texts, answers, at in rows]


class LabellingTask(Task):
    def __init__(self, config: Config, data: DataSet) -> None:
        super().__init__(config, data)
        self.scheme = scheme_of(data)
        self.unit = {"tag": "words", "extract": "windows"}.get(data.task, "examples")
        names = dict.fromkeys([config.validation.metric, *built_in(self.scheme)])
        self.scorer = label_scorer(self.scheme, [name for name in names if name != "loss"])

    @classmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        return auto.choices(data.train, scheme_of(data), user_settings)

    @classmethod
    def check_settings(cls, config: Config) -> None:
        if Augmentation.is_wanted(config.train) or config.train.loss != "cross_entropy":
            raise InputError(
                "train.loss, subword_dropout, join_pairs, upper_case and new_words are for "
                "models that write text, but this data is for one that labels"
            )

    def new_model(self, start: Model | None) -> Model:
        assert start
        info = ModelInfo(longest_source=self.data.train.longest[0], labelling=self.scheme.facts)
        return Model(continued_network(start.network, self.config, self.data), info)

    def count(self, tokens: np.ndarray, examples: int) -> int:
        return int(tokens[-1]) if isinstance(self.scheme, Tags) else examples

    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> Batch:
        return Batch.pad(examples)

    def loss(self, network: Network) -> Objective:
        return Objective(network, [LOSSES[type(self.scheme)](self.config.train.label_smoothing)])

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> dict[str, Any]:
        loss, losses = LOSSES[type(self.scheme)](), []

        def watch(logits: Tensor, batch: Batch) -> None:
            share.check_stop()
            losses.append(float(loss.of(logits, batch)))

        mine = _examples(split)[share.rank :: share.ranks]
        found = Labeller(model, backend).label(mine, None, watch)
        return {"loss": sum(losses), "hypotheses": [each.text for each in found]}

    def evaluation(self, model: Model, split: Split, findings: list[dict[str, Any]]) -> Evaluation:
        predictions = hypotheses_in_order(findings)
        scores = self.scorer.score(predictions, eval_set(_examples(split)))
        del scores["signatures"]
        terms = self.count(split.tokens.sum(axis=1), int(split.examples.sum()))
        loss = sum(each["loss"] for each in findings) / terms
        summary = "".join(f"{name} {score:.2f}, " for name, score in scores.items())
        return Evaluation(
            split.name, {"loss": loss, **scores}, f"{summary}loss {loss:.3f}", predictions
        )

    def warnings(self, model: Model) -> Iterator[str]:
        train = self.data.train
        terms = self.count(train.tokens.sum(axis=1), int(train.examples.sum()))
        if self.config.train.update_tokens > max(terms / 20, 256):
            yield (
                f"train.update_tokens counts {self.unit} here, of which an epoch has {terms:,}, so "
                "there are few updates; --config auto chooses a size"
            )
        if self.config.train.label_smoothing and type(self.scheme) in (Numbers, Spans):
            yield "train.label_smoothing has no effect on this task"
        if isinstance(self.scheme, Numbers):
            largest = np.abs(train.file.read("tokens/2").astype("<u2").view("<f4")).max()
            if largest > LARGE_NUMBER:
                yield f"the labels reach {largest:,.0f}, which is learned slowly; scale them down"
