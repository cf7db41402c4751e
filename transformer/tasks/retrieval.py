"""Finding a source's translation among many targets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from ..backends import Backend
from ..backends.executor import Packing
from ..config import Config
from ..data.dataset import DataSet, Split
from ..data.sequences import Sequences
from ..errors import InputError
from ..model.batch import Batch
from ..model.file import Model, ModelInfo
from ..model.interface import Network
from ..model.retriever import SOURCE, TARGET, ContrastiveLoss, Retriever
from ..translation.memory_lookup import vectors_of
from .base import Evaluation, Share, texts_in_order
from .networks import check_one_vocabulary, continued, drawn

METRICS = ("accuracy", "loss")
SCORED_ROWS = 1_000  # sources that are compared with all targets at once


class Retrieval:
    unit = "pairs"

    def __init__(self, config: Config, data: DataSet) -> None:
        self.config, self.data = config, data

    def new_model(self, start: Model | None) -> Model:
        config, data = self.config, self.data
        if config.validation.metric not in METRICS:
            raise InputError(
                f"a retriever is judged by accuracy or loss, not by {config.validation.metric}; "
                "train it with --config retriever"
            )
        check_one_vocabulary(data, "a retriever")
        network = continued(start.network, config, data) if start else drawn(config.model, data)
        return Model(network, ModelInfo(longest_source=data.train.longest[0]))

    def count(self, tokens: np.ndarray, examples: int) -> int:
        return examples

    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> Batch:
        return Batch.pad(examples)

    def loss(self, network: Network) -> nn.Module:
        assert isinstance(network, Retriever)
        return ContrastiveLoss(network)

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> dict[str, Any]:
        """Each of this rank's sources chooses among all targets of the set."""
        network, text, vocabularies = model.network.eval(), split.text(), split.vocabularies
        assert isinstance(network, Retriever)
        own = text[len(vocabularies.sources)]
        targets = {target: at for at, target in enumerate(dict.fromkeys(own))}
        mine = slice(share.rank, None, share.ranks)
        sides = {
            SOURCE: vocabularies.encode([text[0][mine]], split.tag)[0],
            TARGET: vocabularies.target.encode(list(targets)),
        }
        queries, keys = (
            torch.from_numpy(vectors_of(network, side, rows, backend, share.check_stop))
            for side, rows in sides.items()
        )
        labels = torch.tensor([targets[target] for target in own[mine]], dtype=torch.long)
        loss, chosen, lines = 0.0, [], list(targets)
        for block, wanted in zip(
            queries.split(SCORED_ROWS), labels.split(SCORED_ROWS), strict=True
        ):
            logits = block @ keys.T / network.settings.temperature
            loss += float(nn.functional.cross_entropy(logits, wanted, reduction="sum"))
            chosen += logits.argmax(1).tolist()
        return {"loss": loss, "texts": [lines[at] for at in chosen]}

    def evaluation(self, model: Model, split: Split, findings: list[dict[str, Any]]) -> Evaluation:
        own, chosen = split.text()[len(split.vocabularies.sources)], texts_in_order(findings)
        right = sum(found == target for found, target in zip(chosen, own, strict=True))
        accuracy, loss = 100 * right / len(own), sum(each["loss"] for each in findings) / len(own)
        summary = f"accuracy {accuracy:.2f} among {len(set(own)):,} targets, loss {loss:.3f}"
        return Evaluation(split.name, {"loss": loss, "accuracy": accuracy}, summary, chosen)

    def merit(self, evaluation: Evaluation) -> float:
        metric = self.config.validation.metric
        return float(evaluation.scores[metric]) * (-1 if metric == "loss" else 1)

    def pitfalls(self, model: Model) -> Iterator[str]:
        if (pairs := float(self.data.train.examples.mean())) < 16:
            yield (
                f"a batch has only {pairs:.0f} pairs to choose from, which teaches a retriever "
                "little; start a run with a higher train.batch_tokens"
            )
