import pytest
import torch
from torch.testing import assert_close

from tests.helpers import (
    PLAIN,
    loss_and_gradients,
    relative_error,
    to_batch,
    toy_examples,
    toy_network,
)
from transformer.backends import choose_backend
from transformer.training.optim import muon
from transformer.training.optim.loss_scaler import FLOOR, GROWTH_UPDATES, INITIAL, LossScaler
from transformer.training.optim.moving_average import WeightAverage

BACKENDS = pytest.mark.parametrize(
    "backend", [PLAIN, choose_backend("cpu")], ids=["plain", "accelerated"]
)


@BACKENDS
@pytest.mark.parametrize("sources", [1, 2])
def test_one_large_batch_equals_unequal_small_ones(sources, backend):
    sides, sums = toy_examples(11, sources), []
    for cuts in ([slice(11)], [slice(1), slice(1, 8), slice(8, 11)]):
        batches = [to_batch([side[cut] for side in sides]) for cut in cuts]
        sums.append(loss_and_gradients(toy_network(sources=sources), batches, backend))
    assert_close(*sums, atol=1e-4, rtol=1e-5)


@BACKENDS
def test_dropout_follows_the_seed_and_survives_checkpointing(backend):
    def gradients(seed, settings=None):
        network = toy_network(dropout=0.3, attention_dropout=0.2).train()
        return loss_and_gradients(network, [to_batch(toy_examples(5))], backend, settings, seed)[1]

    assert torch.equal(gradients(1), gradients(1))
    assert not torch.allclose(gradients(1), gradients(2))
    assert_close(gradients(1, {"train.checkpoint_activations": True}), gradients(1))


def test_fp16_stays_close():
    full, half = (
        loss_and_gradients(toy_network(), [to_batch(toy_examples(5))], backend)[1]
        for backend in (PLAIN, choose_backend("cpu", "fp16"))
    )
    assert 0 < relative_error(half, full) < 0.05


def test_the_scale_has_a_floor_and_grows_back():
    scaler = LossScaler(enabled=True)
    assert sum(scaler.back_off() for _ in range(100)) == 15
    assert scaler.scale == FLOOR == INITIAL / 2**15
    for _ in range(GROWTH_UPDATES):
        scaler.succeeded()
    assert scaler.scale == 2 * FLOOR
    assert not LossScaler(enabled=False).back_off()


def test_batched_muon_equals_torchs():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in [(8, 20), (20, 8), (8, 8)]]
    ours, theirs = ([start.clone() for start in starts] for _ in range(2))
    momenta = [torch.zeros_like(start) for start in starts]
    reference = torch.optim.Muon(theirs, 0.1, 0.1, 0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for weight in theirs:
            weight.grad = torch.randn_like(weight)
        muon.muon(
            ours, [w.grad.clone() for w in theirs], momenta, lr=0.1, momentum=0.9, weight_decay=0.1
        )
        reference.step()
    for start, one, other in zip(starts, ours, theirs, strict=True):
        assert (one - other).norm() < 0.05 * (other - start).norm()  # torch's works in bf16


def test_the_average_follows_the_weights():
    network, before, after = toy_network(), toy_network().weights(), toy_network(seed=1).weights()
    average = WeightAverage(network, decay=0.75)
    network.load_weights(after.items())
    average.follow(update=1000)
    assert_close(average.network.weights(), {k: 0.75 * before[k] + 0.25 * after[k] for k in after})
