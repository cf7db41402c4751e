"""The task of giving a text a class or a number, each word a tag, or a question its answer."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from torch import Tensor

from ...backends import Backend
from ...backends.executor import Packing
from ...config import Config, checked
from ...data.augmentation import Augmentation
from ...data.dataset import DataSet, Split
from ...data.sequences import Sequences
from ...errors import InputError
from ...model.file import Model
from ...model.info import ModelInfo
from ...model.interface import ForwardPass, Network
from ...model.objective import Loss, Objective
from ..auto import Choice, Settings
from ..base import Evaluation, Measurements, Share, Task, hypotheses_in_order
from ..networks import continued_network
from . import auto
from .examples import Example, ExampleWarnings
from .facts import LabellingFacts
from .labeller import Labeller
from .metrics import built_in, eval_set, label_scorer
from .schemes import Numbers, Scheme, scheme_for
from .windows import LabelBatch

LARGE_NUMBER = 100  # as a label; a new head starts near 0, and moves slowly
FEWEST_UPDATES_PER_EPOCH = 20
HARMLESS_UPDATE_SIZE = 256


class LabelLoss(Loss):
    """A scheme's loss, as the one term of an objective."""

    def __init__(self, function: Callable[[Tensor, LabelBatch], Tensor]) -> None:
        super().__init__("labels")
        self.function = function

    def forward(self, forward_pass: ForwardPass) -> Tensor:
        return self.function(forward_pass.output, forward_pass.batch)


class LabellingTask(Task):
    """Fine-tuning a pretrained encoder on the windows that `prepare --task` has stored."""

    def __init__(self, config: Config, data: DataSet) -> None:
        super().__init__(config, data)
        self.scheme = _scheme_of(data)
        self.unit = self.scheme.unit
        metrics = dict.fromkeys([config.validation.metric, *built_in(self.scheme)])
        self.scorer = label_scorer(self.scheme, [name for name in metrics if name != "loss"])

    @classmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        return auto.choices(data.train, _scheme_of(data), user_settings)

    @classmethod
    def check_settings(cls, config: Config) -> None:
        if Augmentation.is_wanted(config.train) or config.train.loss != "cross_entropy":
            raise InputError(
                "train.loss, subword_dropout, join_pairs, upper_case and new_words are for "
                "models that write text, but this data is for one that labels"
            )

    def new_model(self, start: Model | None) -> Model:
        assert start  # `accepts` takes no kind of network that a run could start from scratch
        info = ModelInfo(
            longest_source=self.data.train.longest[0], labelling=self.scheme.facts.model_dump()
        )
        return Model(continued_network(start.network, self.config, self.data), info)

    def warnings(self, model: Model) -> Iterator[str]:
        yield from super().warnings(model)
        train = self.config.train
        terms = self._terms(self.data.train)
        if train.update_tokens > max(terms / FEWEST_UPDATES_PER_EPOCH, HARMLESS_UPDATE_SIZE):
            yield (
                f"train.update_tokens counts {self.unit} here, of which an epoch has only "
                f"{terms:,}; lower it, or leave it to --config auto"
            )
        is_set = train.label_smoothing not in (0, Config().train.label_smoothing)
        if is_set and not self.scheme.smooths_labels:
            yield "train.label_smoothing has no effect on this task"
        if isinstance(self.scheme, Numbers):
            numbers = self.scheme.stored_numbers(self.data.train.file.read("tokens/2"))
            largest = np.abs(numbers).max()
            if largest > LARGE_NUMBER:
                yield f"the labels reach {largest:,.0f}, which is learned slowly; scale them down"

    def count(self, tokens: np.ndarray, examples: int) -> int:
        return self.scheme.count(tokens, examples)

    def _terms(self, split: Split) -> int:
        """Count the terms in the loss of a whole set."""
        return self.count(split.tokens.sum(axis=1), int(split.examples.sum()))

    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> LabelBatch:
        return self.scheme.collate(examples)

    def loss(self, network: Network) -> Objective:
        function = partial(self.scheme.loss, smoothing=self.config.train.label_smoothing)
        return Objective(network, [LabelLoss(function)])

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> Measurements:
        losses = []

        def add_loss(logits: Tensor, batch: LabelBatch) -> None:
            share.check_stop()
            losses.append(float(self.scheme.loss(logits, batch)))

        examples = _stored_examples(split)[share.items]
        warnings = ExampleWarnings.silent()  # `prepare` has given them
        predictions = Labeller(model, backend).label(examples, warnings, add_loss)
        return {"loss": sum(losses), "hypotheses": [prediction.text for prediction in predictions]}

    def evaluation(
        self, model: Model, split: Split, measurements: list[Measurements]
    ) -> Evaluation:
        predictions = hypotheses_in_order(measurements)
        scores = self.scorer.score(predictions, eval_set(_stored_examples(split)))
        del scores["signatures"]
        loss = sum(part["loss"] for part in measurements) / self._terms(split)
        parts = [f"{name} {score:.2f}" for name, score in scores.items()]
        summary = ", ".join([*parts, f"loss {loss:.3f}"])
        return Evaluation(split.name, {"loss": loss, **scores}, summary, predictions)


def _scheme_of(data: DataSet) -> Scheme:
    return scheme_for(checked(LabellingFacts, data.train.meta["labelling"]), data.vocabularies)


def _stored_examples(split: Split) -> list[Example]:
    """Read back the examples that a dev or test set keeps beside its windows."""
    return [
        Example(line, tuple(texts), tuple(answers), answer_start)
        for line, texts, answers, answer_start in map(json.loads, split.text()[0])
    ]
