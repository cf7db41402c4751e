"""Choosing batches by their loss."""

import math

import numpy as np
import pytest

from tests.helpers import assert_same_run, assert_same_updates, interrupt, rows
from transformer import Corpus, prepare
from transformer.config import TrainConfig
from transformer.data.dataset import DataSet
from transformer.data.stream import Stream
from transformer.training.update.accumulator import Accumulator
from transformer.training.update.selection import Selection

SELECTING = {
    "train.select_batches": 0.5,
    "train.batch_tokens": 800,
    "train.update_tokens": 1500,
    "train.max_updates": None,
    "train.max_epochs": 5,
    "train.validate_every": 1000,
}


@pytest.mark.parametrize("review", [0, 0.5])
def test_it_takes_the_batches_that_improve_most_and_leaves_none_out_for_long(data, review):
    config = TrainConfig(select_batches=0.8, review_batches=review)
    with DataSet(data) as opened:
        stream = Stream(opened.train, config, 1)
    selection, size, taken = Selection(stream, config), stream.epoch_batches, []
    for epoch in range(9):
        positions = range(epoch * size, (epoch + 1) * size)
        indices = {at: stream.index(at) for at in positions if not selection.passes_over(at)}
        # The higher a batch's index, the faster its loss falls, though it is the higher too.
        losses = {at: (1 + index) * (1 - index / 1000) ** epoch for at, index in indices.items()}
        selection.record(losses, positions.start, positions.stop)
        taken.append(set(indices.values()))
    left = size - int(np.ceil(0.8 * size))
    assert taken[0] == taken[1] == set(range(size)) and taken[2] >= set(range(left, size))
    assert {len(each) for each in taken[2:]} == {size - left + round(review * left)}
    for epoch in range(7):
        assert len(set().union(*taken[epoch : epoch + 3])) == size


@pytest.mark.parametrize("more", [{}, {"gate.enabled": True, "threads": 2}])
def test_later_epochs_are_shorter_and_a_run_resumes_exactly(fit, monkeypatch, more):
    unbroken = fit(SELECTING | more, "unbroken").run
    batches = [
        sum(r["batches"] for r in rows(unbroken, None) if r["epoch"] == n and "batches" in r)
        for n in (2, 4)
    ]
    assert batches[1] < 0.8 * batches[0]
    interrupt(monkeypatch, Accumulator, "accumulate", call=len(rows(unbroken)) - 5)
    fit(SELECTING | more, status=143)
    assert_same_run(fit(SELECTING | more).run, unbroken)


def test_packed_passes_choose_the_same_batches(fit):
    settings = SELECTING | {"model.dropout": 0, "optim.name": "adamw"}
    assert_same_updates(
        fit(settings | {"train.pack_tokens": 4000}, "packed").run, fit(settings).run
    )


def simulated_epochs(split, epochs, **settings):
    """The stream, and the batches that each epoch takes if low indices always improve most."""
    config = TrainConfig(review_batches=0, **settings)
    stream = Stream(split, config, 1)
    selection = Selection(stream, config)
    taken = []
    for epoch in range(epochs):
        positions = range(epoch * stream.epoch_batches, (epoch + 1) * stream.epoch_batches)
        indices = {at: stream.index(at) for at in positions if not selection.passes_over(at)}
        losses = {at: (0.5 + index / 1000) ** epoch for at, index in indices.items()}
        selection.record(losses, positions.start, positions.stop)
        taken.append(list(indices.values()))
    return stream, taken


def test_a_small_share_leaves_no_batch_out_for_good(data):
    with DataSet(data) as opened:
        stream, taken = simulated_epochs(opened.train, 10, select_batches=0.2)
    assert set().union(*taken[2:]) == set(range(stream.epoch_batches))


@pytest.mark.parametrize(
    "mixing",
    [
        {"corpus_weights": [0, 1]},
        {"corpus_weights": [1, 0]},
        {"corpus_weights": [1, 3]},
        {"corpus_temperature": 5},
    ],
)
def test_each_weighted_corpus_gives_up_the_same_share(text, tmp_path, mixing):
    corpora = [Corpus(text["train"]), Corpus(text["test"])]
    prepare(corpora, text["dev"], tmp_path, tokenizer="words", batch_tokens=128)
    with DataSet(tmp_path) as opened:
        stream, taken = simulated_epochs(opened.train, 6, select_batches=0.5, **mixing)
        second_corpus_start = opened.train.corpus_bounds[1]
    for indices in taken[2:]:
        counts = np.bincount(np.array(indices) >= second_corpus_start, minlength=2)
        assert counts.tolist() == [math.ceil(quota / 2) for quota in stream.quotas]
