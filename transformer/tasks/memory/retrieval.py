"""The task of a retriever: finding a source's translation among many targets."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from ...backends import Backend
from ...backends.executor import Packing
from ...config import Config, read_settings
from ...data.dataset import DataSet, Split
from ...data.sequences import Sequences
from ...errors import InputError
from ...model.batch import Batch
from ...model.file import Model
from ...model.info import ModelInfo
from ...model.interface import Network
from ...model.objective import Objective
from ...model.retriever import ContrastiveLoss, Retriever
from ...translation.retrieving import RetrieverEncoder
from ..auto import Choice, Settings
from ..base import Evaluation, Measurements, Share, Task, hypotheses_in_order
from ..networks import check_one_vocabulary, continued_network, random_network

METRICS = ("accuracy", "loss")
SOURCES_AT_ONCE = 1_000  # that are compared with all targets
FEWEST_USEFUL_PAIRS = 16  # in a batch


class Retrieval(Task):
    """Training a dual encoder, for which the other pairs of a batch are the negatives."""

    unit = "pairs"

    @classmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        base = read_settings("auto").inherited
        preset = read_settings("retriever").inherited
        settings = {key: value for key, value in preset.items() if base.get(key) != value}
        return [Choice(settings, "as in the preset retriever")]

    @classmethod
    def check_settings(cls, config: Config) -> None:
        if config.validation.metric not in METRICS:
            raise InputError(
                f"a retriever is judged by accuracy or loss, not by {config.validation.metric}; "
                "train it with --config retriever"
            )

    @classmethod
    def accepts(cls, data_task: str, network_task: str) -> bool:
        return data_task == "generation"

    def new_model(self, start: Model | None) -> Model:
        check_one_vocabulary(self.data, "a retriever")
        if start:
            network = continued_network(start.network, self.config, self.data)
        else:
            network = random_network(self.config.model, self.data)
        return Model(network, ModelInfo(longest_source=self.data.train.longest[0]))

    def warnings(self, model: Model) -> Iterator[str]:
        yield from super().warnings(model)
        pairs = float(self.data.train.examples.mean())
        if pairs < FEWEST_USEFUL_PAIRS and len(self.data.train) > 1:
            yield (
                f"a batch has only {pairs:.0f} pairs to choose from, which teaches a retriever "
                "little; start a run with a higher train.batch_tokens"
            )

    def count(self, tokens: np.ndarray, examples: int) -> int:
        return examples

    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> Batch:
        return Batch.pad(examples)

    def loss(self, network: Network) -> Objective:
        assert isinstance(network, Retriever)
        return Objective(network, [ContrastiveLoss(network.settings.temperature)])

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> Measurements:
        """Let each of this rank's sources choose among all distinct targets of the set."""
        network = model.network.eval()
        assert isinstance(network, Retriever)
        references = _references(split)
        candidates = list(dict.fromkeys(references))
        source_ids = split.vocabularies.encode([split.text()[0][share.items]], split.tag)[0]
        candidate_ids = split.vocabularies.target.encode(candidates)
        encoder = RetrieverEncoder(network, backend, share.check_stop)
        queries = torch.from_numpy(encoder.source_vectors(source_ids))
        keys = torch.from_numpy(encoder.target_vectors(candidate_ids))
        index_of = {candidate: index for index, candidate in enumerate(candidates)}
        answers = torch.tensor([index_of[line] for line in references[share.items]]).long()
        loss = 0.0
        chosen: list[int] = []
        for start in range(0, len(queries), SOURCES_AT_ONCE):
            rows = slice(start, start + SOURCES_AT_ONCE)
            logits = queries[rows] @ keys.T / network.settings.temperature  # (sources, candidates)
            loss += float(nn.functional.cross_entropy(logits, answers[rows], reduction="sum"))
            chosen += logits.argmax(1).tolist()
        return {"loss": loss, "hypotheses": [candidates[index] for index in chosen]}

    def evaluation(
        self, model: Model, split: Split, measurements: list[Measurements]
    ) -> Evaluation:
        references = _references(split)
        hypotheses = hypotheses_in_order(measurements)
        pairs = zip(hypotheses, references, strict=True)
        correct = sum(hypothesis == reference for hypothesis, reference in pairs)
        accuracy = 100 * correct / len(references)
        loss = sum(part["loss"] for part in measurements) / len(references)
        summary = f"accuracy {accuracy:.2f} among {len(set(references)):,} targets, loss {loss:.3f}"
        return Evaluation(split.name, {"loss": loss, "accuracy": accuracy}, summary, hypotheses)


def _references(split: Split) -> list[str]:
    return split.text()[len(split.vocabularies.sources)]
