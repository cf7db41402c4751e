"""Using a trained model: text in; a label, a tag for each word, or an answer out."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...backends import Backend, choose_backend
from ...backends.memory import within_memory
from ...config import checked
from ...corpus.arguments import as_rows
from ...corpus.options import ReadOptions
from ...data.buckets import batches_by_length
from ...errors import InputError
from ...model.file import Model, load_model
from ...text.lines import normalize
from .examples import Example, ExampleWarnings, in_blocks
from .facts import TEXTS_OF_TASK, LabellingFacts
from .readers import ExampleFile, count_texts, open_examples
from .schemes import Numbers, Prediction, Spans, scheme_for
from .windows import LabelBatch, Window, stored_sides

BATCH_TOKENS = {"cpu": 1_024, "cuda": 16_384}

Observer = Callable[[Tensor, LabelBatch], None]  # sees each batch after its logits


class Labeller:
    """A classifier, a tagger or an extractor, ready for use. Make one with `Labeller.load`."""

    def __init__(self, model: Model, backend: Backend, batch_tokens: int | None = None) -> None:
        facts = checked(LabellingFacts, model.info.labelling or {})
        self.scheme = scheme_for(facts, model.network.vocabularies)
        self._network = model.network.to(backend.device).eval()
        self._backend = backend
        self._batch_tokens = batch_tokens or BATCH_TOKENS.get(
            backend.device.type, BATCH_TOKENS["cuda"]
        )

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
        """Load a model that labels.

        Args:
            model: A model file, a run (for its best model) or `hf:NAME`.
            device: `auto`, `cpu`, `cuda` or `cuda:N`.
            precision: That of the computation, as for the setting `precision`.
            threads: How many to use on a CPU; by default, all cores.
            batch_tokens: The size of a batch; by default, one that suits the device.
            unanswerable: Let an extractor give no answer, even if it is not known to do so.
        """
        backend = choose_backend(device, precision, threads)
        with backend.working():
            loaded = load_model(model)
        if not loaded.info.labelling:
            raise InputError(f"{model} gives no labels; it is for 'h5nmt translate' and 'score'")
        labeller = cls(loaded, backend, batch_tokens)
        if unanswerable:
            if labeller.task != "extract":
                raise InputError(
                    f"--unanswerable is for extraction, but {model} is for {labeller.task}"
                )
            labeller.scheme.facts = labeller.scheme.facts.model_copy(update={"unanswerable": True})
        return labeller

    @property
    def task(self) -> str:
        """`classify`, `tag` or `extract`."""
        return self.scheme.facts.task

    def predict(self, lines: Sequence[str] | Sequence[Sequence[str]]) -> list[str]:
        """Give each line its label, its tags with spaces between them, or its answer.

        Args:
            lines: Each is a text, a pair of texts, or a question and its context.
        """
        has_pairs = isinstance(lines, list | tuple) and lines and not isinstance(lines[0], str)
        rows = as_rows(lines, self._known_texts() or (2 if has_pairs else 1))
        examples = [Example(line, tuple(map(normalize, row))) for line, row in enumerate(rows, 1)]
        with ExampleWarnings("the input") as warnings:
            return [prediction.text for prediction in self.label(examples, warnings)]

    def open(self, paths: Sequence[str], options: ReadOptions, with_answers: bool) -> ExampleFile:
        """Open a file of examples for this model, or parallel files, with or without answers."""
        texts = self._known_texts() or min(2, count_texts(paths, options, with_answers))
        has_names = not isinstance(self.scheme, Numbers | Spans)
        known_labels = self.scheme.labels.pieces if has_names else []
        file = open_examples(self.task, paths, options, texts, with_answers, known_labels)
        return file.without_labels(self.scheme.is_placeholder)

    def _known_texts(self) -> int | None:
        """Tell how many texts make an example. A hub model's classifier does not say."""
        return TEXTS_OF_TASK.get(self.task) or self.scheme.facts.texts

    def label(
        self,
        examples: Sequence[Example],
        warnings: ExampleWarnings,
        observer: Observer | None = None,
    ) -> list[Prediction]:
        """Predict for each example. One without any text gets a blank prediction."""
        predictions = []
        for block in in_blocks(examples):
            windows = self.scheme.windows(block, warnings)
            all_logits = iter(self._logits([window for row in windows for window in row], observer))
            for example, example_windows in zip(block, windows, strict=True):
                logits = list(islice(all_logits, len(example_windows)))
                if logits:
                    predictions.append(self.scheme.predict(example, example_windows, logits))
                else:
                    predictions.append(Prediction("", None))
        return predictions

    def _logits(self, windows: Sequence[Window], observer: Observer | None) -> list[np.ndarray]:
        """Run the network, and give each window its logits: (labels,) or (pieces, labels)."""
        backend = self._backend
        lengths = np.array([len(window.ids) for window in windows])
        results = [np.zeros(0)] * len(windows)

        @torch.inference_mode()
        def run(indices: np.ndarray) -> None:
            sides = stored_sides([windows[index] for index in indices])
            batch = backend.send(self.scheme.collate(sides))
            with backend.autocast():
                logits = self._network(batch)
            if observer:
                observer(logits, batch)
            for index, row in zip(indices, logits.cpu().double().numpy(), strict=True):
                results[index] = row[: lengths[index]] if row.ndim > 1 else row

        batches = batches_by_length([lengths], self._batch_tokens)
        with backend.working():
            backend.run_each(partial(within_memory, run), batches, [self._network])
        return results
