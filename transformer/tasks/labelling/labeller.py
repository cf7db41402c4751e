"""Text in; a label, a tag for each word, or an answer out."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...backends import Backend, choose_backend
from ...backends.memory import within_memory
from ...corpus.arguments import as_rows
from ...corpus.formats.rows import Example
from ...data.buckets import batches_by_length
from ...errors import InputError
from ...model.batch import Batch
from ...model.file import Model, load_model
from ...text.lines import normalize
from .schemes import Prediction, scheme_for, sides_of


class Labeller:
    """A classifier, a tagger or an extractor, ready for use. Make one with `Labeller.load`."""

    def __init__(self, model: Model, backend: Backend, batch_tokens: int | None = None) -> None:
        assert model.info.labelling
        self._network, self._backend = model.network.to(backend.device).eval(), backend
        self._batch_tokens = batch_tokens or backend.labelling_tokens
        self.scheme = scheme_for(model.info.labelling, model.network.vocabularies)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        *,
        device: str = "auto",
        precision: str = "fp32",
        threads: int | None = None,
        batch_tokens: int | None = None,
        unanswerable: bool = False,
    ) -> Self:
        """Load a model file, a run's best model or `hf:NAME`.

        With `unanswerable`, an extractor may give no answer even if it is not known to do so.
        """
        backend = choose_backend(device, precision, threads)
        with backend.working():
            loaded = load_model(model)
        if not (facts := loaded.info.labelling):
            raise InputError(f"{model} gives no labels; it is for 'h5nmt translate' and 'score'")
        if unanswerable and facts.task != "extract":
            raise InputError(f"--unanswerable is for extraction, but {model} is for {facts.task}")
        facts = facts.model_copy(update={"unanswerable": facts.unanswerable or unanswerable})
        info = loaded.info.model_copy(update={"labelling": facts})
        return cls(Model(loaded.network, info), backend, batch_tokens)

    @property
    def task(self) -> str:
        return self.scheme.facts.task

    def texts(self, given: int) -> int:
        """How many make an example, where the user has so many."""
        return {"tag": 1, "extract": 2}.get(self.task) or self.scheme.facts.texts or min(given, 2)

    def predict(self, lines: Sequence[str] | Sequence[Sequence[str]]) -> list[str]:
        """A line is a text, a pair of texts, or a question and its context."""
        given = (
            2 if isinstance(lines, list | tuple) and lines and not isinstance(lines[0], str) else 1
        )
        rows = enumerate(as_rows(lines, self.texts(given)), 1)
        examples = [Example(line, tuple(map(normalize, row))) for line, row in rows]
        return [each.text for each in self.label(examples, "the input")]

    def label(
        self,
        examples: Sequence[Example],
        name: str | None,
        watch: Callable[[Tensor, Batch], None] | None = None,
    ) -> list[Prediction]:
        """`watch` sees each batch with its logits. Without a `name`, there are no warnings."""
        windows, backend = self.scheme.windows(examples, name or "", quiet=not name), self._backend
        logits = [np.zeros(0)] * len(windows)

        @torch.inference_mode()
        def run(members: np.ndarray) -> None:
            batch = backend.send(Batch.pad(sides_of([windows[at] for at in members])))
            with backend.autocast():
                found = self._network(batch)
            if watch:
                watch(found, batch)
            for at, own in zip(members, found.cpu().double().numpy(), strict=True):
                logits[at] = own[: len(windows[at].ids)] if own.ndim > 1 else own

        batches = batches_by_length([np.array([len(w.ids) for w in windows])], self._batch_tokens)
        with backend.working():
            backend.run_each(partial(within_memory, run), batches, [self._network])
        results = [Prediction("", None)] * len(examples)
        for at, pairs in groupby(zip(windows, logits, strict=True), lambda pair: pair[0].example):
            results[at] = self.scheme.predict(examples[at], *zip(*pairs, strict=True))
        return results
