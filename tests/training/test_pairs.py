"""Every two training settings go together, or are refused.

A run has many settings at once, so a covering array needs few runs to hold every pair of values.
Each run must end, resume bit for bit, and see the batches that the manual promises.

To add a setting, give it a line in `SWITCHES`, and list any pair that cannot work in `REFUSED`.
"""

import math
import random
import shutil
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
import torch

from tests.helpers import MICRO, assert_same_run, read_lines, rows, write_lines
from tests.interop.tiny_models import save_model
from transformer import Corpus, InputError, Policy, Verdict, prepare, registry, train
from transformer.training.trainer import Trainer
from transformer.training.update.accumulator import Accumulator

EPOCHS = 3  # batches are selected from the third on
UPDATES = 9
BASE = MICRO | {
    "train.update_tokens": 90,
    "train.validate_every": 1000,
    "train.ema_decay": 0,
    "decode.max_length": 1,
    "optim.lr": 0.002,
}
# Settings that are on or off. A further one costs hardly any time.
SWITCHES = {
    "selection": {"train.select_batches": 0.5, "train.review_batches": 0.25},
    "packing": {"train.pack_tokens": 90},
    "batch size": {"train.batch_tokens": 70},
    "subword dropout": {"train.subword_dropout": 0.1},
    "joined pairs": {"train.join_pairs": 0.3},
    "edited words": {"train.upper_case": 0.2, "train.new_words": 0.3},
    "attention": {"model.cross_positions": True, "model.qk_norm": True},
    "own loss": {"train.loss": "squared"},
    "consistency": {"train.consistency": 1},
    "both directions": {"train.reverse_epochs": 1},
    "average": {"train.ema_decay": 0.5},
    "two threads": {"threads": 2},
    "checkpointing": {"train.checkpoint_activations": True},
    "freezing": {"optim.freeze": ["*.0.att*"], "optim.layer_decay": 0.8},
    "frequent saves": {"train.validate_every": 5, "train.save_every": 4, "train.keep_best": 1},
}
# For each factor, the settings of each of its levels. `model` and `start` also choose files.
# There are at least as many runs as the two largest factors have pairs of levels.
FACTORS = {
    "model": {
        "transformer": {},
        "decoder-only": {"model.kind": "decoder-only"},
        "memory": {},  # which also copies
        "lora": {"lora.rank": 2, "lora.dropout": 0.1},
    },
    "mixing": {
        "off": {},
        "weights": {"train.corpus_weights": [1, 3]},
        "zero weight": {"train.corpus_weights": [0, 1]},
        "temperature": {"train.corpus_temperature": 4},
    },
    "optimizer": {name: {"optim.name": name} for name in ("muon", "adamw", "sgd")},
    "policy": {"off": {}, "gate": {"gate.enabled": True}, "own": {"train.policy": "picky"}},
    "precision": {name: {"precision": name} for name in ("fp32", "bf16", "fp16")},
    "start": {"new": {}, "parent": {}, "fork": {}},
    "schedule": {
        "by share": {"optim.warmup": 0.3},
        "by update": {"optim.schedule": "inverse_sqrt"},
    },
    "limit": {
        "epochs": {"train.max_updates": None, "train.max_epochs": EPOCHS},
        "updates": {"train.max_updates": UPDATES},
    },
    **{name: {"off": {}, "on": settings} for name, settings in SWITCHES.items()},
}
# The pairs that are refused, each in the order of `FACTORS`, and a word of the message.
REFUSED = {
    (("model", "memory"), ("joined pairs", "on")): "train.join_pairs",
    (("model", "lora"), ("joined pairs", "on")): "train.join_pairs",
    (("model", "lora"), ("edited words", "on")): "upper_case",
    (("model", "lora"), ("attention", "on")): "model.cross_positions",
    (("model", "decoder-only"), ("attention", "on")): "cross_positions",
    (("model", "memory"), ("both directions", "on")): "train.reverse_epochs",
    (("model", "lora"), ("both directions", "on")): "train.reverse_epochs",
    (("own loss", "on"), ("consistency", "on")): "train.consistency",
    (("model", "lora"), ("start", "new")): "train.init_from",
}


def pairs_in(row):
    return set(combinations(row.items(), 2))


def all_pairs():
    levels = [[(factor, level) for level in FACTORS[factor]] for factor in FACTORS]
    return {pair for first, second in combinations(levels, 2) for pair in product(first, second)}


def covering_array():
    """Rows of a level for each factor, chosen greedily until they hold all pairs not refused."""
    rng = random.Random(0)
    missing = all_pairs() - REFUSED.keys()
    largest = list(FACTORS)[:2]  # their pairs need a row each, so they come first
    array = []
    while missing:
        first = min(missing, key=lambda pair: (list(dict(pair)) != largest, pair))
        candidates = [completed_row(dict(first), missing, rng) for _ in range(4)]
        array.append(max(candidates, key=lambda row: len(pairs_in(row) & missing)))
        missing -= pairs_in(array[-1])
    return array


def completed_row(row, missing, rng):
    """Give each further factor the level that adds the most `missing` pairs."""
    for factor in (factor for factor in FACTORS if factor not in row):
        gains = {}
        for level in FACTORS[factor]:
            new = {pair for item in row.items() for pair in both_ways(item, (factor, level))}
            if new.isdisjoint(REFUSED):
                gains[level] = len(new & missing) + 2 * rng.random()
        row[factor] = max(gains, key=gains.get)
    return {factor: row[factor] for factor in FACTORS}


def both_ways(first, second):
    return [(first, second), (second, first)]


ARRAY = covering_array()


class Picky(Policy):
    """Discards every fifth update, by a count that must survive a stop."""

    count = 0

    def conclude(self, finite):
        self.count += 1
        return Verdict(accepted=self.count % 5 != 0)

    def state(self):
        return {"count": self.count}

    def restore(self, state):
        self.count = state["count"]


def squared(log_probs, labels):
    return (log_probs.gather(1, labels[:, None]) ** 2).sum() / 10


@pytest.fixture(autouse=True)
def own_code(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {group: {} for group in registry.OPEN_GROUPS})
    registry.register("policy", "picky")(Picky)
    registry.register("loss", "squared")(squared)


@pytest.fixture(autouse=True)
def no_kernel_building(monkeypatch):
    """oneDNN builds a half-precision kernel for each shape, which takes longer than these runs."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


@pytest.fixture(scope="module")
def inputs(text, tmp_path_factory):
    """A function from a row to its data set and its settings. Files are made when first needed."""
    folder = tmp_path_factory.mktemp("pairs")

    def excerpt(name, start, stop):
        lines = ([line[:14] for line in read_lines(path)[start:stop]] for path in text["train"])
        return [write_lines(folder / f"{name}.{side}", part) for side, part in enumerate(lines)]

    corpora = [Corpus(excerpt("large", 0, 24)), Corpus(excerpt("small", 24, 36))]
    dev = excerpt("dev", 36, 37)

    @cache
    def data_for(model):
        options = {"vocab_size": 400, "memory": model == "memory"}
        if model == "lora":
            options = {"vocab_from": parent_for(model)}
        prepare(corpora, dev, folder / f"{model}-data", batch_tokens=50, **options)
        return folder / f"{model}-data"

    @cache
    def parent_for(model, *shape):
        if model == "lora":
            return f"hf:{save_model(folder / 'hub', 'gpt2', text['train'])}"
        settings = BASE | dict(shape) | {"train.max_updates": 1}
        return train(data_for(model), tmp_path_factory.mktemp(model), "tiny", settings)

    def of_row(row):
        settings = dict(BASE)
        for factor, level in row.items():
            settings |= FACTORS[factor][level]
        model = row.get("model", "transformer")
        shape = {key: settings[key] for key in settings if key.startswith("model.")}
        if model == "lora" and row.get("start") != "new":
            settings = {
                key: settings[key] for key in settings if key not in shape.keys() & BASE.keys()
            }
            settings["train.init_from"] = parent_for(model)
        elif row.get("start") == "parent":
            settings = {key: settings[key] for key in settings if key not in shape}
            settings["train.init_from"] = parent_for(model, *shape.items())
        return data_for(model), settings

    return of_row


class Witness:
    """Watches a run: notes each update's positions, and copies the folder after two epochs."""

    def __init__(self, monkeypatch, copy):
        self.updates = []
        self.tokens = []  # of each batch of each update
        conclude = Accumulator._conclude
        accumulate = Trainer.accumulate

        def noting(accumulator, start, last_round, *rest):
            self.stream = accumulator.scheduler.stream
            positions = last_round.all_positions
            self.updates.append(positions)
            self.tokens.append([len(self.stream.batch(at)[-1].tokens) for at in positions])
            return conclude(accumulator, start, last_round, *rest)

        def copying(trainer):
            progress = trainer.progress
            is_late = progress.position >= 2 * trainer.limits.epoch_batches - 1
            if (is_late or progress.updates == UPDATES - 2) and not copy.exists():
                trainer.save()  # as a signal would have it do
                shutil.copytree(trainer.folder.path, copy)
            return accumulate(trainer)

        monkeypatch.setattr(Accumulator, "_conclude", noting)
        monkeypatch.setattr(Trainer, "accumulate", copying)


def assert_promised_updates(run, witness, row, threshold):
    logged = [event for event in rows(run, None) if "batches" in event]
    assert [event["batches"] for event in logged] == list(map(len, witness.updates))
    for event, tokens in zip(logged, witness.tokens, strict=True):
        assert event["tokens"] == sum(tokens) and sum(tokens[:-1]) < threshold
        assert sum(tokens) >= threshold or event is logged[-1] or row["policy"] == "gate"
    if row["limit"] == "updates":
        assert len(rows(run)) == UPDATES
    else:
        assert logged[-1]["epoch"] == EPOCHS


def assert_promised_epochs(witness, row, settings):
    stream, split = witness.stream, witness.stream.split
    sizes = np.diff(split.corpus_bounds)
    tokens = np.add.reduceat(split.target_tokens, split.corpus_bounds[:-1])
    weights = settings.get("train.corpus_weights")
    if weights is None:
        weights = tokens ** (1 / settings.get("train.corpus_temperature", 1))
    drawn = weights * sizes / tokens  # the weights are shares of tokens
    drawn *= sizes.sum() / drawn.sum()

    positions = np.concatenate(witness.updates)
    assert (np.diff(positions) > 0).all()
    epochs = positions // stream.epoch_batches
    whole_epochs = EPOCHS if row["limit"] == "epochs" else epochs.max()
    assert epochs.max() <= whole_epochs - (row["limit"] == "epochs")
    for epoch in range(whole_epochs):
        batches = np.array([stream.index(position) for position in positions[epochs == epoch]])
        counts = np.bincount(batches >= sizes[0], minlength=2)
        assert (counts[drawn == 0] == 0).all()
        if row["selection"] == "off" or epoch < 2:
            assert counts == pytest.approx(drawn, abs=0.5)
            assert row["mixing"] != "off" or sorted(batches) == list(range(len(split)))
            continue
        # The update that crosses into the epoch, and the batch after it, follow the old choice.
        first = epoch * stream.epoch_batches
        crossing = sum(
            at >= first for update in witness.updates if update[0] < first for at in update
        )
        groups = [sum(stream.quotas)] if row["mixing"] == "off" else stream.quotas
        chosen = sum(math.ceil(size / 2) + round(size // 2 / 4) for size in groups)
        assert abs(len(batches) - chosen) <= crossing + 1


def test_the_array_holds_every_pair():
    covered = set().union(*map(pairs_in, ARRAY))
    assert covered == all_pairs() - REFUSED.keys()


@pytest.mark.parametrize("row", ARRAY, ids=lambda row: "-".join(list(row.values())[:6]))
def test_it_runs_resumes_exactly_and_sees_the_promised_batches(inputs, row, tmp_path, monkeypatch):
    data, settings = inputs(row)
    with monkeypatch.context() as patch:
        witness = Witness(patch, copy=tmp_path / "stopped")
        train(data, tmp_path / "unbroken", "tiny", settings)
    assert_promised_updates(tmp_path / "unbroken", witness, row, BASE["train.update_tokens"])
    assert_promised_epochs(witness, row, settings)

    assert 0 < len(rows(tmp_path / "stopped", None)) < len(rows(tmp_path / "unbroken", None))
    if row["start"] == "fork":
        best = train(data, tmp_path / "fork", overrides={"train.fork_from": tmp_path / "stopped"})
    else:
        best = train(data, tmp_path / "stopped", "tiny", settings)
    assert_same_run(best.parent, tmp_path / "unbroken")


@pytest.mark.parametrize(("pair", "word"), REFUSED.items(), ids=str)
def test_the_other_pairs_are_refused(inputs, pair, word, tmp_path):
    data, settings = inputs(dict(pair))
    with pytest.raises(InputError, match=word):
        train(data, tmp_path, "tiny", settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"gate.enabled": True, "train.policy": "picky"},
        {"train.corpus_weights": [1, 1], "train.corpus_temperature": 2},
        {"optim.name": "sgd", "optim.amsgrad": True},
    ],
)
def test_rival_settings_are_refused_by_name(data, tmp_path, settings):
    with pytest.raises(InputError) as refusal:
        train(data, tmp_path, "tiny", settings)
    assert all(key in str(refusal.value) for key in settings)
