"""The task of writing a target, token by token, from one source or several."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch

from .. import registry
from ..backends import Backend
from ..backends.executor import Packing
from ..backends.memory import within_memory
from ..config import Config
from ..data.dataset import DataSet, Split
from ..data.preparation.text_habits import TextHabits
from ..data.sequences import Sequences
from ..errors import InputError
from ..evaluation.examples import EvalSet
from ..evaluation.scorer import Scorer
from ..evaluation.tokenizers import bleu_problem, tokenizer_for
from ..log import WarningCounter
from ..model.batch import Batch
from ..model.file import Model
from ..model.info import ModelInfo
from ..model.interface import Network, forced_scores, most_positions
from ..model.objective import ConsistentCrossEntropy, CrossEntropy, Objective, TokenLoss
from ..search.settings import MOST
from ..translation.translator import Translator
from ..vocabulary.parts import keeps_ids
from .auto import Choice, Settings, best, student, writing
from .auto.facts import CorpusFacts
from .base import Evaluation, Measurements, Share, Task, hypotheses_in_order
from .networks import can_point, continued_network, pointer_network, random_network

LOSS_METRICS = ("loss", "perplexity", "error")  # they come from teacher forcing, not from search
ALWAYS_SCORED = ("bleu", "chrf")
LARGEST_EXPONENT = 700  # above this, `math.exp` overflows
LARGEST_SHOWN_PERPLEXITY = 1e9
# What `prepare` measured about the corpus, and the model file carries on.
RECORDED_FACTS = (*TextHabits._fields, "source_lang", "target_lang")


class Generation(Task):
    """Translation, and any other task from text to text. It is judged by what search writes."""

    unit = "tokens"
    writes_text = True
    lower_is_better = (*LOSS_METRICS, "ter")
    unused_sections: ClassVar[tuple[str, ...]] = ("memory",)

    @classmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        facts = CorpusFacts.measure(data, can_augment=data.vocabularies.editable)
        if teacher := data.train.meta.get("teacher"):
            return student.choices(facts, teacher, user_settings)
        return writing.with_source(facts, user_settings)

    @classmethod
    def best_choices(cls, data: DataSet, auto: Config, user_settings: Settings) -> list[Choice]:
        target_tokens = data.train.loss_lengths()[: data.train.pairs].sum()
        is_student = bool(data.train.meta.get("teacher"))
        keeps_width = is_student or any(key in user_settings for key in best.WIDTH_KEYS)
        return best.choices(auto, int(target_tokens), keeps_width)

    @classmethod
    def check_settings(cls, config: Config) -> None:
        """Refuse unknown metrics, losses and rules, and limits that search would refuse."""
        Scorer.for_text(config.validation.tokenize or "13a", _text_metrics(config))
        if config.train.loss != "cross_entropy":
            registry.lookup("loss", config.train.loss, others=("cross_entropy",))
        for name in config.decode.rules:
            registry.lookup("rule", name)
        for name, value in config.decode:
            if name in MOST and value > MOST[name]:
                raise InputError(f"decode.{name} cannot be {value:,}; the most is {MOST[name]:,}")

    def new_model(self, start: Model | None) -> Model:
        parent = None
        if start:
            parent = self._inherited_info(start)
            network = continued_network(start.network, self.config, self.data)
        else:
            network = self.new_network()
        self._check_augmentation()
        self._check_lengths(network)
        return Model(network, self._model_info(parent))

    def _inherited_info(self, parent: Model) -> ModelInfo:
        """Return a parent's facts, without its languages where the data may have others.

        Data with its own vocabulary is mostly for a new language. BLEU's tokenizer goes with the
        target language, unless it was chosen on purpose.
        """
        info = parent.info
        is_transfer = not keeps_ids(self.data.vocabularies, parent.network.vocabularies)
        has_several_targets = self.data.train.languages and not self.data.target_lang
        if not (is_transfer or has_several_targets):
            return info
        changes: dict[str, str | None] = {"source_lang": None, "target_lang": None}
        if info.tokenize == tokenizer_for(info.target_lang):
            changes["tokenize"] = tokenizer_for(None)
        return info.model_copy(update=changes)

    def new_network(self) -> Network:
        """Build the network of a run from scratch."""
        settings = self.config.model
        copying = bool(getattr(settings, "copying", False))
        if can_point(settings) and (copying or settings.kind == "pointer"):
            return pointer_network(settings, self.data, copying=copying)
        return random_network(settings, self.data)

    def _check_augmentation(self) -> None:
        train = self.config.train
        edits_sources = train.join_pairs or train.upper_case or train.new_words
        if edits_sources and not self.data.vocabularies.editable:
            raise InputError(
                "train.join_pairs, upper_case and new_words need plain sources, "
                "with no prompt or language code after them"
            )

    def _check_lengths(self, network: Network) -> None:
        """Refuse examples that need more positions than the network has."""
        if not network.max_positions:
            return
        for split in self.data.splits.values():
            lengths = [split.lengths(side) for side in range(len(split.longest))]
            needed = most_positions(network, lengths)
            if needed > network.max_positions:
                # No filter applies to a dev or test set.
                is_filtered = split is self.data.train
                advice = "with a lower --max-length" if is_filtered else "without that line"
                raise InputError(
                    f"{split.file.path} has a line of {needed:,} tokens, but this model takes "
                    f"only {network.max_positions:,}; prepare the data again {advice}"
                )

    def _model_info(self, parent: ModelInfo | None) -> ModelInfo:
        """Describe the new model. What the data does not say is taken from its `parent`."""
        train = self.data.train
        sources = range(len(self.data.vocabularies.sources))
        longest_source = max(int(train.lengths(side)[: train.pairs].max()) for side in sources)
        tokenize = tokenizer_for(self.data.target_lang)
        facts = {}
        if parent:
            longest_source = max(longest_source, parent.longest_source)
            # The parent's may have been chosen on purpose. Only another script outdates it.
            if not self.data.target_lang or tokenize == tokenizer_for(parent.target_lang):
                tokenize = parent.tokenize
            facts = {key: getattr(parent, key) for key in RECORDED_FACTS}
        for key in RECORDED_FACTS:
            if train.meta.get(key) is not None:
                facts[key] = train.meta[key]
        if train.languages:  # a language that its directions do not share is None
            facts |= {key: train.meta[key] for key in ("source_lang", "target_lang")}
        return ModelInfo(
            decode=self.config.decode,
            tokenize=self.config.validation.tokenize or tokenize,
            longest_source=longest_source,
            **facts,
        )

    def warnings(self, model: Model) -> Iterator[str]:
        yield from super().warnings(model)
        train = self.config.train
        has_dropout = any(model.network.settings.dropout_settings().values())
        if train.consistency and not (has_dropout or self.config.lora.dropout):
            yield "train.consistency only doubles the time: without dropout, its passes are equal"
        if train.reverse_epochs and train.reverse_epochs >= self._planned_epochs():
            yield (
                "the run ends while half of its pairs are still reversed; "
                "start one with a lower train.reverse_epochs"
            )
        dev_sets = self.data.held_out("dev")
        if dev_sets and self.config.validation.metric == "bleu":
            problem = bleu_problem(self._tokenizer(model, dev_sets[0]), dev_sets[0].text()[-1])
            if problem:
                yield (
                    f"{problem}; start a run with another validation.tokenize or validation.metric"
                )

    def _tokenizer(self, model: Model, split: Split) -> str:
        """Name BLEU's tokenizer for a dev or test set."""
        if split.languages and not (model.info.target_lang or self.config.validation.tokenize):
            return model.info.tokenizer_into(split.languages[1])
        return model.info.tokenize

    def _planned_epochs(self) -> float:
        """Estimate the run's length. It is infinite if only the clock limits it."""
        train = self.config.train
        tokens = (train.max_updates or math.inf) * train.update_tokens
        return min(train.epoch_limit or math.inf, tokens / int(self.data.train.target_tokens.sum()))

    def count(self, tokens: np.ndarray, examples: int) -> int:
        return int(tokens[-1])

    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> Batch:
        return packing.pack(examples) if packing else Batch.pad(examples)

    def loss(self, network: Network) -> Objective:
        train = self.config.train
        if train.consistency:
            loss = ConsistentCrossEntropy(train.label_smoothing, train.consistency)
            return Objective(network, [loss])
        if train.loss == "cross_entropy":
            return Objective(network, [CrossEntropy(train.label_smoothing)])
        return Objective(network, [TokenLoss(train.loss, registry.lookup("loss", train.loss))])

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> Measurements:
        beam = self.config.decode.beam if final else self.config.validation.beam
        # This also puts the network into evaluation mode.
        translator = Translator.from_models([model], backend, share.check_stop)
        if split.languages:
            translator = translator.in_direction(*split.languages)
        read_batch = self.batch_reader(split, translator)
        sums = self.sum_losses(model, split, backend, share, read_batch)
        text = split.text()
        sources = list(zip(*text[: translator.sources], strict=True))
        n_best_lists = translator.search(
            sources[share.items],
            beam=beam,
            tag=split.tag,
            # A young model loses placeholders all the time, and mending each would be slow.
            protect=None if final else False,
            warnings=WarningCounter.silent(),
        )
        hypotheses = [n_best[0] for n_best in n_best_lists]
        # A young model runs into the limit all the time. That misleads only if it is too low.
        references = split.vocabularies.target.encode(text[translator.sources][share.items])
        cut_short = sum(
            hypothesis.truncated and hypothesis.tokens < len(reference)
            for hypothesis, reference in zip(hypotheses, references, strict=True)
        )
        texts = [hypothesis.text for hypothesis in hypotheses]
        return sums | {"beam": beam, "cut_short": cut_short, "hypotheses": texts}

    def batch_reader(
        self, split: Split, translator: Translator
    ) -> Callable[[int], list[Sequences]]:
        """Give a function from a batch's index to its sides, as `translator` would see them."""
        return split.batch

    def sum_losses(
        self,
        model: Model,
        split: Split,
        backend: Backend,
        share: Share,
        read_batch: Callable[[int], list[Sequences]],
    ) -> Measurements:
        """Sum the unsmoothed `loss` and the wrong tokens (`error`) of one rank's batches."""
        sums = {"loss": 0.0, "error": 0.0}
        model.network.eval()

        @torch.inference_mode()
        def add_losses(sides: list[Sequences], rows: np.ndarray) -> None:
            batch = backend.send(self.collate([side.take(rows) for side in sides]))
            with backend.autocast():
                log_probs, wrong_tokens = forced_scores(model.network, batch)
            sums["loss"] -= float(log_probs.sum())
            sums["error"] += float(wrong_tokens.sum())

        for index in range(len(split))[share.items]:
            share.check_stop()
            sides = read_batch(index)
            within_memory(partial(add_losses, sides), np.arange(len(sides[0])))
        return sums

    def loss_scores(self, split: Split, measurements: list[Measurements]) -> dict[str, Any]:
        """Turn the sums of all ranks into the `LOSS_METRICS`, per target token."""
        tokens = int(split.target_tokens.sum())
        loss = sum(part["loss"] for part in measurements) / tokens
        error = sum(part["error"] for part in measurements) / tokens
        return {"loss": loss, "perplexity": math.exp(min(loss, LARGEST_EXPONENT)), "error": error}

    def evaluation(
        self, model: Model, split: Split, measurements: list[Measurements]
    ) -> Evaluation:
        hypotheses = hypotheses_in_order(measurements)
        detokenize = split.vocabularies.target.detokenize
        stored_references = split.text()[len(split.vocabularies.sources) :]
        references = [[detokenize(line) for line in lines] for lines in stored_references]
        metrics = _text_metrics(self.config)
        scores = self.loss_scores(split, measurements)
        scores["beam"] = measurements[0]["beam"]
        examples = EvalSet.from_columns(references, split.text()[: len(split.vocabularies.sources)])
        scores |= Scorer.for_text(self._tokenizer(model, split), metrics).score(
            hypotheses, examples
        )
        del scores["signatures"]
        warnings = []
        cut_short = sum(part["cut_short"] for part in measurements)
        if cut_short:
            setting = "max_length" if model.info.decode.max_length else "max_length_ratio"
            warnings.append(
                f"the length limit cut {cut_short:,} of {len(hypotheses):,} translations short of "
                f"their references, so the scores are too low; raise decode.{setting} in a new run"
            )
        return Evaluation(split.name, scores, _summary(scores, metrics), hypotheses, warnings)


def _text_metrics(config: Config) -> list[str]:
    """List the metrics that validation computes from the hypotheses."""
    names = dict.fromkeys([*ALWAYS_SCORED, config.validation.metric])
    return [name for name in names if name not in LOSS_METRICS]


def _summary(scores: dict[str, Any], text_metrics: list[str]) -> str:
    parts = [f"{name} {scores[name]:.2f}" for name in text_metrics if name not in ALWAYS_SCORED]
    parts += [
        f"BLEU {scores['bleu']:.2f}",
        f"chrF {scores['chrf']:.2f}",
        f"loss {scores['loss']:.3f}",
        f"perplexity {min(scores['perplexity'], LARGEST_SHOWN_PERPLEXITY):.2f}",
        f"error {scores['error']:.1%}",
    ]
    return f"{', '.join(parts)} (beam {scores['beam']}, {scores['signature']})"
