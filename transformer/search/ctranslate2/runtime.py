"""CTranslate2's `Translator`, in token ids, and in batches between which the caller has a say."""

import json
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ... import extras
from ...data.buckets import batches_by_length
from ...errors import InputError
from ...model.exported import SHORTLIST_FILE, Export, token_names
from ..engine import Hypothesis, Request
from ..settings import SearchSettings

# Of the sources, times the beam. Small batches stay in the cache, and keep a shortlist short.
CPU_BATCH_TOKENS = 768
GPU_BATCH_TOKENS = 16_384
_UNUSED_SLOT = -1e9  # CTranslate2 fills up a beam with hypotheses of a lower log-probability

BetweenSteps = Callable[[], None] | None


class Runtime:
    """An export that is loaded. Several threads may call it at once.

    Args:
        export: The folder's content.
        device: "cpu" or "cuda".
        device_index: Which GPU.
        workers: How many batches to compute at once, each on one thread.
    """

    def __init__(self, export: Export, device: str, device_index: int, workers: int) -> None:
        library = extras.require("ctranslate2", "ctranslate2")
        # Sources come with their end tokens. Were an empty one really empty, it would score 0.
        config = json.loads(export.files["config.json"]) | {"add_source_eos": False}
        try:
            self._translator = library.Translator(
                "export",
                device,
                device_index=device_index,
                inter_threads=workers,
                intra_threads=1,
                max_queued_batches=-1,
                files=export.files | {"config.json": json.dumps(config).encode()},
            )
        except (RuntimeError, ValueError) as error:
            raise InputError(f"CTranslate2 cannot load the export on {device}: {error}") from None
        self._workers = workers
        self._batch_tokens = CPU_BATCH_TOKENS if device == "cpu" else GPU_BATCH_TOKENS
        self._has_shortlist = SHORTLIST_FILE in export.files

        source, target = export.vocabularies.sides
        self._source_names = token_names(source)
        self._target_names = token_names(target)
        self._target_ids = {name: token for token, name in enumerate(self._target_names)}
        self._nothing = [source.unknown or 0, source.end]

    def search(
        self,
        requests: Sequence[Request],
        settings: SearchSettings,
        between_steps: BetweenSteps,
        *,
        shortlist: bool,
    ) -> list[list[Hypothesis]]:
        """Return each request's `nbest` hypotheses. They keep to its prefix and limit, and no more.

        Args:
            requests: Their constraints are ignored.
            settings: How to search.
            between_steps: Called before each batch.
            shortlist: Whether to use the export's shortlist, if it has one.
        """
        penalty = settings.length_penalty

        def start(indices: Sequence[int]) -> list[Any]:
            batch = [requests[index] for index in indices]
            return self._translate(
                batch,
                settings,
                # One token more than the limit: the end token, or a sign that it is too long.
                steps=max(request.limit for request in batch) + 1,
                use_vmap=shortlist and self._has_shortlist,
                beam_size=settings.beam,
                num_hypotheses=settings.nbest,
                length_penalty=penalty,
                return_scores=True,
            )

        lengths = [len(request.sources[0]) for request in requests]
        budget = (settings.batch_tokens or self._batch_tokens) // settings.beam
        results: list[list[Hypothesis]] = [[] for _ in requests]
        unscored: list[tuple[int, list[int]]] = []
        for index, result in self._in_batches(start, lengths, budget, between_steps):
            request = requests[index]
            for names, score in zip(result.hypotheses, result.scores, strict=True):
                logprob = score * (len(names) + 1) ** penalty
                if not logprob > _UNUSED_SLOT:
                    continue
                ids = [self._target_ids[name] for name in names]
                if request.prefix or len(ids) > request.limit:  # the score leaves a prefix out
                    unscored.append((index, ids[: request.limit]))
                else:
                    results[index].append(Hypothesis(ids, logprob, score))
        if unscored:
            pairs = [(requests[index].sources[0], ids) for index, ids in unscored]
            for (index, _), hypothesis in zip(unscored, self.scored(pairs, penalty), strict=True):
                results[index].append(hypothesis)
        return results

    def score(
        self, pairs: Sequence[tuple[list[int], list[int]]], batch_tokens: int | None = None
    ) -> list[np.ndarray]:
        """Return the log-probabilities of each target's tokens, and of an end token after them."""

        def start(indices: Sequence[int]) -> list[Any]:
            return self._translator.score_batch(
                [[self._source_names[token] for token in pairs[index][0]] for index in indices],
                [[self._target_names[token] for token in pairs[index][1]] for index in indices],
                max_input_length=0,
                asynchronous=True,
            )

        lengths = [max(map(len, pair)) for pair in pairs]
        results = dict(self._in_batches(start, lengths, batch_tokens or self._batch_tokens, None))
        return [np.array(results[index].log_probs) for index in range(len(pairs))]

    def scored(
        self, pairs: Sequence[tuple[list[int], list[int]]], length_penalty: float
    ) -> list[Hypothesis]:
        """Make a hypothesis of the target of each pair."""
        hypotheses = []
        for (_, ids), logprobs in zip(pairs, self.score(pairs), strict=True):
            logprob = float(logprobs.sum())
            hypotheses.append(Hypothesis(ids, logprob, logprob / len(logprobs) ** length_penalty))
        return hypotheses

    def next_log_probs(self, request: Request, settings: SearchSettings) -> np.ndarray:
        """Return (prefix + 1, vocabulary): what may follow each beginning of a request's prefix."""
        (pending,) = self._translate(
            [request],
            settings,
            steps=len(request.prefix) + 1,
            beam_size=1,
            return_logits_vocab=True,
        )
        library = extras.require("ctranslate2", "ctranslate2")
        steps = [
            step.to_device(library.Device.cpu).to(library.DataType.float32)
            for step in pending.result().logits[0]
        ]
        logits = np.array(steps)[:, : len(self._target_names)]  # a GPU pads the vocabulary
        logits -= logits.max(1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(1, keepdims=True))

    def _translate(
        self, batch: Sequence[Request], settings: SearchSettings, steps: int, **options: Any
    ) -> list[Any]:
        """Start to translate a batch for at most `steps`, with options of `translate_batch`."""
        # CTranslate2 skips a source that is only an end token, even if it has a prefix.
        sources = [request.sources[0] for request in batch]
        sources = [ids if len(ids) > 1 else self._nothing for ids in sources]
        return self._translator.translate_batch(
            [[self._source_names[token] for token in ids] for ids in sources],
            [[self._target_names[token] for token in request.prefix] for request in batch],
            min_decoding_length=min(max(1, settings.min_length), steps),
            max_decoding_length=steps,
            no_repeat_ngram_size=settings.no_repeat_ngram,
            max_input_length=0,  # or it truncates long sources without a word
            asynchronous=True,
            **options,
        )

    def _in_batches(
        self,
        start: Callable[[Sequence[int]], list[Any]],
        lengths: list[int],
        batch_tokens: int,
        between_steps: BetweenSteps,
    ) -> Iterator[tuple[int, Any]]:
        """Yield each example's index and result.

        Args:
            start: Starts work on the examples of some indices, and returns their pending results.
            lengths: The tokens of each example.
            batch_tokens: The size of a batch.
            between_steps: Called before each batch. If it raises, little work is left running.
        """
        batches = [[0]]
        if len(lengths) != 1:
            share = -(-sum(lengths) // self._workers)  # so that a small input busies all workers
            grouped = batches_by_length([np.array(lengths)], max(1, min(batch_tokens, share)))
            batches = [indices.tolist() for indices in reversed(grouped)]

        running: deque[tuple[list[int], list[Any]]] = deque()
        for number, batch in enumerate(batches, 1):
            if between_steps:
                between_steps()
            running.append((batch, start(batch)))
            # One more batch than there are workers, so that none waits for Python.
            while len(running) > (self._workers if number < len(batches) else 0):
                for index, pending in zip(*running.popleft(), strict=True):
                    yield index, pending.result()
