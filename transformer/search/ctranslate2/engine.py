"""The `Engine` of an export."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...errors import InputError
from ...hardware import default_threads
from ...model.exported import Export
from ..engine import CONSTRAINTS, PREFIX, SCORING, Hypothesis, Request
from ..settings import SearchSettings
from .mending import Mender
from .runtime import BetweenSteps, Runtime
from .text_check import TextCheck

# Not sampling: CTranslate2 has one seed for all lines, so a sample would depend on its batch.
FEATURES = frozenset(
    {PREFIX, CONSTRAINTS, SCORING}
    | {"beam", "nbest", "length_penalty", "no_repeat_ngram", "batch_tokens"}
    | {"min_length", "max_length", "max_length_ratio"}
)


class CTranslate2Engine:
    """Searches and scores with CTranslate2.

    Args:
        export: The folder's content.
        device: "cpu", "cuda" or "cuda:N". "auto" is the CPU, as the library's wheel lacks the
            libraries that it needs on a GPU.
        threads: How many batches the CPU computes at once; by default, the usable cores.
    """

    name = "CTranslate2"
    features = FEATURES

    def __init__(self, export: Export, device: str = "auto", threads: int | None = None) -> None:
        kind, _, number = device.partition(":")
        if device in ("auto", "cpu"):
            self._runtime = Runtime(export, "cpu", 0, workers=threads or default_threads())
        elif kind == "cuda" and (number or "0").isdecimal():
            self._runtime = Runtime(export, "cuda", int(number or 0), workers=1)
        else:
            raise InputError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
        self.max_positions = export.max_positions
        self._target = export.vocabularies.target
        self._text_check = TextCheck(self._target)

    def positions_before_target(self, source_lengths: Sequence[int]) -> int:
        return 0

    def search(
        self,
        requests: Sequence[Request],
        settings: SearchSettings,
        between_steps: BetweenSteps = None,
    ) -> list[list[Hypothesis]]:
        wanted = settings.nbest
        is_constrained = bool(requests and requests[0].constraints)
        if is_constrained:  # any hypothesis of the beam may meet them
            settings = settings.model_copy(update={"nbest": settings.beam})
        found = self._runtime.search(
            requests, settings, between_steps, shortlist=not is_constrained
        )
        results = []
        for request, hypotheses in zip(requests, found, strict=True):
            mender = Mender(
                request=request,
                settings=settings,
                runtime=self._runtime,
                target=self._target,
                text_check=self._text_check,
                between_steps=between_steps,
            )
            results.append(_acceptable(hypotheses, mender, wanted))
        return results

    def score(
        self, examples: Sequence[Sequence[list[int]]], batch_tokens: int | None = None
    ) -> list[np.ndarray]:
        longest = max((len(ids) for example in examples for ids in example), default=0)
        if self.max_positions and longest > self.max_positions:
            raise InputError(
                f"a line has {longest:,} tokens, but this export takes only {self.max_positions:,}"
            )
        pairs = [(source, target[:-1]) for source, target in examples]
        return self._runtime.score(pairs, batch_tokens)


def _acceptable(hypotheses: list[Hypothesis], mender: Mender, wanted: int) -> list[Hypothesis]:
    """Mend the `wanted` best hypotheses, and rank them with the others that need no mending."""
    kept = {}
    for rank, hypothesis in enumerate(_ranked(hypotheses)):
        if mender.accepts(hypothesis.ids):
            kept[tuple(hypothesis.ids)] = hypothesis
        elif rank < wanted and (mended := mender.mend(hypothesis.ids)):
            kept[tuple(mended.ids)] = mended
    return _ranked(kept.values())


def _ranked(hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    return sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)
