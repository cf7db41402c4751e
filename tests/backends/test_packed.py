"""Packed passes on a CPU: the GPU's code, with the plain twin of its attention kernel."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from tests.helpers import (
    assert_same_run,
    assert_same_updates,
    interrupt,
    loss_and_gradients,
    relative_error,
    rows,
    to_batch,
    toy_examples,
    toy_network,
)
from transformer.backends import choose_backend
from transformer.backends.executor import Executor
from transformer.backends.packed import loss as fused
from transformer.data.fillers import fillers_for
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch
from transformer.model.transformer import Transformer

PACKED = {"train.pack_tokens": 280}
EXACT = {"model.dropout": 0, "optim.name": "adamw"}


def both_ways(precision, sources=1, **shape):
    examples = toy_examples(9, sources)
    packed = Batch.pack([Sequences.from_lists(side) for side in examples])
    backend = choose_backend("cpu", precision)
    return (
        loss_and_gradients(toy_network(sources=sources, **shape), [packed], backend, PACKED),
        loss_and_gradients(toy_network(sources=sources, **shape), [to_batch(examples)]),
    )


@pytest.mark.parametrize(
    "shape",
    [
        {"positions": "rotary"},
        {"positions": "sinusoidal", "norm": "post", "tie_embeddings": "none"},
        {"sources": 3, "chain_sources": True, "positions": "rotary"},
        {"sources": 2, "chain_sources": True, "cross_positions": True, "qk_norm": True},
    ],
)
def test_a_packed_pass_has_the_padded_ones_loss_and_gradients(shape, monkeypatch):
    monkeypatch.setitem(fused.MOST_LOGITS_UNFUSED, "cpu", 2000)  # several chunks
    assert_close(*both_ways("fp32", **shape), atol=1e-4, rtol=1e-4)


def test_in_bf16_too():
    for ours, expected in zip(*both_ways("bf16"), strict=True):
        assert 0 < relative_error(ours, expected) < 0.08


@given(st.lists(st.tuples(*[st.integers(1, 300)] * 3), min_size=1), st.sampled_from([4, 128]))
def test_fillers_are_equally_many_and_neither_empty_nor_too_long(examples, step):
    sides = list(np.array(examples).T)
    found = fillers_for(sides, step)
    assert len({len(fillers) for fillers, _ in found}) == 1
    for lengths, (fillers, bound) in zip(sides, found, strict=True):
        assert fillers.min() >= 1 and max(fillers.max(), lengths.max()) <= bound
        assert bound % step == 0 and (lengths.sum() + fillers.sum()) % 8 == 0


@pytest.mark.parametrize(
    "settings", [{}, {"gate.enabled": True}, {"train.pack_tokens": 50}, {"train.pack_tokens": 9999}]
)
def test_a_packed_run_makes_the_same_updates(fit, drafted_data, settings):
    packed = fit(EXACT | PACKED | settings, "packed", drafted_data)
    assert "path: packed passes" in packed.err
    padded = fit(EXACT | settings | {"train.pack_tokens": 0}, data=drafted_data)
    assert "path: padded passes" in padded.err
    assert_same_updates(packed.run, padded.run)


def test_with_dropout_it_resumes_bit_for_bit(fit, monkeypatch):
    settings = PACKED | {"model.dropout": 0.3, "model.source_word_dropout": 0.1}
    unbroken = fit(settings, "unbroken").run
    interrupt(monkeypatch, Executor, "backward", call=16)
    assert 0 < len(rows(fit(settings, status=143).run)) < 12
    assert_same_run(fit(settings).run, unbroken)


def test_after_running_out_of_memory_passes_stay_smaller(fit, monkeypatch):
    settings = EXACT | {
        "train.pack_tokens": 1000,
        "train.validate_every": 12,
        "optim.schedule": "constant",
    }
    roomy, original, room = fit(settings, "roomy").run, Transformer.forward, 200

    def forward(self, batch):
        if self.training and batch.target.ids.numel() > room:
            raise torch.OutOfMemoryError
        return original(self, batch)

    monkeypatch.setattr(Transformer, "forward", forward)
    first = fit(settings | {"train.max_updates": 8})
    size = first.err.split("from now on a pass has at most ")[-1].split()[0]
    assert int(size) < 300 and first.err.count("out of memory") <= 4
    second = fit(settings)
    assert f"a pass has up to {size} tokens" in second.err
    losses = [[row["loss"] for row in rows(run)] for run in (second.run, roomy)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)
    room = 0
    assert "even for a single example" in fit(settings, "none", status=1).err


def test_a_model_that_cannot_be_packed_is_padded_with_a_warning(fit):
    result = fit(PACKED | {"model.attention_dropout": 0.1})
    assert "train.pack_tokens has no effect" in result.err and "path: padded" in result.err
