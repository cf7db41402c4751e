"""Writing a target, token by token, from one source or several."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from .. import registry
from ..backends import Backend
from ..backends.executor import Packing
from ..backends.memory import within_memory
from ..config import Config
from ..data.dataset import DataSet, Split
from ..data.sequences import Sequences
from ..errors import InputError
from ..evaluation.metrics import Scorer, bleu_problem, tokenizer_for
from ..model.batch import Batch
from ..model.file import Model, ModelInfo
from ..model.interface import Network, forced_scores, most_positions
from ..model.loss import CrossEntropy, TokenLoss
from ..search.settings import MOST
from ..translation.memory_lookup import MemoryLookup
from ..translation.translator import Translator
from ..vocabulary.labels import LABEL_TASKS
from .base import Evaluation, Share, texts_in_order
from .memory import check_memory, memory_pitfalls, new_network
from .networks import continued

FROM_LOGITS = ("loss", "perplexity", "error")
LOWER_IS_BETTER = (*FROM_LOGITS, "ter")
ALWAYS_SCORED = ("bleu", "chrf")


def check_settings(config: Config, task: str) -> None:
    """Refuse names that nothing answers to, and what search would refuse, before any work."""
    if task not in LABEL_TASKS:
        Scorer(config.validation.tokenize or "13a", _text_metrics(config))
    if config.train.loss != "cross_entropy":
        registry.lookup("loss", config.train.loss, others=("cross_entropy",))
    for name in config.decode.rules:
        registry.lookup("rule", name)
    for name, value in config.decode:
        if name in MOST and value > MOST[name]:
            raise InputError(f"decode.{name} cannot be {value:,}; the most is {MOST[name]:,}")


def _text_metrics(config: Config) -> list[str]:
    chosen = dict.fromkeys([*ALWAYS_SCORED, config.validation.metric])
    return [name for name in chosen if name not in FROM_LOGITS]


class Generation:
    unit = "tokens"

    def __init__(self, config: Config, data: DataSet) -> None:
        self.config, self.data = config, data

    def new_model(self, start: Model | None) -> Model:
        config, data = self.config, self.data
        longest, tokenize = max(data.train.longest[:-1]), tokenizer_for(data.target_lang)
        if start:
            network = continued(start.network, config, data)
            longest = max(longest, start.info.longest_source)
            tokenize = tokenize if data.target_lang else start.info.tokenize
        else:
            network = new_network(config, data)
        check_memory(network, config, data)
        train = config.train
        if (
            train.join_pairs or train.upper_case or train.new_words
        ) and not data.vocabularies.editable:
            raise InputError(
                "train.join_pairs, upper_case and new_words need plain sources, "
                "with no prompt or language code after them"
            )
        for split in data.splits.values() if network.max_positions else ():
            lengths = list(map(split.lengths, range(len(split.longest))))
            if (needed := most_positions(network, lengths)) > (network.max_positions or 0):
                raise InputError(
                    f"{split.file.path} has a line of {needed:,} tokens, but this "
                    f"model takes only {network.max_positions:,}; shorten it, or lower --max-length"
                )
        tokenize = config.validation.tokenize or tokenize
        keys = "single_sentences", "source_lang", "target_lang"
        facts = {key: getattr(start.info, key) for key in keys if start}
        facts |= {key: value for key in keys if (value := data.train.meta.get(key)) is not None}
        info = ModelInfo(decode=config.decode, tokenize=tokenize, longest_source=longest, **facts)
        return Model(network, info)

    def count(self, tokens: np.ndarray, examples: int) -> int:
        return int(tokens[-1])

    def collate(self, examples: Sequence[Sequences], packing: Packing | None = None) -> Batch:
        return Batch.pack(examples, packing.length_step) if packing else Batch.pad(examples)

    def loss(self, network: Network) -> nn.Module:
        train = self.config.train
        if train.loss == "cross_entropy":
            return CrossEntropy(network, train.label_smoothing)
        return TokenLoss(network, registry.lookup("loss", train.loss))

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> dict[str, Any]:
        beam = self.config.decode.beam if final else self.config.validation.beam
        translator = Translator(  # which also puts the network into evaluation mode
            [model], backend, warn=lambda _: None, rules=[lambda *_: share.check_stop()]
        )
        rows = list(zip(*split.text()[: translator.sources], strict=True))
        findings = {"beam": beam} | self.losses(
            model, split, backend, share, translator.memory_lookup
        )
        mine = slice(share.rank, None, share.ranks)
        found = [best for best, *_ in translator.search(rows[mine], beam=beam, tag=split.tag)]
        # A young model runs into the limit all the time. That misleads only if it is too low.
        references = split.vocabularies.target.encode(split.text()[translator.sources][mine])
        pairs = zip(found, references, strict=True)
        findings["cut"] = sum(best.truncated and best.tokens < len(ids) for best, ids in pairs)
        return findings | {"texts": [best.text for best in found]}

    def losses(
        self,
        model: Model,
        split: Split,
        backend: Backend,
        share: Share,
        recall: MemoryLookup | None = None,
    ) -> dict[str, Any]:
        """This rank's sums of `loss` and `error`."""
        sources, numbers = split.text()[0], split.entries_of_examples()
        findings = {"loss": 0.0, "error": 0.0}
        model.network.eval()

        @torch.inference_mode()
        def add_losses(examples: list[Sequences], rows: np.ndarray) -> None:
            batch = backend.send(self.collate([side.take(rows) for side in examples]))
            with backend.autocast():
                logprobs, wrong = forced_scores(model.network, batch)
            findings["loss"] -= float(logprobs.sum())
            findings["error"] += float(wrong.sum())

        for index in range(share.rank, len(split), share.ranks):
            share.check_stop()
            examples = split.batch(index)
            if recall:
                lines = [sources[at] for at in numbers[split.rows(index)]]
                marked, _ = recall.marked(lines, examples[0].to_lists())
                examples[0] = Sequences.from_lists(marked)
            within_memory(partial(add_losses, examples), np.arange(len(examples[0])))
        return findings

    def scores_from_logits(self, split: Split, findings: list[dict[str, Any]]) -> dict[str, Any]:
        tokens = int(split.target_tokens.sum())
        loss, error = (sum(each[key] for each in findings) / tokens for key in ("loss", "error"))
        return {"loss": loss, "perplexity": math.exp(min(loss, 700)), "error": error}

    def evaluation(self, model: Model, split: Split, findings: list[dict[str, Any]]) -> Evaluation:
        hypotheses = texts_in_order(findings)
        scores, target = self.scores_from_logits(split, findings), split.vocabularies.target
        (loss, perplexity, error), beam = scores.values(), findings[0]["beam"]
        written = split.text()[len(split.vocabularies.sources) :]
        references = [[target.detokenize(line) for line in lines] for lines in written]
        metrics = _text_metrics(self.config)
        scores |= {"beam": beam} | Scorer(model.info.tokenize, metrics).score(
            hypotheses, references
        )
        del scores["signatures"]
        more = "".join(f"{name} {scores[name]:.2f}, " for name in metrics[len(ALWAYS_SCORED) :])
        summary = (
            f"{more}BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}, loss {loss:.3f}, "
            f"perplexity {min(perplexity, 1e9):.2f}, error {error:.1%} "
            f"(beam {beam}, {scores['signature']})"
        )
        warnings = []
        if cut := sum(each["cut"] for each in findings):
            setting = "max_length" if model.info.decode.max_length else "max_length_ratio"
            warnings.append(
                f"the length limit cut {cut:,} of {len(hypotheses):,} translations short of their "
                f"references, so the scores are too low; raise decode.{setting} in a new run"
            )
        return Evaluation(split.name, scores, summary, hypotheses, warnings)

    def merit(self, evaluation: Evaluation) -> float:
        metric = self.config.validation.metric
        return float(evaluation.scores[metric]) * (-1 if metric in LOWER_IS_BETTER else 1)

    def pitfalls(self, model: Model) -> Iterator[str]:
        yield from memory_pitfalls(model.network, self.config, self.data)
        dev = self.data.held_out("dev")
        if dev and self.config.validation.metric == "bleu":
            problem = bleu_problem(model.info.tokenize, dev[0].text()[-1])
            if problem:
                yield (
                    f"{problem}; start a run with another validation.tokenize or validation.metric"
                )
