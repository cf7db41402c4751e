"""The preset `auto`: settings from the data alone, so that they are the same on any machine."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..config import UNNAMED, Given
from ..data.dataset import DataSet
from ..data.preparation.fitting import is_single_word
from ..data.preparation.writer import DEFAULT_BATCH_TOKENS
from ..text.lines import UNSPACED
from ..vocabulary.labels import LABEL_TASKS
from .auto_finetuning import Choice, for_labelling, for_writing

SMALL, MODEST, MEDIUM, LARGE = 250_000, 1_000_000, 5_000_000, 50_000_000  # target tokens
VALIDATIONS = 12
GATED_BATCHES = 8  # in an update; runs on Multi30k and Sorbian had means of 6 to 11
_LONG_WORD = re.compile(r"\w{4,}")  # shorter ones recur by chance


@dataclass(frozen=True)
class Facts:
    tokens: int  # of the training targets
    batch_tokens: int  # as stored
    has_dev: bool
    single_words: bool  # most dev sources are
    dev_is_longer: float  # its sources' mean length over that in training
    reference_words: float  # the mean; infinite if unknown
    growth: float  # a high quantile of the training targets' lengths over their sources'
    kept_words: float = 0.0  # the share of dev words that are new and copied; 0 if not counted
    editable: bool = True  # whether pairs can be joined, or given made-up words
    prompted: bool = False  # whether the vocabulary is a pretrained decoder-only model's
    sourceless: bool = False

    @property
    def must_learn_to_copy(self) -> bool:
        return self.kept_words >= 0.05

    @classmethod
    def of(cls, data: DataSet) -> Self:
        train, single, longer, words, kept = data.train, False, 1.0, np.inf, 0.0
        tokens = int(train.target_tokens.sum())
        editable = data.vocabularies.editable and "memory" not in train.meta
        if dev := data.held_out("dev"):
            text = dev[0].text()
            single = bool(np.mean(list(map(is_single_word, text[0]))) > 0.5)
            means = [split.tokens[0].sum() / split.examples.sum() for split in (dev[0], train)]
            longer = float(means[0] / means[1])
            references = text[len(train.tokens) - 1]
            words = float(np.mean(list(map(_words, references))))
            # Only a small corpus has too few names and loanwords to teach copying.
            if tokens < SMALL and editable and not single:
                trained = (line for block in train.decoded() for line in block[0])
                kept = _kept_words(text[0], references, trained)
        *sources, target = map(train.lengths, range(len(train.tokens)))
        growth = float(np.quantile(target / np.max(sources, axis=0), 0.999))
        return cls(
            tokens,
            train.meta["batch_tokens"],
            bool(dev),
            single,
            longer,
            words,
            growth,
            kept,
            editable,
            data.vocabularies.target.kind == "huggingface-prompt",
            data.vocabularies.sourceless,
        )


def _words(line: str) -> int:
    """As BLEU counts them. In a script without spaces, each character is one."""
    return len(line.split()) + len(UNSPACED.findall(line))


def _kept_words(sources: list[str], references: list[str], trained: Iterable[str]) -> float:
    seen = {word for line in trained for word in _LONG_WORD.findall(line.lower())}
    found = [
        word not in seen and word in reference.lower()
        for source, reference in zip(sources, references, strict=True)
        for word in _LONG_WORD.findall(source.lower())
    ]
    return sum(found) / max(1, len(found))


def fitted(given: Given, folder: Path) -> Given:
    """With the choices for the data in `folder`, if the command asks for them."""
    if given.preset not in ("auto", UNNAMED):
        return given
    known = given.resolve().flat()
    own = {key: known[key] for key in given.own}
    with DataSet(folder) as data:
        labels = data.task in LABEL_TASKS
        choices = for_labelling(data, own) if labels else choose(Facts.of(data), own)
    inherited, reasons = dict(given.inherited), []
    for settings, reason in choices:
        if free := {key: value for key, value in settings.items() if key in known.keys() - own}:
            inherited |= free
            reasons.append(f"{' '.join(f'{key}={value}' for key, value in free.items())}: {reason}")
    return replace(given, inherited=inherited, reasons=tuple(reasons))


def choose(facts: Facts, own: Mapping[str, Any]) -> list[Choice]:
    """What the user has set stays, and the rest adapts to it."""
    if own.get("train.init_from"):
        choices = for_writing(facts.prompted, own)
    else:
        shape, size = _shape(facts), _update_size(facts, own)
        values = {**shape.settings, **size.settings, **own}
        choices = [shape, _regularization(facts), size, _length(facts, values), _rate(values)]
        choices += [*_copying(facts), *_compiling(facts)]
    if facts.sourceless:
        kind = {} if own.get("train.init_from") else {"model.kind": "decoder-only"}
        return [*choices, Choice(kind | {"validation.metric": "perplexity"}, "there is no source")]
    return [*choices, *_joining(facts), _metric(facts), _search(facts), *_penalty(facts, own)]


def _shape(facts: Facts) -> Choice:
    dim, ffn_dim, heads, layers = 128, 256, 4, 4
    if facts.tokens >= LARGE:
        dim, ffn_dim, heads, layers = 512, 2048, 8, 6
    elif facts.tokens >= MEDIUM:
        dim, ffn_dim, heads, layers = 256, 1024, 4, 6
    shape = {"model.dim": dim, "model.ffn_dim": ffn_dim, "model.heads": heads}
    shape |= {"model.encoder_layers": layers, "model.decoder_layers": layers}
    return Choice(shape, f"{facts.tokens:,} target tokens can train a model of this size")


def _regularization(facts: Facts) -> Choice:
    if facts.tokens >= MODEST:
        return Choice({"model.dropout": 0.1, "optim.weight_decay": 0.05}, "there is much text")
    settings = {"model.dropout": 0.2, "optim.weight_decay": 0.12}
    if facts.single_words:
        return Choice(settings, "few words are soon learned by heart, but each letter counts")
    cuts = facts.tokens < SMALL and facts.editable  # matches would not be cut alike
    settings["train.subword_dropout" if cuts else "model.source_word_dropout"] = 0.1
    return Choice(settings, "a small corpus is soon learned by heart")


def _update_size(facts: Facts, own: Mapping[str, Any]) -> Choice:
    batch, update = 1024, 3000 if facts.tokens >= MODEST else 1500
    if facts.tokens >= MEDIUM:
        batch, update = 4096, 25_000 if facts.tokens >= LARGE else 8000
    reason = "small corpora learn faster from many small updates, and large ones need steady ones"
    if own.get("gate.enabled"):
        batch, update, reason = batch // 4, update * 2, "the gate needs several batches an update"
    update = min(update, max(1, facts.tokens // 4))
    if facts.batch_tokens != DEFAULT_BATCH_TOKENS:  # the user chose it in `prepare`
        return Choice({"train.update_tokens": update}, reason)
    return Choice({"train.batch_tokens": min(batch, update), "train.update_tokens": update}, reason)


def _length(facts: Facts, values: Mapping[str, Any]) -> Choice:
    """The smaller the corpus, the more often it must be seen."""
    batch = values.get("train.batch_tokens") or facts.batch_tokens
    batches = math.ceil(values["train.update_tokens"] / batch)
    batches = min(batches, GATED_BATCHES) if values.get("gate.enabled") else batches
    in_epoch = math.ceil(facts.tokens / (batches * batch))
    shown = facts.tokens * (1.5 if facts.must_learn_to_copy else 1)  # with the made-up words
    epochs = round(np.clip(20 * (400_000 / shown) ** 0.75, 15, 150))
    settings: dict[str, Any] = {}
    if not any(values.get(f"train.max_{unit}") for unit in ("updates", "epochs", "minutes")):
        settings["train.default_epochs"] = epochs
        if facts.has_dev:
            settings["validation.patience"] = 8
    epochs = values.get("train.max_epochs") or values.get("train.default_epochs") or epochs
    updates = values.get("train.max_updates") or epochs * in_epoch
    settings |= {
        "optim.warmup": int(np.clip(updates // 50, min(100, updates // 10), 2000)),
        "train.ema_decay": round(1 - 1 / float(np.clip(updates / 20, 10, 1000)), 4),
        "train.validate_every": min(max(updates // VALIDATIONS, in_epoch), 2000),
    }
    return Choice(settings, f"for a run of about {updates:,} updates")


def _rate(values: Mapping[str, Any]) -> Choice:
    narrowness = 128 / max(128, int(values["model.dim"]))
    if values.get("optim.name", "muon") == "muon":
        return Choice(
            {"optim.lr": float(f"{0.012 * narrowness**1.8:.2g}")}, "for Muon at this width"
        )
    return Choice({"optim.lr": 0.004 * narrowness}, "for this optimizer at this width")


def _copying(facts: Facts) -> list[Choice]:
    reason = f"{facts.kept_words:.0%} of the dev words are new and must be copied"
    return [Choice({"train.new_words": 0.5}, reason)] if facts.must_learn_to_copy else []


def _compiling(facts: Facts) -> list[Choice]:
    reason = "on a GPU, compiling would take longer than it saves in so short a run"
    return [Choice({"train.compile": False}, reason)] if facts.tokens < MEDIUM else []


def _joining(facts: Facts) -> list[Choice]:
    if not facts.editable or facts.single_words or facts.dev_is_longer < 1.3:
        return []
    reason = f"the dev sentences are {facts.dev_is_longer:.1f} times as long as the training ones"
    return [Choice({"train.join_pairs": 0.5}, reason)]


def _metric(facts: Facts) -> Choice:
    if facts.single_words:
        return Choice({"validation.metric": "accuracy"}, "a single word is right or wrong")
    if facts.tokens < SMALL:
        return Choice({"validation.metric": "chrf"}, "after so little text, BLEU is mostly noise")
    if facts.reference_words < 4:
        return Choice({"validation.metric": "chrf"}, "the references have too few words for BLEU")
    return Choice({"validation.metric": "bleu"}, "the references are sentences")


def _search(facts: Facts) -> Choice:
    ratio = max(2.0, float(np.ceil(facts.growth * 2) / 2))
    reason = f"hardly a target is over {facts.growth:.1f} times as long as its source"
    return Choice({"decode.max_length_ratio": ratio}, reason)


def _penalty(facts: Facts, own: Mapping[str, Any]) -> list[Choice]:
    if facts.single_words or facts.tokens >= MODEST or own.get("train.init_from"):
        return []
    return [Choice({"decode.length_penalty": 1.8}, "after little text, a model ends too early")]
