"""Consistency training: its formula, and each fused loss against the plain one."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.helpers import (
    PLAIN,
    cross_entropy,
    loss_and_gradients,
    relative_error,
    to_batch,
    toy_examples,
    toy_network,
)
from tests.model.test_objective import masked_examples
from transformer.backends import choose_backend
from transformer.backends.cpu import loss as chunked
from transformer.backends.packed import loss as fused
from transformer.model.batch import Batch
from transformer.model.interface import ForwardPass
from transformer.model.objective import ConsistentCrossEntropy, Objective

SHAPE = {"encoder_layers": 1, "decoder_layers": 1}


@pytest.fixture
def fixed_noise(monkeypatch):
    """Make the second pass differ from the first in a way that is the same on every path."""

    def again(self):
        second = self.network.forward_pass(self.batch)
        second.output = second.output * torch.linspace(0.3, 2, 16)
        return second

    monkeypatch.setattr(ForwardPass, "again", again)


def test_it_is_the_mean_cross_entropy_plus_the_weighted_mean_divergence():
    network, batch = toy_network(dropout=0.3, **SHAPE).train(), to_batch(toy_examples(4))
    torch.manual_seed(1)
    ours = Objective(network, [ConsistentCrossEntropy(0.1, consistency=3)])(batch).sum()
    torch.manual_seed(1)
    first, second = (network.predict(network(batch))[batch.loss_mask] for _ in range(2))
    labels = batch.target.ids[batch.loss_mask]
    expected = 0
    for one, other in ((first, second), (second, first)):
        divergence = nn.functional.kl_div(one, other, reduction="sum", log_target=True)
        assert divergence > 1
        entropy = nn.functional.cross_entropy(one, labels, reduction="sum", label_smoothing=0.1)
        expected += (entropy + 3 * divergence) / 2
    assert_close(ours, expected)


@pytest.mark.parametrize("path", ["one lane", "two lanes", "packed"])
@pytest.mark.parametrize(
    ("precision", "kind", "tolerance"),
    [("fp32", "transformer", 1e-4), ("bf16", "transformer", 0.08), ("fp32", "pointer", 1e-4)],
)
def test_each_fast_path_equals_the_plain_one(
    path, precision, kind, tolerance, fixed_noise, monkeypatch
):
    monkeypatch.setattr(chunked, "CHUNK_ROWS", 10)
    monkeypatch.setitem(fused.MOST_LOGITS_UNFUSED, "cpu", 8000)  # several chunks
    examples = [masked_examples(seed) for seed in range(2)]

    def measure(backend, collate, settings=None):
        network = toy_network(kind=kind, copying=kind == "pointer", **SHAPE)
        losses = [ConsistentCrossEntropy(0.1, consistency=3, weight=0.5)]
        batches = list(map(collate, examples))
        return loss_and_gradients(network, batches, backend, settings, losses=losses)

    plain = measure(PLAIN, Batch.pad)
    if kind == "transformer":  # no fast path may fall back on the whole logits
        monkeypatch.delattr(ForwardPass, "vocabulary_log_probs")
    backend = choose_backend("cpu", precision, 2 if path == "two lanes" else 1)
    if path == "packed":
        ours = measure(backend, Batch.pack, {"train.pack_tokens": 999})
    else:
        ours = measure(backend, Batch.pad)
    assert max(map(relative_error, ours, plain)) < tolerance


@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("packed", [False, True])
def test_the_fast_paths_draw_other_dropout_masks_for_the_second_pass(dropout, packed):
    sides = [replace(side, loss_mask=None) for side in masked_examples(0)]
    batch = Batch.pack(sides) if packed else Batch.pad(sides)
    settings = {"train.pack_tokens": 999 if packed else 0}
    totals = []
    for consistency in (1, 2):
        network = toy_network(dropout=dropout, **SHAPE).train()
        losses = [ConsistentCrossEntropy(0.1, consistency)]
        backend = choose_backend("cpu", "fp32", 1)
        totals.append(loss_and_gradients(network, [batch], backend, settings, losses=losses)[0])
    if dropout:
        assert totals[1] > totals[0] + 1
    else:
        assert_close(totals, [cross_entropy(network, Batch.pad(sides)).detach()] * 2)


def test_a_card_keeps_its_speed_ups_for_two_passes(card, fit):
    settings = {"train.consistency": 1, "model.cross_positions": True, "model.qk_norm": True}
    result = fit(settings | {"device": "cuda", "train.max_updates": 3, "decode.max_length": 2})
    assert "warning: going on without" not in result.err
    assert "fused loss" in result.err and "CUDA graphs" in result.err
    assert "loss kernel" not in result.err  # it knows one pass only
