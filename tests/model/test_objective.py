"""Weighted losses and the loss mask, on each path against the plain one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.helpers import (
    cross_entropy,
    loss_and_gradients,
    relative_error,
    to_batch,
    toy_examples,
    toy_network,
)
from transformer.backends import choose_backend
from transformer.backends.cpu.executors import LanesExecutor
from transformer.backends.executor import Sample
from transformer.config import load_config
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch
from transformer.model.interface import forced_scores
from transformer.model.objective import CrossEntropy, Frozen, Loss, Objective, TokenLoss

PATHS = {"one lane": (1, {}), "two lanes": (2, {}), "packed": (1, {"train.pack_tokens": 999})}
NETWORKS = {"transformer": {}, "pointer": {"kind": "pointer", "copying": True}}


class Distillation(Loss):
    stateless = True

    def __init__(self, teacher, weight):
        super().__init__("distillation", weight)
        self.teacher = Frozen(teacher)

    def forward(self, forward_pass):
        wanted = self.teacher(forward_pass.batch).log_probs().exp()
        return -(wanted * forward_pass.log_probs()).sum(2)[forward_pass.batch.loss_mask].sum()


class SecondPass(Loss):
    """Multiplies a fused loss by a factor that the backend has not been told of."""

    stateless = True

    def __init__(self):
        super().__init__("second_pass", weight=0.7)
        self.cross_entropy = CrossEntropy(0.1)

    def forward(self, forward_pass):
        return 0.3 * self.cross_entropy(forward_pass.again())


def masked_examples(seed):
    """Sides in which about half of the target's tokens count."""
    source, target = map(Sequences.from_lists, toy_examples(5, seed=seed))
    counts = np.random.default_rng(seed).random(len(target.tokens)) < 0.5
    return [source, replace(target, loss_mask=counts)]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("second", ["distillation", "second pass"])
def test_weighted_losses_have_the_plain_gradients_on_each_fast_path(path, kind, second):
    def losses():
        teacher = toy_network(seed=1, dropout=0.5)
        other = Distillation(teacher, weight=2.0) if second == "distillation" else SecondPass()
        return [CrossEntropy(0.1, weight=0.5), other]

    examples = [masked_examples(seed) for seed in range(3)]
    plain = Objective(toy_network(**NETWORKS[kind]), losses()).train()
    expected = sum(plain(Batch.pad(sides)) for sides in examples)
    expected.sum().backward()

    threads, settings = PATHS[path]
    backend = choose_backend("cpu", "fp32", threads)
    fast = Objective(toy_network(**NETWORKS[kind]), losses()).train()
    config = load_config("tiny", settings).train

    def collate(sides, packing):
        return Batch.pack(sides) if packing else Batch.pad(sides)

    with backend.working(), backend.training(fast, config) as executor:
        assert isinstance(executor, LanesExecutor) == (path == "two lanes")
        assert (executor.packing is not None) == (path == "packed")
        assert "forward" in vars(fast.losses[0]) or (kind, path) == ("pointer", "packed")
        passes = [Sample(sides, collate).as_pass(executor.packing) for sides in examples]
        for _ in range(2):  # each update starts from zero
            (total,) = executor.accumulate(iter([passes]), scale=1)

    assert_close(total, expected.sum())
    assert_close(executor.loss_sums, expected.detach())
    for ours, theirs in zip(fast.network.parameters(), plain.network.parameters(), strict=True):
        assert relative_error(ours.grad, theirs.grad) < 1e-4
    assert all(weight.grad is None for weight in fast.loss_modules.parameters())


def test_half_the_cross_entropy_gives_half_the_gradient():
    batches, backend = [to_batch(toy_examples(5))], choose_backend("cpu")
    whole = loss_and_gradients(toy_network(), batches, losses=[CrossEntropy()])
    half = loss_and_gradients(toy_network(), batches, backend, losses=[CrossEntropy(weight=0.5)])
    assert_close([2 * value for value in half], list(whole), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["transformer", "decoder-only", "pointer"])
def test_only_the_tokens_of_the_loss_mask_count(kind):
    network = toy_network(kind=kind, **({"copying": True} if kind == "pointer" else {}))
    source, target = masked_examples(0)
    whole = Batch.pad([source, replace(target, loss_mask=None)])
    masked = Batch.pad([source, target])
    inverse = Batch.pad([source, replace(target, loss_mask=~target.loss_mask)])
    labels = whole.target.ids[whole.target.mask]
    log_probs = torch.cat(list(network.log_probs(whole))).gather(1, labels[:, None])[:, 0]
    expected = log_probs[torch.from_numpy(target.loss_mask)].sum()

    def nll(log_probs, labels):
        return nn.functional.nll_loss(log_probs, labels, reduction="sum")

    assert_close(forced_scores(network, masked)[0].sum().float(), expected)
    assert_close(Objective(network, [TokenLoss("nll", nll)])(masked).sum(), -expected)
    parts = [cross_entropy(network, batch) for batch in (masked, inverse)]
    assert min(parts) > 0
    assert_close(sum(parts), cross_entropy(network, whole))


def test_a_loss_mask_follows_its_tokens():
    _, target = masked_examples(0)
    unmasked = Sequences.from_lists([[7, 2]])
    taken = Sequences.joined([target, unmasked]).take(np.array([5, 0]))
    assert taken.loss_mask.tolist() == [True, True, *target.loss_mask[: target.lengths[0]]]


def test_an_objective_refuses_what_it_would_get_wrong():
    with pytest.raises(ValueError, match="distinct names"):
        Objective(toy_network(), [CrossEntropy(), CrossEntropy()])
    loss = CrossEntropy()
    loss.teacher = toy_network()
    with pytest.raises(ValueError, match="Frozen"):
        Objective(toy_network(), [loss])
