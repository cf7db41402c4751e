from collections import Counter
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transformer import Corpus, InputError, prepare
from transformer.config import TrainConfig
from transformer.data.buckets import bucket_order, cut_batches, padding_share
from transformer.data.dataset import DataSet
from transformer.data.preparation.spool import TokenSpool
from transformer.data.sequences import Sequences
from transformer.data.stream import Stream

examples = st.lists(st.tuples(*[st.integers(1, 12)] * 3), min_size=1, max_size=80)


def cut_one_by_one(rows, budget):
    bounds = [0]
    for end in range(1, len(rows)):
        batch = np.array(rows[bounds[-1] : end + 1])
        slots = len(batch) * batch.max(0)
        if slots[-1] > budget or len(batch) * -(-batch[:, :-1].max() // 2) > budget:
            bounds.append(end)
    return [*bounds, len(rows)]


@given(examples, st.integers(1, 60))
def test_buckets_hold_each_example_once_and_are_as_full_as_allowed(rows, budget):
    lengths = np.array(rows).T
    order = bucket_order(list(lengths), seed=1)
    assert sorted(order) == list(range(len(rows)))
    assert (np.diff(lengths[-1][order]) >= 0).all()
    bounds = cut_batches(list(lengths[:, order]), budget, [len(rows)])
    assert bounds.tolist() == cut_one_by_one([rows[index] for index in order], budget)


@given(examples, examples)
def test_no_batch_spans_two_corpora(first, second):
    bounds = cut_batches(list(np.array(first + second).T), 50, [len(first), len(second)])
    later = [len(first) + bound for bound in cut_one_by_one(second, 50)]
    assert bounds.tolist() == cut_one_by_one(first, 50)[:-1] + later


def test_every_source_counts_in_the_order():
    lengths = np.random.default_rng(0).integers(10, 20, (3, 60_000))
    ordered = list(lengths[:, bucket_order(list(lengths), 0)])
    assert padding_share(ordered, cut_batches(ordered, 256, [60_000])) < 0.01


@given(st.lists(st.lists(st.integers(0, 69_999), min_size=1, max_size=9), min_size=1), st.randoms())
def test_reordering_out_of_core(tmp_path_factory, rows, rng):
    spool = TokenSpool(tmp_path_factory.mktemp("spool") / "side.tokens", 70_000)
    spool.append(Sequences.from_lists(rows[:2]))
    spool.append(Sequences.from_lists(rows[2:]))
    order = rng.sample(range(len(rows)), len(rows))
    with (
        patch("transformer.data.preparation.spool.WINDOW_TOKENS", 7),
        patch("transformer.data.buckets.BLOCK_EXAMPLES", 3),
    ):
        tokens = np.concatenate(list(spool.drain(np.array(order))))
    assert tokens.tolist() == [token for index in order for token in rows[index]]


def test_each_epoch_has_every_batch_in_a_new_order_that_any_position_reaches(data):
    with DataSet(data) as data_set:
        stream, count = Stream(data_set.train, TrainConfig(), seed=1), len(data_set.train)
        order = [stream.index(position) for position in range(3 * count)]
        epochs = [order[start : start + count] for start in (0, count, 2 * count)]
        assert all(sorted(epoch) == list(range(count)) for epoch in epochs)
        assert all(one != other for one, other in pairwise(epochs))
        assert Stream(data_set.train, TrainConfig(), 1).index(2 * count + 5) == epochs[2][5]
        other = Stream(data_set.train, TrainConfig(), 2)
        assert [other.index(position) for position in range(count)] != epochs[0]
        assert (
            stream.split.target_tokens[stream.index(10**15)]
            == stream.batch(10**15)[-1].lengths.sum()
        )


def test_batches_are_cut_anew_without_preparing(data):
    def examples_of(batch_tokens):
        with DataSet(data, batch_tokens) as data_set:
            batches = [data_set.train.batch(index) for index in range(len(data_set.train))]
        assert max(len(b[1]) * b[1].lengths.max() for b in batches) <= (batch_tokens or 128)
        return [pair for b in batches for pair in zip(*(s.to_lists() for s in b), strict=True)]

    assert examples_of(50) == examples_of(None) == examples_of(1000)


@pytest.mark.parametrize(
    ("settings", "small_share"),
    [({}, 1 / 21), ({"corpus_weights": [1, 3]}, 0.75), ({"corpus_temperature": 2}, 0.183)],
)
def test_mixing(text, tmp_path, settings, small_share):
    corpora = [Corpus(text["train"]), Corpus(text["test"], tag="<bt>")]
    prepare(corpora, text["dev"], tmp_path, tokenizer="words", batch_tokens=40)
    with DataSet(tmp_path) as data_set:
        split = data_set.train
        stream = Stream(split, TrainConfig(**settings), seed=1)
        drawn = Counter(stream.index(position) for position in range(10 * stream.epoch_batches))
        small = range(*split.corpus_bounds[1:])
        tokens = {index: count * split.target_tokens[index] for index, count in drawn.items()}
        share = sum(tokens[index] for index in small) / sum(tokens.values())
        assert share == pytest.approx(small_share, abs=0.01)
        assert np.ptp([drawn[index] for index in small]) <= 1
        with pytest.raises(InputError, match="2 training corpora"):
            Stream(split, TrainConfig(corpus_weights=[1]), seed=1)
