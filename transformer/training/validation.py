"""Scoring a model on dev or test sets, with the work shared among the ranks."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from ..data.batch import Batch
from ..data.dataset import Split
from ..data.sequences import Sequences
from ..errors import Stopped
from ..metrics import Scorer
from ..model.device import Compute, within_memory
from ..model.file import Model
from ..model.interface import forced_scores
from ..signals import StopRequest
from ..translator import Translator
from .ranks import Ranks


@dataclass(frozen=True)
class Evaluation:
    name: str
    scores: dict[str, Any]
    hypotheses: list[str]


def mean_score(evaluations: list[Evaluation], metric: str) -> float | None:
    mean: float = sum(each.scores[metric] for each in evaluations) / max(1, len(evaluations))
    return mean if evaluations and math.isfinite(mean) else None


def merit(evaluations: list[Evaluation], metric: str) -> float | None:
    """The mean over the sets, signed so that more is better."""
    mean = mean_score(evaluations, metric)
    return -mean if mean is not None and metric in ("loss", "error") else mean


class Validator:
    def __init__(self, tokenize: str, compute: Compute, ranks: Ranks, stop: StopRequest) -> None:
        self.scorer = Scorer(tokenize, ("bleu", "chrf"))
        # Without autocast, as `evaluate` is by default, so that the two give the same figures.
        self.compute, self.ranks, self.stop = Compute(compute.device, "fp32"), ranks, stop

    def evaluate(self, model: Model, split: Split, beam: int) -> Evaluation:
        """A stop signal on any rank abandons the evaluation on all."""
        sources = len(split.vocabularies.sources)
        translator = Translator(  # which also puts the network into evaluation mode
            [model], self.compute, warn=lambda _: None, rules=[lambda *_: self.stop.check()]
        )
        with self.ranks.together():
            text = split.text()
            rows = list(zip(*text[:sources], strict=True))
            try:
                mine = rows[self.ranks.rank :: self.ranks.size]
                share = self._losses(model, split) | {
                    "texts": translator.translate(mine, beam=beam, tag=split.tag)
                }
            except Stopped as stopped:
                share = {"signal": stopped.signal}
        shares = self.ranks.gather(share)
        if signal := max(each.get("signal", 0) for each in shares):
            raise Stopped(signal)

        hypotheses = [""] * len(rows)
        for rank, each in enumerate(shares):
            hypotheses[rank :: self.ranks.size] = each["texts"]
        tokens = int(split.target_tokens.sum())
        loss, error = (sum(each[key] for each in shares) / tokens for key in ("loss", "errors"))
        scores = {
            "loss": loss,
            "perplexity": math.exp(min(loss, 700)),
            "error": error,
            "beam": beam,
        }
        scores |= self.scorer.score(hypotheses, [translator.present(t) for t in text[sources:]])
        del scores["signatures"]
        return Evaluation(split.name, scores, hypotheses)

    @torch.inference_mode()
    def _losses(self, model: Model, split: Split) -> dict[str, Any]:
        sums = {"loss": 0.0, "errors": 0.0}

        def add(sides: list[Sequences], rows: np.ndarray) -> None:
            batch = Batch.pad([side.take(rows) for side in sides], self.compute.device)
            logprobs, wrong = forced_scores(model.network, batch)
            sums["loss"] -= float(logprobs.sum())
            sums["errors"] += float(wrong.sum())

        for index in range(self.ranks.rank, len(split), self.ranks.size):
            self.stop.check()
            sides = split.batch(index)
            within_memory(partial(add, sides), np.arange(len(sides[0])))
        return sums
